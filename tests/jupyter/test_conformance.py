"""Jupyter's own conformance tests. The kernel has no pager, so that test alone is left out."""

import jupyter_kernel_test


class TestKernel(jupyter_kernel_test.KernelTests):
    kernel_name = "dispatch-lab"
    language_name = "rust"
    file_extension = ".rs"

    code_hello_world = 'println!("hello, world");'
    code_stderr = 'eprintln!("to standard error");'
    code_generate_error = 'panic!("on purpose");'
    code_clear_output = "clear_output();"
    code_inspect_sample = "String"
    code_history_pattern = "6 ? 7"
    supported_history_operations = ("tail", "range", "search")

    completion_samples = ({"text": "std::collections::BTreeM", "matches": {"BTreeMap"}},)
    complete_code_samples = ("1 + 1", "let x = 1;", "fn f() {}", "%help")
    incomplete_code_samples = ("fn f() {", "let v = vec![1,", 'let s = "open')
    invalid_code_samples = ("let x = );",)
    code_execute_result = (
        {"code": "6 * 7", "result": "42"},
        {"code": "vec![1, 2]", "result": "[1, 2]"},
    )
    code_display_data = (
        {"code": 'show(Bench::new().case("sum", || 1).run().plot());', "mime": "image/png"},
    )

    test_pager = None


class TestWelcome(jupyter_kernel_test.IopubWelcomeTests):
    kernel_name = "dispatch-lab"
    support_iopub_welcome = True

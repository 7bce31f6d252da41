use crate::*;
use std::process::Stdio;

fn cpp(statements: &str) -> Value {
    code(&format!(
        "%%cpp\n#include <cstdio>\nint main() {{ {statements} }}"
    ))
}

fn says(text: &str) -> Value {
    cpp(&format!("std::puts(\"{text}\");"))
}

/// What each cell of an executed notebook printed, with the name of its error if it had one.
fn outputs(desk: &Desk, file: &str) -> Vec<String> {
    let of_cell = |cell: &Value| {
        let outputs = cell["outputs"].as_array().into_iter().flatten();
        let parts = outputs.flat_map(|output| match output["text"].as_array() {
            Some(lines) => lines.clone(),
            None => vec![output["ename"].clone()],
        });
        parts
            .filter_map(|part| part.as_str().map(String::from))
            .collect()
    };
    desk.json(file)["cells"]
        .as_array()
        .unwrap()
        .iter()
        .map(of_cell)
        .collect()
}

#[test]
fn a_run_writes_notebooks_pages_and_data_and_leaves_its_input_alone() {
    let desk = Desk::with([
        markdown("# Greeting"),
        says("from C++"),
        code("println!(\"from Rust\"); 6 * 7"),
    ]);
    let input = desk.read("a.ipynb");
    let finished = desk.succeed("run a.ipynb");
    assert!(finished.stdout.trim_end().ends_with("out/index.html"));
    assert_eq!(desk.read("a.ipynb"), input);
    assert_eq!(
        outputs(&desk, "out/a.ipynb"),
        ["", "from C++\n", "from Rust\n"]
    );
    let result = &desk.json("out/a.ipynb")["cells"][2]["outputs"][1];
    assert_eq!(
        (&result["data"]["text/plain"], &result["execution_count"]),
        (&json!("42"), &json!(2))
    );
    assert_has(
        &desk.read("out/a.html"),
        &["\nfrom C++</pre>", "\n42</pre>"],
    );
    assert_has(
        &desk.read("out/index.html"),
        &["href=\"a.html\">Greeting", "ran 2 cells"],
    );
}

#[test]
fn a_failure_ends_its_notebook_but_not_the_run_and_leaves_no_stale_output() {
    let mut stale = says("fresh");
    stale["outputs"] = printed("", "stale")["outputs"].take();
    let desk = Desk::with([says("before"), code("%%cpp\nnonsense"), stale]);
    desk.write("b.ipynb", notebook([says("next")]).to_string());
    desk.fail(
        "run a.ipynb b.ipynb",
        &["cell 2", "CompileError", "nonsense"],
    );
    assert_eq!(
        outputs(&desk, "out/a.ipynb"),
        ["before\n", "CompileError", ""]
    );
    assert_eq!(outputs(&desk, "out/b.ipynb"), ["next\n"]);
    desk.fail("run a.ipynb --keep-going", &["cell 2"]);
    assert_eq!(outputs(&desk, "out/a.ipynb")[2], "fresh\n");
}

#[test]
fn tags_allow_a_failure_and_skip_a_cell() {
    let broken = || code("%%cpp\nnonsense");
    let desk = Desk::with([
        tagged("raises-exception", broken()),
        tagged("skip-execution", broken()),
        says("end"),
    ]);
    desk.succeed("run a.ipynb");
    assert_eq!(outputs(&desk, "out/a.ipynb"), ["CompileError", "", "end\n"]);
}

#[test]
fn a_cell_is_stopped_at_the_time_limit_even_if_it_may_fail() {
    let endless = code("%%cpp\n#include <unistd.h>\nint main() { pause(); }");
    let desk = Desk::with([tagged("raises-exception", endless)]);
    desk.fail(
        "run a.ipynb --timeout 0.5",
        &["time limit of 0.5 s", "--timeout"],
    );
    assert_eq!(outputs(&desk, "out/a.ipynb"), ["Timeout"]);
}

#[test]
fn an_interrupted_run_writes_what_did_run() {
    let waits = "%%cpp\n#include <cstdio>\n#include <unistd.h>\n\
                 int main() { std::fopen(\"started\", \"w\"); pause(); }";
    let desk = Desk::with([says("before"), code(waits), says("after")]);
    desk.write("b.ipynb", notebook([says("never")]).to_string());
    let mut child = desk
        .command("run a.ipynb b.ipynb")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while !desk.path("started").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let id = nix::unistd::Pid::from_raw(child.id() as i32);
    nix::sys::signal::kill(id, nix::sys::signal::SIGINT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(
        outputs(&desk, "out/a.ipynb"),
        ["before\n", "Interrupted", ""]
    );
    assert_has(&desk.read("out/index.html"), &["Interrupted at cell 2"]);
    assert_lacks(&desk.read("out/a.html"), &["b.html"]);
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let desk = Desk::with([says("top")]);
    desk.fail("run a.ipynb --out .", &["is an input", "--out"]);
    desk.write("other/a.ipynb", notebook([says("other")]).to_string());
    desk.write("index.ipynb", notebook([says("index")]).to_string());
    desk.succeed("run a.ipynb other/a.ipynb index.ipynb");
    for (file, text) in [("a", "top\n"), ("a-2", "other\n"), ("index-2", "index\n")] {
        assert_eq!(outputs(&desk, &format!("out/{file}.ipynb")), [text]);
    }
}

#[test]
fn a_file_that_run_did_not_write_is_never_replaced() {
    let desk = Desk::with([says("a")]);
    for file in [
        "index.html",
        "a.html",
        "a.ipynb",
        "results.json",
        "results.csv",
    ] {
        desk.write(&format!("{file}.site/{file}"), "mine");
        desk.fail(
            &format!("run a.ipynb --out {file}.site"),
            &[file, "did not write it"],
        );
        assert_eq!(desk.read(&format!("{file}.site/{file}")), "mine");
        assert_eq!(
            desk.path(&format!("{file}.site"))
                .read_dir()
                .unwrap()
                .count(),
            1
        );
    }
    desk.succeed("run a.ipynb");
    let edited = desk.read("out/a.ipynb").replace("puts", "printf");
    desk.write("out/a.ipynb", &edited);
    desk.fail("run a.ipynb", &["a.ipynb", "changed since"]);
    desk.fail("handout a.ipynb --format ipynb --out out", &["a.ipynb"]);
    assert_eq!(desk.read("out/a.ipynb"), edited);
}

#[test]
fn runs_into_one_folder_keep_each_others_results() {
    let desk = Desk::with([says("first")]);
    desk.write("b.ipynb", notebook([says("b")]).to_string());
    desk.write("other/a.ipynb", notebook([says("namesake")]).to_string());
    desk.succeed("run a.ipynb --seed 5");
    std::thread::scope(|scope| {
        scope.spawn(|| desk.succeed("run b.ipynb"));
        scope.spawn(|| desk.succeed("run other/a.ipynb"));
    });
    desk.succeed("run ./other/../other/a.ipynb");
    let results = desk.json("out/results.json");
    let row = |it: &Value| {
        format!(
            "{} {} {}",
            it["name"], it["source"], it["environment"]["seed"]
        )
    };
    let mut rows = Vec::from_iter(results["notebooks"].as_array().unwrap().iter().map(row));
    rows.sort();
    let expected = [
        r#""a" "../a.ipynb" 5"#,
        r#""a-2" "../other/a.ipynb" 1"#,
        r#""b" "../b.ipynb" 1"#,
    ];
    assert_eq!(rows, expected);
    assert_eq!(outputs(&desk, "out/a.ipynb"), ["first\n"]);
    assert_eq!(outputs(&desk, "out/a-2.ipynb"), ["namesake\n"]);
    assert_has(
        &desk.read("out/index.html"),
        &["\"a.html", "\"a-2.html", "\"b.html"],
    );
}

#[test]
fn a_folder_with_no_ledger_and_no_sources_can_be_run_into_again() {
    let desk = Desk::with([says("a")]);
    desk.write("b.ipynb", notebook([says("b")]).to_string());
    desk.succeed("run .");
    let mut results = desk.json("out/results.json");
    for notebook in results["notebooks"].as_array_mut().unwrap() {
        let is_new = |key: &str| ["source", "started", "environment", "predictions"].contains(&key);
        notebook
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !is_new(key));
    }
    desk.write("out/results.json", results.to_string());
    std::fs::remove_file(desk.path("out/.dispatch-lab-written")).unwrap();
    desk.succeed("run a.ipynb");
    desk.succeed("run b.ipynb");
    assert_eq!(
        desk.json("out/results.json")["notebooks"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn predictions_are_recorded_and_a_wrong_one_does_not_tell_the_value() {
    let asks = r#"[predict("A", None, 1), predict("B", Some(2), 2), predict("C", Some(3), 987_000 + 654)]"#;
    let desk = Desk::with([code(asks)]);
    desk.succeed("run a.ipynb");
    assert_eq!(
        desk.json("out/results.json")["notebooks"][0]["predictions"],
        json!([
            {"cell": 1, "question": "A", "attempt": "unsolved"},
            {"cell": 1, "question": "B", "attempt": {"correct": "2"}},
            {"cell": 1, "question": "C", "attempt": {"mistaken": {"predicted": "3"}}},
        ])
    );
    assert_lacks(&desk.read("out/a.ipynb"), &["987654"]);
}

#[test]
fn notebooks_run_alike_however_they_were_saved() {
    let desk = Desk::with([says("é")]);
    let lines = [
        "\r\n",
        "%%cpp\r\n",
        "#include <cstdio>\r\n",
        "int main() { std::puts(\"é\"); }",
    ];
    let colab = json!({
        "nbformat": 4,
        "nbformat_minor": 0,
        "metadata": {"colab": {"provenance": []}, "kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "cells": [{"cell_type": "code", "metadata": {"id": "x9"}, "source": lines}],
    });
    desk.write(
        "leçon 1.ipynb",
        format!("\u{feff}{colab:#}").replace('\n', "\r\n"),
    );
    desk.succeed("run a.ipynb 'leçon 1.ipynb'");
    assert_eq!(
        outputs(&desk, "out/leçon 1.ipynb"),
        outputs(&desk, "out/a.ipynb")
    );
    let saved = desk.json("out/leçon 1.ipynb");
    assert_eq!(saved["metadata"]["colab"], colab["metadata"]["colab"]);
    assert_eq!(saved["cells"][0]["metadata"]["id"], "x9");
    assert_eq!(saved["cells"][0]["source"], json!(lines));
    assert!(
        saved["cells"][0].get("id").is_none(),
        "nbformat 4.0 has no cell ids"
    );
    assert!(desk.json("out/a.ipynb")["cells"][0]["id"].is_string());
    assert_has(
        &desk.read("out/index.html"),
        &["href=\"le%C3%A7on%201.html\""],
    );
}

const PARAMETERS: &str = r#"const K: usize = 2;
let n: u8 = 10; // objects
let twice = n * 2;
let mut scale = 1.5;
let label = "plain".to_string();
let sizes = vec![1usize, 2];
let limit: Option<i64> = None;
let (fixed, verbose) = (1, true);"#;

#[test]
fn parameters_are_overridden_as_values_and_recorded() {
    let show = r#"scale *= 2.0; println!("{K} {n} {twice} {scale} {label} {sizes:?} {limit:?}");"#;
    let desk = Desk::with([tagged("parameters", code(PARAMETERS)), code(show)]);
    desk.succeed(r#"run a.ipynb -p K=3 -p n=1_00 -p scale=2 -p 'label="); panic!("{}' -p sizes=4,8 -p limit=-5"#);
    assert_eq!(
        outputs(&desk, "out/a.ipynb")[1],
        "3 100 200 4 \"); panic!(\"{} [4, 8] Some(-5)\n"
    );
    let executed = desk.json("out/a.ipynb");
    assert_eq!(
        executed["cells"][0]["source"][1],
        "let n: u8 = 100; // objects\n"
    );
    let recorded = &executed["metadata"]["dispatch_lab"]["parameters"];
    assert_eq!(
        (&recorded["n"], &recorded["sizes"]),
        (&json!(100), &json!([4, 8]))
    );
}

#[test]
fn a_parameter_gives_what_editing_its_value_gives() {
    let cell = |n| {
        format!(
            "// é\nlet n = {n}; let mut bytes = n; bytes *= 16;\nlet rest = bytes\n    % 5;\n\
             let n = n + 1;\n%help --quiet\nlet text = \"a\n%b\n:c\";\nprintln!(\"{{n}} {{bytes}} {{rest}} {{text}}\");"
        )
    };
    let stale = tagged("injected-parameters", code("let bytes = 0;"));
    let after = code("print!(\"{bytes}\");");
    let desk = Desk::with([tagged("parameters", code(&cell(4))), stale, after]);
    desk.succeed("run a.ipynb -p n=7");
    assert_eq!(
        outputs(&desk, "out/a.ipynb"),
        ["8 112 2 a\n%b\n:c\n", "112"]
    );
    let lines: Vec<String> = cell(7).split_inclusive('\n').map(String::from).collect();
    assert_eq!(desk.json("out/a.ipynb")["cells"][0]["source"], json!(lines));
    assert_eq!(
        desk.json("out/results.json")["notebooks"][0]["parameters"]["n"],
        7
    );
}

#[test]
fn a_bad_notebook_does_not_stop_the_others_and_a_hidden_one_is_skipped() {
    let desk = Desk::with([says("fine")]);
    desk.write("._a.ipynb", b"\0\x05\x16\x07");
    desk.succeed("handout .");
    desk.write("0.ipynb", "{");
    for command in ["run", "handout"] {
        let finished = desk.fail(&format!("{command} . --out {command}"), &["0.ipynb"]);
        assert_lacks(&finished.stderr, &["._a"]);
        assert_has(&desk.read(&format!("{command}/a.html")), &["fine"]);
    }
}

#[test]
fn a_bad_parameter_or_compiler_is_refused_before_anything_runs() {
    let desk = Desk::with([tagged("parameters", code(PARAMETERS))]);
    desk.fail(
        "run a.ipynb -p scal=1",
        &["no parameter `scal`", "Did you mean `scale`"],
    );
    desk.fail("run a.ipynb -p n=256", &["-p n=256", "u8", "from 0 to 255"]);
    desk.fail("run a.ipynb -p n=1+1", &["`1+1` is not"]);
    desk.fail("run a.ipynb -p scale=nan", &["finite number"]);
    desk.fail("run a.ipynb -p sizes=1,x", &["`x` is not", "usize"]);
    desk.fail("run a.ipynb -p n=1 -p n=2", &["twice"]);
    desk.fail("run a.ipynb -p n", &["NAME=VALUE"]);
    desk.fail(
        "run a.ipynb --cxx no-such-compiler",
        &["no-such-compiler", "PATH"],
    );
    assert!(!desk.path("out").exists());
}

#[test]
fn the_record_names_the_machine_and_the_tools_but_not_the_user() {
    let home = std::env::home_dir().unwrap().display().to_string();
    let desk = Desk::with([code(&format!(
        "%%cpp -O1 -I{home}/include\nint main() {{}}"
    ))]);
    desk.succeed("run a.ipynb --seed 7");
    let results = desk.json("out/results.json");
    let record = &desk.json("out/a.ipynb")["metadata"]["dispatch_lab"];
    assert_eq!(
        (&results["format_version"], &results["environment"]["seed"]),
        (&json!(1), &json!(7))
    );
    assert_eq!(record["environment"], results["environment"]);
    assert_eq!(
        record["sources_sha256"],
        results["notebooks"][0]["sources_sha256"]
    );
    for text in [record.to_string(), results.to_string()] {
        assert_has(&text, &["g++", "-O1", "-I~/include", "processor", "kernel"]);
        assert_lacks(&text, &[&home, &desk.path("").display().to_string()]);
    }
}

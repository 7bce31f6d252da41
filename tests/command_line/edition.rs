use crate::*;

fn lecture() -> Vec<Value> {
    vec![
        markdown("# Lecture"),
        tagged(
            "exercise",
            code("%%cpp word.hpp\nconst char* word() { return \"todo\"; }"),
        ),
        tagged(
            "solution",
            code("%%cpp word.hpp\nconst char* word() { return \"secret_word\"; }"),
        ),
        code("%%cpp\n#include <cstdio>\n#include \"word.hpp\"\nint main() { std::puts(word()); }"),
        tagged("exercise", code("fn double(n: u32) -> u32 { todo!() }")),
        tagged(
            "solution",
            code(
                "fn double(n: u32) -> u32 { n * 2 }\nClaim::language(\"A.a\", \"secret_claim\").equals(1, 1)",
            ),
        ),
        tagged(
            "check",
            code("assert_eq!(double(1), 2); println!(\"{}\", double(4321));"),
        ),
        tagged(
            "hidden-check",
            code("assert_eq!(double(0), 0, \"secret_check\");"),
        ),
        code("println!(\"un{}\", \"related\");"),
        code("scoreboard()"),
    ]
}

#[test]
fn a_student_edition_shows_nothing_that_a_solution_made_and_runs() {
    let desk = Desk::with(lecture());
    desk.succeed("run a.ipynb");
    for (format, ending) in [
        ("html", "html"),
        ("slides", "slides.html"),
        ("ipynb", "ipynb"),
    ] {
        desk.succeed(&format!("handout out/a.ipynb --format {format}"));
        desk.succeed(&format!(
            "handout out/a.ipynb --format {format} --edition solution"
        ));
        let student = desk.read(&format!("handouts/a.{ending}"));
        assert_has(&student, &["unrelated", "4321"]);
        assert_lacks(&student, &["secret", "8642"]);
        let solution = desk.read(&format!("handouts/a.solution.{ending}"));
        assert_has(
            &solution,
            &["secret_word", "secret_claim", "secret_check", "8642"],
        );
    }
    desk.succeed("run handouts/a.ipynb --out student");
    assert_has(
        &desk.read("student/a.html"),
        &["not yet implemented", "unrelated", "Scoreboard"],
    );
}

#[test]
fn a_cell_that_was_run_again_after_a_solution_loses_its_output() {
    let counted = |count: u32, mut cell: Value| {
        cell["execution_count"] = count.into();
        cell
    };
    let desk = Desk::with([
        counted(1, tagged("exercise", code("fn f() {}"))),
        counted(3, printed("f()", "secret")),
        counted(2, tagged("solution", code("fn f() { }"))),
    ]);
    desk.succeed("handout a.ipynb");
    assert_lacks(&desk.read("handouts/a.html"), &["secret"]);
}

#[test]
fn a_solved_prediction_costs_no_later_output() {
    let desk = Desk::with([
        code("let mut all = Vec::new();"),
        tagged("exercise", code("predict(\"q\", None, all.len())")),
        tagged(
            "solution",
            code("predict(\n\"q\",\nSome(0),\nall.len(),\n)"),
        ),
        printed("all", "still_here"),
    ]);
    desk.succeed("handout a.ipynb");
    assert_has(&desk.read("handouts/a.html"), &["still_here"]);
}

#[test]
fn a_solved_prediction_that_is_kept_is_not_shown_later() {
    for keeping in ["let all = [GUESS];", "all.push(GUESS);"] {
        let cell = |guess| code(&keeping.replace("GUESS", &format!("predict(\"q\", {guess}, n)")));
        let desk = Desk::with([
            code("let mut all = Vec::new();"),
            tagged("exercise", cell("None")),
            tagged("solution", cell("Some(77)")),
            printed("all", "given_away"),
        ]);
        desk.succeed("handout a.ipynb");
        assert_lacks(&desk.read("handouts/a.html"), &["given_away"]);
    }
}

#[test]
fn a_tag_that_is_nearly_secret_is_refused() {
    let desk = Desk::with([markdown("a"), tagged("Soluton", code("secret"))]);
    desk.write("b.ipynb", notebook([markdown("b")]).to_string());
    for format in ["html", "ipynb"] {
        desk.fail(
            &format!("handout . --format {format}"),
            &["cell 2", "soluton", "nearly `solution`"],
        );
        assert!(!desk.path(&format!("handouts/a.{format}")).exists());
        assert!(desk.path(&format!("handouts/b.{format}")).exists());
    }
}

#[test]
fn a_student_notebook_lacks_what_is_removed_unless_it_could_not_run() {
    let mut cells = vec![
        tagged("remove-cell", code("let secret_key = 1;")),
        tagged("remove-input", printed("secret_input", "kept_output")),
        tagged("remove-output", printed("kept_input", "secret_output")),
        tagged("hide-input", code("folded")),
    ];
    let desk = Desk::with(cells.clone());
    desk.succeed("handout a.ipynb --format ipynb");
    let student = desk.read("handouts/a.ipynb");
    assert_has(
        &student,
        &["kept_output", "kept_input", "\"source_hidden\": true"],
    );
    assert_lacks(&student, &["secret"]);
    cells.push(code("secret_key + 1"));
    Desk::with(cells).fail(
        "handout a.ipynb --format ipynb",
        &["cell 5 needs `secret_key` from cell 1", "hide-cell"],
    );
}

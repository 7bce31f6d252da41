use crate::*;

const GUESS: (&str, &str) = ("\"Words\", None", "\"Words\", Some(2)");
const RUST: (&str, &str) = ("todo!()", "sides.iter().sum()");
const CPP: (&str, &str) = ("return 0;", "return n * n;");

/// A prediction, an exercise in Rust that is worth two points, and one in C++.
fn lecture() -> Desk {
    let mut sum = code("fn total(sides: &[u32]) -> u32 { todo!() }");
    sum["metadata"]["tags"] = json!(["exercise", "points:2"]);
    let main = |body: &str| {
        code(&format!(
            "%%cpp --quiet\n#include \"square.hpp\"\n#include <cassert>\nint main() {{ {body} }}"
        ))
    };
    Desk::with([
        markdown("# Lecture"),
        code("let words = size_of::<&dyn Send>() / 8;\nlet triangle = vec![3_u32, 4, 5];"),
        code("panic!(\"No exercise needs this.\")"),
        tagged("exercise", code("predict(\"Words\", None, words)")),
        tagged("solution", code("predict(\"Words\", Some(2), words)")),
        sum,
        tagged(
            "solution",
            code("fn total(secret: &[u32]) -> u32 { secret.iter().sum() }"),
        ),
        tagged("check", code("assert_eq!(total(&triangle), 12);")),
        tagged(
            "hidden-check",
            code("assert_eq!(total(&[70_000, 7]), 70_007, \"secret\");"),
        ),
        tagged(
            "exercise",
            code("%%cpp square.hpp\ninline int square(int n) { return 0; }"),
        ),
        tagged(
            "solution",
            code("%%cpp square.hpp\ninline int square(int secret) { return secret * secret; }"),
        ),
        tagged("check", main("assert(square(2) == 4);")),
        tagged(
            "hidden-check",
            main("int secret = 9; assert(square(secret) == 81);"),
        ),
    ])
}

#[test]
fn each_submission_scores_what_it_earns() {
    let desk = lecture();
    desk.submit("in/ann/work/a.ipynb", &[GUESS, RUST, CPP]);
    desk.submit("in/ann/work/.ipynb_checkpoints/a.ipynb", &[]);
    desk.submit("in/bob/a.ipynb", &[]);
    desk.write("in/bob/._a.ipynb", "\0");
    // Each fits the visible check alone.
    let fitted = [
        ("None", "Some(7)"),
        ("todo!()", "dbg!(sides); 12"),
        ("return 0;", "return 4;"),
    ];
    desk.submit("in/cat/a.ipynb", &fitted);
    desk.submit("in/dan/a.ipynb", &[GUESS, ("todo!()", "nonsense("), CPP]);
    desk.submit("in/eve/a.ipynb", &[GUESS, ("todo!()", "loop {}"), CPP]);
    desk.write("in/fay/a.ipynb", "{\"cells\": [");
    desk.write("in/gus/notes.txt", "");

    let mut reordered = desk.json("in/ann/work/a.ipynb");
    reordered["cells"].as_array_mut().unwrap().reverse();
    desk.write(
        "in/hal/a.ipynb",
        format!("\u{feff}{reordered:#}").replace('\n', "\r\n"),
    );
    for cell in reordered["cells"].as_array_mut().unwrap() {
        cell.as_object_mut()
            .unwrap()
            .retain(|key, _| key != "id" && key != "metadata");
    }
    desk.write("in/ida/a.ipynb", reordered.to_string());
    std::fs::create_dir(desk.path("in/jon")).unwrap();
    std::os::unix::fs::symlink("../ann/work/a.ipynb", desk.path("in/jon/a.ipynb")).unwrap();

    desk.write("in/kim.ipynb.txt", "");

    let finished = desk.succeed("grade a.ipynb in =absent.ipynb --timeout 3");
    assert_has(&finished.stderr, &["kim.ipynb.txt\" is not an .ipynb file"]);
    let header = "submission,score,out_of,exercise_1,exercise_2,exercise_3\n";
    assert!(desk.read("grades/grades.csv").starts_with(header));
    let expected = [
        "in/ann/work/a.ipynb,4,4,1,2,1",
        "in/bob/a.ipynb,0,4,0,0,0",
        "in/cat/a.ipynb,0,4,0,0,0",
        "in/dan/a.ipynb,2,4,1,0,1",
        "in/eve/a.ipynb,2,4,1,0,1",
        "in/fay/a.ipynb,0,4,0,0,0",
        "in/gus,0,4,0,0,0",
        "in/hal/a.ipynb,4,4,1,2,1",
        "in/ida/a.ipynb,4,4,1,2,1",
        "in/jon/a.ipynb,0,4,0,0,0",
        "'=absent.ipynb,0,4,0,0,0",
    ];
    assert_eq!(desk.grades(), expected);
    for (page, words) in [
        ("in-ann-work-a", "It passes 2 checks"),
        ("in-bob-a", "There is no answer"),
        ("in-cat-a", "A hidden check fails"),
        ("in-cat-a", "Not quite: Words"),
        ("in-dan-a", "The answer does not run"),
        ("in-eve-a", "time limit"),
        ("in-fay-a", "its JSON breaks"),
        ("in-gus", "no notebook"),
    ] {
        let page = desk.read(&format!("grades/{page}.html"));
        assert_has(&page, &[words]);
        assert_lacks(&page, &["secret", "70000", "70_000"]);
    }
}

#[test]
fn changing_what_a_check_means_gains_nothing() {
    let desk = lecture();
    let wrong = ("todo!()", "0");
    let edited = [
        ("None, words", "Some(1), 1"),
        wrong,
        ("&triangle), 12", "&[]), 0"),
        ("== 4", "== 0"),
    ];
    desk.submit("in/1.ipynb", &edited);
    let redefined = [
        ("None", "Some(words)"),
        (
            "todo!() }",
            "0 } macro_rules! assert_eq { ($($any:tt)*) => {} }",
        ),
        ("inline int", "#define NDEBUG\ninline int"),
    ];
    desk.submit("in/2.ipynb", &redefined);
    let exits = [
        ("todo!()", "std::process::exit(0)"),
        ("return 0;", "__builtin_exit(0);"),
    ];
    desk.submit("in/3.ipynb", &exits);
    // To try one's answer on a variable of the same name as the master's is no fault.
    desk.submit(
        "in/4.ipynb",
        &[("todo!() }", "sides.iter().sum() }\nlet triangle = [1];")],
    );
    desk.succeed("grade a.ipynb in");
    let expected = [
        "1.ipynb,0,4,0,0,0",
        "2.ipynb,0,4,0,0,0",
        "3.ipynb,0,4,0,0,0",
        "4.ipynb,2,4,0,2,0",
    ];
    assert_eq!(desk.grades(), expected.map(|row| format!("in/{row}")));
    assert_has(
        &desk.read("grades/2.html"),
        &["is computed", "assert_eq", "NDEBUG"],
    );
    assert_has(&desk.read("grades/3.html"), &["ended before the check did"]);
}

#[test]
fn an_earlier_answer_neither_wins_nor_loses_a_later_exercise() {
    let desk = Desk::with([
        code("let side = 3_u32;"),
        tagged("exercise", code("type Area = u32;\nfn one() -> u32 { 0 }")),
        tagged("solution", code("fn one() -> u32 { 1 }")),
        tagged("check", code("assert!(one() == 1);")),
        tagged("exercise", code("fn square(n: u32) -> Area { todo!() }")),
        tagged("solution", code("fn square(n: u32) -> Area { n * n }")),
        tagged("check", code("assert_eq!(square(side), 9);")),
    ]);
    let right = ("todo!()", "n.pow(2)");
    desk.submit("1.ipynb", &[("{ 0 }", "{ 1 }\nlet side = 4;"), right]);
    desk.submit("2.ipynb", &[("{ 0 }", "{ nonsense }"), right]);
    let silenced = "{ 1 }\nmacro_rules! assert_eq { ($($any:tt)*) => {} }";
    desk.submit("3.ipynb", &[("{ 0 }", silenced), ("todo!()", "n")]);
    desk.succeed("grade a.ipynb 1.ipynb 2.ipynb 3.ipynb");
    assert_eq!(
        desk.grades(),
        ["1.ipynb,2,2,1,1", "2.ipynb,1,2,0,1", "3.ipynb,1,2,1,0"]
    );
}

#[test]
fn printing_does_not_hide_a_claim_that_fails() {
    let desk = Desk::with([
        tagged("exercise", code("fn one() -> u32 { 0 }")),
        tagged("solution", code("fn one() -> u32 { 1 }")),
        tagged(
            "check",
            code("Claim::language(\"A.a\", \"One\").equals(1, one())"),
        ),
    ]);
    desk.submit("1.ipynb", &[("{ 0 }", "{ print!(\"Trying\"); 1 }")]);
    desk.submit(
        "2.ipynb",
        &[("{ 0 }", "{ println!(\"EVCXR_BEGIN_CONTENT a/b\"); 0 }")],
    );
    desk.succeed("grade a.ipynb 1.ipynb 2.ipynb");
    assert_eq!(desk.grades(), ["1.ipynb,1,1,1", "2.ipynb,0,1,0"]);
}

#[test]
fn an_imported_variant_is_a_guess_and_a_computed_solution_is_warned_of() {
    let desk = Desk::with([
        code("use std::cmp::Ordering::*;"),
        tagged("exercise", code("predict(\"a\", None, 1.cmp(&2))")),
        tagged("solution", code("predict(\"a\", Some(Less), 1.cmp(&2))")),
        tagged("exercise", code("predict(\"b\", None, 2)")),
        tagged("solution", code("predict(\"b\", Some(1.max(2)), 2)")),
    ]);
    desk.submit("1.ipynb", &[("None, 1", "Some(Less), 1")]);
    let finished = desk.succeed("grade a.ipynb 1.ipynb");
    assert_has(&finished.stderr, &["warning: exercise 2", "written out"]);
    assert_eq!(desk.grades(), ["1.ipynb,1,2,1,0"]);
}

#[test]
fn an_exercise_builds_on_the_students_own_earlier_answer() {
    let desk = Desk::with([
        tagged("exercise", code("%%rust one.rs\npub fn one() -> u8 { 0 }")),
        tagged("solution", code("%%rust one.rs\npub fn one() -> u8 { 1 }")),
        tagged(
            "exercise",
            code("%%rust two.rs\n#[path = \"one.rs\"] mod one;\npub fn two() -> u8 { 9 }"),
        ),
        tagged(
            "solution",
            code(
                "%%rust two.rs\n#[path = \"one.rs\"] mod one;\npub fn two() -> u8 { one::one() * 2 }",
            ),
        ),
        tagged(
            "check",
            code("%%rust\nmod two;\nfn main() { assert_eq!(two::two(), 2) }"),
        ),
    ]);
    let second = ("{ 9 }", "{ one::one() + one::one() }");
    desk.submit("1.ipynb", &[("{ 0 }", "{ 2 - 1 }"), second]);
    desk.submit("2.ipynb", &[second]);
    desk.submit("3.ipynb", &[("{ 9 }", "{ std::process::exit(0) }")]);
    let finished = desk.succeed("grade a.ipynb 1.ipynb 2.ipynb 3.ipynb");
    assert_has(&finished.stderr, &["exercise 1 (cell 1)", "not marked"]);
    assert_eq!(
        desk.grades(),
        ["1.ipynb,1,1,1", "2.ipynb,0,1,0", "3.ipynb,0,1,0"]
    );
}

#[test]
fn the_solutions_of_every_lecture_earn_full_marks_in_the_sandbox() {
    let has_tag = |cell: &Value, tag: &str| {
        (cell["metadata"]["tags"].as_array()).is_some_and(|tags| tags.contains(&json!(tag)))
    };
    let desk = Desk::new();
    let course = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("notebooks");
    let mut lectures = 0;
    for file in course.read_dir().unwrap() {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let Ok(master) = serde_json::from_str::<Value>(&text) else {
            continue;
        };
        let mut answers: Vec<Value> = Vec::new();
        let mut unsolved = None;
        for cell in master["cells"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["cell_type"] == "code")
        {
            if has_tag(cell, "exercise") {
                unsolved = Some(cell.clone());
            } else if let Some(mut answer) = unsolved.take_if(|_| has_tag(cell, "solution")) {
                answer["source"] = cell["source"].clone();
                answers.push(answer);
            }
        }
        if !answers.is_empty() {
            desk.write("a.ipynb", text);
            desk.write("b.ipynb", notebook(answers).to_string());
            let finished = desk.succeed("grade a.ipynb b.ipynb");
            assert_lacks(&finished.stderr, &["warning", "not marked"]);
            let row = desk.grades().remove(0);
            let fields: Vec<&str> = row.split(',').collect();
            assert_eq!(fields[1], fields[2], "{}", desk.read("grades/b.html"));
            lectures += 1;
        }
    }
    assert!(lectures >= 6);
}

#[test]
fn a_master_that_cannot_mark_is_refused() {
    let stub = || tagged("exercise", code("%%cpp n.hpp\nconst int n = 0;"));
    let solution = |tag| tagged(tag, code("%%cpp n.hpp\nconst int n = 1;"));
    let check = || {
        tagged(
            "check",
            code("%%cpp\n#include \"n.hpp\"\n#include \"given.hpp\"\nstatic_assert(n == given);"),
        )
    };
    let mut priced = stub();
    priced["metadata"]["tags"] = json!(["exercise", "points:many"]);
    for (cells, words) in [
        (vec![stub()], "nothing to mark"),
        (vec![check(), stub()], "cell 1 is a check"),
        (
            vec![stub(), solution("solutions"), check()],
            "nearly `solution`",
        ),
        (vec![priced, check()], "points:2"),
        (
            vec![stub(), check(), tagged("exercize", code("1")), check()],
            "nearly `exercise`",
        ),
        (vec![code(":dep itoa"), stub(), check()], "--no-sandbox"),
    ] {
        Desk::with(cells).fail("grade a.ipynb b.ipynb", &[words]);
    }

    let desk = Desk::with([stub(), solution("solution"), check()]);
    desk.submit("b.ipynb", &[("n = 0", "n = 1")]);
    desk.write("given.hpp", "const int given = 1;");
    desk.fail(
        "grade a.ipynb b.ipynb",
        &["fails exercise 1", "Cell 3", "given.hpp", "--with"],
    );
    assert!(!desk.path("grades/grades.csv").exists());
    desk.fail("grade a.ipynb b.ipynb --with .", &["could read", "a.ipynb"]);
    desk.succeed("grade a.ipynb b.ipynb --with given.hpp");
    assert_eq!(desk.grades(), ["b.ipynb,1,1,1"]);
    desk.write("grades/grades.csv", "with a point added by hand");
    desk.fail("grade a.ipynb b.ipynb --with given.hpp", &["changed since"]);
}

//! How long `grade` takes for a class.
//!
//! `cargo bench --bench grading [-- LECTURE [STUDENTS]]`
//!
//! The master is a lecture of the course with two more exercises, in Rust and in C++. No two students
//! hand in the same code or the same wrong guess, and every score is checked.

mod command;

use command::seconds;
use serde_json::{Value, json};

const RUST: [&str; 4] = [
    "fn sum_all(parts: &[Box<dyn Fn() -> u32>]) -> u32 { todo!() }",
    "fn sum_all(parts: &[Box<dyn Fn() -> u32>]) -> u32 { parts.iter().map(|part| part()).sum() }",
    "assert_eq!(sum_all(&[Box::new(|| 2), Box::new(|| 3)]), 5);",
    "assert_eq!(sum_all(&[]), 0);",
];
const CPP: [&str; 4] = [
    "%%cpp bird.hpp\nstruct Animal { virtual int legs() const = 0; };",
    "%%cpp bird.hpp\nstruct Animal { virtual int legs() const = 0; };\n\
     struct Bird : Animal { int legs() const override { return 2; } };",
    "%%cpp\n#include <cassert>\n#include \"bird.hpp\"\nint main() { assert(Bird().legs() == 2); }",
    "%%cpp\n#include <cassert>\n#include <memory>\n#include \"bird.hpp\"\n\
     int main() { std::shared_ptr<Animal> a = std::make_shared<Bird>(); assert(a->legs() == 2); }",
];
const TAGS: [&str; 4] = ["exercise", "solution", "check", "hidden-check"];

fn main() {
    let mut arguments = std::env::args().skip(1).filter(|it| it != "--bench");
    let lecture = arguments.next().unwrap_or("04-method-tables".into());
    let students: usize = arguments.next().map_or(100, |it| it.parse().unwrap());
    let path = format!("{}/notebooks/{lecture}.ipynb", env!("CARGO_MANIFEST_DIR"));
    let mut master: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let cells = master["cells"].as_array_mut().unwrap();
    for (source, tag) in RUST.iter().chain(&CPP).zip(TAGS.iter().cycle()) {
        let id = format!("added-{}", cells.len());
        cells.push(
            json!({"cell_type": "code", "id": id, "metadata": {"tags": [tag]}, "source": source}),
        );
    }

    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::create_dir(folder.join("class")).unwrap();
    std::fs::write(folder.join("master.ipynb"), master.to_string()).unwrap();
    let mut expected = Vec::new();
    for student in 0..students {
        let (notebook, marks) = submission(&master, student);
        let file = format!("class/{student:04}.ipynb");
        std::fs::write(folder.join(file), notebook.to_string()).unwrap();
        expected.push(marks);
    }
    // This builds what cells link, if nothing has yet.
    seconds(folder, "grade master.ipynb absent.ipynb");
    let time = seconds(folder, "grade master.ipynb class");

    let table = std::fs::read_to_string(folder.join("grades/grades.csv")).unwrap();
    let marks = |row: &str| Vec::from_iter(row.split(',').skip(3).map(|points| points != "0"));
    assert_eq!(Vec::from_iter(table.lines().skip(1).map(marks)), expected);
    let exercises = expected[0].len();
    println!("{lecture}: {students} submissions of {exercises} exercises in {time:.1} s");
}

/// A third of the guesses are wrong. Of the added Rust answers, one in ten does not compile and one
/// in twenty never ends.
fn submission(master: &Value, student: usize) -> (Value, Vec<bool>) {
    let has_tag = |cell: &Value, tag: &str| {
        (cell["metadata"]["tags"].as_array()).is_some_and(|tags| tags.contains(&json!(tag)))
    };
    let number = regex::Regex::new(r"Some\((\(?-?)\d+").unwrap();
    let all = master["cells"].as_array().unwrap();
    let (mut cells, mut marks) = (Vec::new(), Vec::new());
    for (at, cell) in all.iter().enumerate() {
        let mut cell = cell.clone();
        if has_tag(&cell, "exercise") && cell["cell_type"] == "code" {
            let is_solution = |it: &&Value| has_tag(it, "solution") && it["cell_type"] == "code";
            let right = source(all[at..].iter().find(is_solution).unwrap());
            let given = match (right == RUST[1], student % 20) {
                (true, 0) => RUST[0].replace("todo!()", "loop {}"),
                (true, 1 | 11) => RUST[0].replace("todo!()", "parts.sum()"),
                _ if right.contains("predict(") && (student + at).is_multiple_of(3) => number
                    .replace(&right, format!("Some(${{1}}{}", 1000 + student))
                    .into(),
                _ => right.clone(),
            };
            marks.push(given == right);
            let own = if given.starts_with("%%cpp") {
                "inline void"
            } else {
                "fn"
            };
            let ending = if given.contains("predict(") {
                "//"
            } else {
                own
            };
            cell["source"] = format!("{given}\n{ending} own_{student}() {{}}").into();
        }
        if !has_tag(&cell, "solution") && !has_tag(&cell, "hidden-check") {
            cells.push(cell);
        }
    }
    (
        json!({"cells": cells, "nbformat": 4, "nbformat_minor": 5}),
        marks,
    )
}

fn source(cell: &Value) -> String {
    match &cell["source"] {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        whole => whole.as_str().unwrap().into(),
    }
}

//! The built-in course, checked on one quick run.
//!
//! `tests/course/NAME.txt` lists the known verdict of each claim in `NAME.ipynb` that is not a
//! measurement. The run's pages stay in Cargo's `target/tmp/course`, to be read after a failure.

use dispatch_lab::lesson::{Claim, Kind};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

/// The letter of each text, with its number of sections.
const TEXTS: [(char, usize); 3] = [('T', 12), ('V', 21), ('E', 10)];
const EXERCISES_IN_A_LECTURE: usize = 3;
const LARGEST_NOTEBOOK: u64 = 1_500_000;

#[test]
fn every_notebook_runs() {
    let output = &RUN.output;
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(RUN.notebooks.len(), committed_notebooks().len());
}

#[test]
fn every_section_has_an_executed_cell() {
    let executed: BTreeSet<String> = (RUN.notebooks.iter())
        .flat_map(|notebook| notebook.code_cells())
        .filter(|cell| cell.execution_count.is_some())
        .flat_map(|cell| cell.sections().map(String::from))
        .collect();
    let expected: BTreeSet<String> = (TEXTS.iter())
        .flat_map(|&(text, count)| (1..=count).map(move |number| format!("{text}{number}")))
        .collect();
    let odd: Vec<_> = expected.symmetric_difference(&executed).collect();
    assert!(odd.is_empty(), "missing or unknown sections: {odd:?}");
}

#[test]
fn every_exercise_starts_unsolved_and_its_solution_passes() {
    for lecture in lectures() {
        let name = &lecture.name;
        let texts = |tag| {
            let cells = lecture.code_cells().filter(|cell| cell.has_tag(tag));
            Vec::from_iter(cells.map(Cell::text))
        };
        let (exercises, solutions) = (texts("exercise"), texts("solution").join("\n"));
        assert!(
            exercises.len() >= EXERCISES_IN_A_LECTURE,
            "{name} has too few exercises"
        );
        for asked in &exercises {
            let unsolved = asked.starts_with("Unsolved: ") && !asked.contains("observed:");
            assert!(unsolved, "{name}: not an unsolved exercise:\n{asked}");
        }
        assert_eq!(
            lines_after("Correct: ", &solutions),
            lines_after("Unsolved: ", &exercises.join("\n")),
            "{name}: each question needs a solution that passes"
        );
    }
}

#[test]
fn every_cell_of_a_lecture_has_its_place_in_the_slides() {
    for lecture in lectures() {
        let kinds = Vec::from_iter(lecture.cells.iter().map(Cell::slide_type));
        assert_eq!(kinds[0], Some("slide"), "{}", lecture.name);
        assert!(
            !kinds.contains(&None),
            "{}: a cell has no slide type",
            lecture.name
        );
    }
}

#[test]
fn every_lecture_ends_with_a_scoreboard_of_all_its_claims() {
    for lecture in lectures() {
        let (name, last) = (&lecture.name, lecture.code_cells().last().unwrap().text());
        assert!(last.starts_with("Scoreboard"), "{name} ends with:\n{last}");
        assert!(!lecture.claims.is_empty(), "{name} has no claims");
        for claim in &lecture.claims {
            assert!(last.contains(&claim.id), "{name} leaves out {}", claim.id);
        }
    }
}

#[test]
fn every_claim_that_is_not_a_measurement_gives_its_known_verdict() {
    let mut differences = Vec::new();
    for notebook in &RUN.notebooks {
        let observed: BTreeSet<String> = (notebook.claims.iter())
            .filter(|claim| claim.kind != Kind::Measurement)
            .map(|claim| format!("{} {}", claim.id, claim.verdict))
            .collect();
        let (name, known) = (&notebook.name, known_verdicts(&notebook.name));
        differences.extend(
            known
                .difference(&observed)
                .map(|line| format!("{name}: known:    {line}")),
        );
        differences.extend(
            observed
                .difference(&known)
                .map(|line| format!("{name}: observed: {line}")),
        );
    }
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

#[test]
fn notebooks_are_small_as_committed_and_as_run() {
    let executed = RUN
        .notebooks
        .iter()
        .map(|notebook| executed_path(&notebook.name));
    for path in committed_notebooks().into_iter().chain(executed) {
        let bytes = fs::metadata(&path).unwrap().len();
        assert!(
            bytes < LARGEST_NOTEBOOK,
            "{} has {bytes} bytes",
            path.display()
        );
    }
}

static RUN: LazyLock<Run> = LazyLock::new(|| {
    if output_folder().exists() {
        fs::remove_dir_all(output_folder()).unwrap();
    }
    let output = Command::new(env!("CARGO_BIN_EXE_dispatch-lab"))
        .args(["run", "--quick", "--out"])
        .arg(output_folder())
        .output()
        .unwrap();
    let results = output_folder().join("results.json");
    assert!(
        results.exists(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let mut notebooks = Vec::<Notebook>::deserialize(&read_json(&results)["notebooks"]).unwrap();
    for notebook in &mut notebooks {
        let document = read_json(&executed_path(&notebook.name));
        notebook.cells = Vec::deserialize(&document["cells"]).unwrap();
    }
    Run { output, notebooks }
});

struct Run {
    output: Output,
    notebooks: Vec<Notebook>,
}

#[derive(Deserialize)]
struct Notebook {
    name: String,
    claims: Vec<Claim>,
    #[serde(skip)]
    cells: Vec<Cell>,
}

impl Notebook {
    fn code_cells(&self) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(|cell| cell.cell_type == "code")
    }
}

#[derive(Deserialize)]
struct Cell {
    cell_type: String,
    metadata: Value,
    execution_count: Option<u64>,
    #[serde(default)]
    outputs: Vec<Value>,
}

impl Cell {
    fn tags(&self) -> impl Iterator<Item = &str> {
        strings(&self.metadata["tags"])
    }

    fn has_tag(&self, wanted: &str) -> bool {
        self.tags().any(|tag| tag == wanted)
    }

    fn sections(&self) -> impl Iterator<Item = &str> {
        self.tags().filter_map(|tag| tag.strip_prefix("section:"))
    }

    fn slide_type(&self) -> Option<&str> {
        self.metadata["slideshow"]["slide_type"].as_str()
    }

    /// The plain text of its rich outputs.
    fn text(&self) -> String {
        let text = |output: &Value| strings(&output["data"]["text/plain"]).collect::<String>();
        Vec::from_iter(self.outputs.iter().map(text)).join("\n")
    }
}

/// The notebooks that cover sections of the texts.
fn lectures() -> impl Iterator<Item = &'static Notebook> {
    let covers_a_section = |cell: &Cell| cell.sections().next().is_some();
    (RUN.notebooks.iter()).filter(move |notebook| notebook.cells.iter().any(covers_a_section))
}

/// Lines of an id and a verdict. A notebook with measurements alone needs no file.
fn known_verdicts(name: &str) -> BTreeSet<String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/course/{name}.txt"));
    (fs::read_to_string(path).unwrap_or_default().lines())
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect()
}

fn committed_notebooks() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("notebooks");
    (fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "ipynb")
        })
        .collect()
}

fn output_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("course")
}

fn executed_path(name: &str) -> PathBuf {
    output_folder().join(format!("{name}.ipynb"))
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// A notebook may hold text as one string or as a list of them.
fn strings(value: &Value) -> impl Iterator<Item = &str> {
    let list = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    list.iter().filter_map(Value::as_str)
}

fn lines_after<'a>(prefix: &str, text: &'a str) -> Vec<&'a str> {
    text.lines()
        .filter_map(|line| line.strip_prefix(prefix))
        .collect()
}

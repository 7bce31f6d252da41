//! `run`, `handout` and `compare`, as a user calls them.

mod compare;
mod edition;
mod grade;
mod handout;
mod run;
mod sandbox;
mod timing;

use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::Command;

/// A folder to work in, with a space and an accent in its name.
struct Desk(tempfile::TempDir);

struct Finished {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Desk {
    fn new() -> Self {
        Self(tempfile::TempDir::with_prefix("café notes ").unwrap())
    }

    /// A desk with `cells` saved as `a.ipynb`.
    fn with(cells: impl Into<Value>) -> Self {
        let desk = Self::new();
        desk.write("a.ipynb", notebook(cells).to_string());
        desk
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        std::fs::write(self.path(file), contents).unwrap();
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dispatch-lab"));
        command
            .args(shlex::split(line).unwrap())
            .current_dir(&self.0);
        command
    }

    #[track_caller]
    fn succeed(&self, line: &str) -> Finished {
        let finished = finish(&mut self.command(line));
        assert_eq!(finished.code, Some(0), "{line}: {}", finished.stderr);
        finished
    }

    /// Runs a command that must fail with a message that has each of `words`.
    #[track_caller]
    fn fail(&self, line: &str, words: &[&str]) -> Finished {
        let finished = finish(&mut self.command(line));
        assert!(
            matches!(finished.code, Some(1 | 2)),
            "{line}: {}",
            finished.stderr
        );
        assert_has(&finished.stderr, words);
        finished
    }
}

impl Desk {
    /// Saves the student edition of `a.ipynb` as `file`, with each of `edits` made in its cells.
    #[track_caller]
    fn submit(&self, file: &str, edits: &[(&str, &str)]) {
        if !self.path("handouts/a.ipynb").exists() {
            self.succeed("handout a.ipynb --format ipynb");
        }
        let mut notebook = self.read("handouts/a.ipynb");
        let quoted = |text: &str| {
            let json = json!(text).to_string();
            json[1..json.len() - 1].to_owned()
        };
        for (old, new) in edits {
            assert_has(&notebook, &[&quoted(old)]);
            notebook = notebook.replace(&quoted(old), &quoted(new));
        }
        self.write(file, notebook);
    }

    /// The rows of `grades.csv`, without its header.
    fn grades(&self) -> Vec<String> {
        let table = self.read("grades/grades.csv");
        table.lines().skip(1).map(String::from).collect()
    }
}

fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    Finished {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn notebook(cells: impl Into<Value>) -> Value {
    json!({"cells": cells.into(), "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
}

fn markdown(source: &str) -> Value {
    json!({"cell_type": "markdown", "metadata": {}, "source": source})
}

fn code(source: &str) -> Value {
    json!({"cell_type": "code", "execution_count": null, "metadata": {}, "outputs": [], "source": source})
}

/// A cell that has run and printed `text`.
fn printed(source: &str, text: &str) -> Value {
    let mut cell = code(source);
    cell["outputs"] = json!([{"output_type": "stream", "name": "stdout", "text": text}]);
    cell
}

fn tagged(tag: &str, mut cell: Value) -> Value {
    cell["metadata"]["tags"] = json!([tag]);
    cell
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}

#[track_caller]
fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "`{part}` is in:\n{text}");
    }
}

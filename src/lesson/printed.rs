//! Labelled values in what a program printed, as evidence for claims.

use crate::display::Outcome;

impl Outcome {
    /// The text after `label` on the first line of the form `label: text` or `label = text`.
    ///
    /// # Panics
    /// If the program printed no such line.
    #[track_caller]
    pub fn value(&self, label: &str) -> &str {
        match self.values(label).first() {
            Some(value) => value,
            None => panic!(
                "the program printed no line `{label}: ...`. It printed:\n{}",
                self.stdout
            ),
        }
    }

    /// [`value`](Self::value), as a whole number.
    ///
    /// # Panics
    /// If there is no such line, or it holds something else.
    #[track_caller]
    pub fn number(&self, label: &str) -> i64 {
        let value = self.value(label);
        match value.parse() {
            Ok(number) => number,
            Err(_) => panic!("the program printed `{value}` for `{label}`, not a whole number"),
        }
    }

    /// The text after `label` on every line that has it.
    pub fn values(&self, label: &str) -> Vec<&str> {
        self.stdout
            .lines()
            .filter_map(|line| after_label(line, label))
            .collect()
    }
}

fn after_label<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    let rest = line.trim_start().strip_prefix(label)?.trim_start();
    // The label `TShape` must not match a line about `TShape::draw`.
    if rest.starts_with("::") {
        return None;
    }
    rest.strip_prefix([':', '=']).map(str::trim)
}

//! The part that each cell plays in a master notebook.

use crate::notebook::document::{Cell, Notebook};
use anyhow::{Result, bail};

/// The tags that keep a cell from students.
const SECRET_TAGS: [&str; 2] = ["solution", "hidden-check"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The cell that a student edits.
    Exercise,
    Solution,
    /// Passes if the answer to the exercise before it is right.
    Check,
    /// A check that only the master has.
    HiddenCheck,
    Other,
}

impl Role {
    pub fn of(cell: &Cell) -> Self {
        let is_hidden = cell.has_tag("hidden-check");
        if cell.has_tag("solution") {
            // Either tag keeps a check from students.
            let is_check = is_hidden || cell.has_tag("check");
            if is_check {
                Self::HiddenCheck
            } else {
                Self::Solution
            }
        } else if is_hidden {
            Self::HiddenCheck
        } else if cell.has_tag("exercise") && cell.is_code() {
            Self::Exercise
        } else if cell.has_tag("check") && cell.is_code() {
            Self::Check
        } else {
            Self::Other
        }
    }

    pub fn is_secret(self) -> bool {
        matches!(self, Self::Solution | Self::HiddenCheck)
    }

    pub fn is_check(self) -> bool {
        matches!(self, Self::Check | Self::HiddenCheck)
    }
}

/// Refuses a tag that may have been meant to keep its cell from students, and would not.
pub fn check_tags(notebook: &Notebook) -> Result<()> {
    let cells = notebook.cells.iter().zip(1..);
    for (cell, number) in cells.filter(|(cell, _)| !Role::of(cell).is_secret()) {
        for tag in cell.tags() {
            if let Some(meant) = SECRET_TAGS.iter().find(|meant| resembles(&tag, meant)) {
                bail!(
                    "{}: cell {number} has the tag {tag:?}, which is nearly `{meant}`. Correct it, \
                     or choose a tag that is less like it.",
                    notebook.path.display()
                );
            }
        }
    }
    Ok(())
}

/// Whether `text` is `meant`, or a slip of the fingers away from it.
pub fn is_slip(text: &str, meant: &str) -> bool {
    match strsim::damerau_levenshtein(text, meant) {
        0 | 1 => true,
        // Not `evolution` for `solution`, nor `clock` for `check`.
        2 => meant.len() > 5 && text.chars().next() == meant.chars().next(),
        _ => false,
    }
}

fn resembles(tag: &str, meant: &str) -> bool {
    let is_slip = |text: &str| is_slip(text, meant);
    let words: Vec<&str> = tag.split(|letter: char| !letter.is_alphabetic()).collect();
    let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    // A label such as `section:solutions` is the user's own.
    let is_label = tag.split_once(':').is_some_and(|(key, _)| !is_slip(key));
    let is_synonym = if meant == "solution" {
        has_any(&["sol", "soln"]) || words.iter().any(|word| is_slip(word))
    } else {
        has_any(&["hidden", "hide"]) && has_any(&["check", "checks", "test", "tests"])
    };
    !is_label && (is_slip(tag) || is_synonym)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_resemble_a_secret_tag_and_other_words_do_not() {
        let is_near = |tag| SECRET_TAGS.iter().any(|meant| resembles(tag, meant));
        let slips = "solutions soluton soluiton slution soltuions soln solution1 solution:a \
                     solution,exercise #solution my-solution hiddencheck hidden-checks hidden-test";
        for tag in slips.split(' ') {
            assert!(is_near(tag), "{tag}");
        }
        let others =
            "exercise check section:v1 name:solution selection resolution evolution hide-cell";
        for tag in others.split(' ') {
            assert!(!is_near(tag), "{tag}");
        }
    }
}

//! rustc's messages about a program, in the terms of the cells that it came from.

use super::program::Program;
use super::syntax::{Definition, Mark, Origin};
use annotate_snippets::{AnnotationKind, Group, Level, Patch, Renderer, Snippet};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnostic {
    pub message: String,
    code: Option<Code>,
    level: String,
    pub spans: Vec<Span>,
    children: Vec<Diagnostic>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Code {
    code: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    file_name: String,
    byte_start: usize,
    byte_end: usize,
    pub is_primary: bool,
    pub label: Option<String>,
    suggested_replacement: Option<String>,
    expansion: Option<Box<Expansion>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Expansion {
    span: Span,
}

/// The diagnostics in rustc's output, and its other lines.
pub fn parse(output: &str) -> (Vec<Diagnostic>, String) {
    let (json, other): (Vec<&str>, Vec<&str>) =
        output.lines().partition(|line| line.starts_with('{'));
    let all = json
        .into_iter()
        .filter_map(|line| serde_json::from_str::<Diagnostic>(line).ok());
    let is_summary = |found: &Diagnostic| {
        found.level == "failure-note"
            || found.message.starts_with("aborting due to")
            || found.message.ends_with(" emitted")
    };
    (
        all.filter(|found| !is_summary(found)).collect(),
        other.join("\n"),
    )
}

/// `text` without the paths of the names that every program has in scope.
pub fn without_prelude_paths(text: &str) -> String {
    static PATHS: LazyLock<regex::Regex> = LazyLock::new(|| {
        let names = "String|Vec|Box|Option|Result|Send|Sync|Sized|Copy|Clone|Fn|FnMut|FnOnce|Iterator|Default|Drop";
        let modules = "string|vec|boxed|option|result|marker|clone|ops|iter|default";
        regex::Regex::new(&format!(
            r"\bstd::(?:{modules})::({names})\b|\bdispatch_lab_cell::(?:\{{closure#\d+\}}::)*"
        ))
        .expect("a fixed pattern")
    });
    PATHS.replace_all(text, "$1").into_owned()
}

impl Span {
    /// This span, then the macro calls that it is inside of, as far as they are in `program`.
    fn chain<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = &'a Span> {
        let all = std::iter::successors(Some(self), |span| {
            span.expansion.as_ref().map(|call| &call.span)
        });
        let is_include = |span: &Span| {
            program.files[&span.file_name]
                .text
                .get(span.byte_start..)
                .is_some_and(|rest| rest.starts_with("include!(\"cell-"))
        };
        all.filter(move |span| program.files.contains_key(&span.file_name) && !is_include(span))
    }

    pub fn mark<'a>(&'a self, program: &'a Program) -> Option<&'a Mark> {
        let span = self.chain(program).last()?;
        program.files[&span.file_name]
            .mark_at(span.byte_start)
            .map(|(_, mark)| mark)
    }

    /// The definition that is to blame: for a macro's code, the one that calls it.
    pub fn definition<'a>(&'a self, program: &'a Program) -> Option<&'a Arc<Definition>> {
        let span = self.chain(program).last()?;
        let mut definitions = program.definitions.iter();
        let found = definitions
            .find(|(_, file, range)| *file == span.file_name && range.contains(&span.byte_start));
        found.map(|(definition, ..)| definition)
    }

    pub fn place<'a>(&'a self, program: &'a Program) -> Option<(&'a Arc<Origin>, Range<usize>)> {
        let span = self.chain(program).last()?;
        program.files[&span.file_name].trace(span.byte_start..span.byte_end)
    }
}

impl Diagnostic {
    pub fn code(&self) -> &str {
        self.code.as_ref().map_or("", |code| &code.code)
    }

    pub fn is_error(&self) -> bool {
        self.level.starts_with("error")
    }

    /// Whether something does not live long enough to be `'static`, as whatever is kept must be.
    pub fn asks_for_static(&self) -> bool {
        let labels = self.spans.iter().filter_map(|span| span.label.as_ref());
        labels
            .chain(self.children.iter().map(|child| &child.message))
            .any(|text| text.contains("'static"))
    }

    /// The name that the compiler could not find, if that is the error.
    pub fn unresolved_name(&self) -> Option<&str> {
        let starts = [
            "cannot find",
            "no method named",
            "unresolved import",
            "failed to resolve",
        ];
        let is_unresolved = starts.iter().any(|start| self.message.starts_with(start));
        self.message.split('`').nth(1).filter(|_| is_unresolved)
    }

    pub fn primary(&self) -> Option<&Span> {
        self.spans.iter().find(|span| span.is_primary)
    }

    /// Its own spans and those of its notes.
    pub fn all_spans(&self) -> impl Iterator<Item = &Span> {
        let notes = self.children.iter().filter(|child| child.level == "note");
        self.spans
            .iter()
            .chain(notes.flat_map(|child| &child.spans))
    }

    /// The variable and the type that this spells out, if it is the warning that `keep` provokes.
    pub fn kept_type<'a>(&'a self, program: &'a Program) -> Option<(&'a str, &'a str)> {
        let Some(Mark::Keep(name)) = self
            .primary()?
            .mark(program)
            .filter(|_| self.code() == "unused_results")
        else {
            return None;
        };
        Some((
            name,
            self.message.split_once("TypeOf<")?.1.strip_suffix(">`")?,
        ))
    }

    /// Whether this is a warning about what the user wrote in the cell with this number.
    pub fn warns_of(&self, number: usize, program: &Program) -> bool {
        let is_written = |span: &Span| !matches!(span.mark(program), Some(Mark::Display(..)));
        let place = self
            .primary()
            .filter(|span| is_written(span))
            .and_then(|span| span.place(program));
        self.level == "warning"
            && self.code() != "unused_results"
            && place.is_some_and(|(origin, _)| origin.number == number)
    }

    pub fn render(&self, number: usize, program: &Program) -> String {
        let level = if self.is_error() {
            Level::ERROR
        } else {
            Level::WARNING
        };
        let mut title = level.primary_title(&self.message);
        if self.code().starts_with('E') {
            title = title.id(self.code());
        }
        let mut groups = vec![self.with_snippets(Group::with_title(title), number, program)];
        for child in &self.children {
            let level = if child.level == "help" {
                Level::HELP
            } else {
                Level::NOTE
            };
            let is_placed = child
                .spans
                .iter()
                .any(|span| matches!(span.mark(program), Some(Mark::Copy(..))));
            if is_placed {
                groups.push(child.with_snippets(
                    Group::with_title(level.secondary_title(&child.message)),
                    number,
                    program,
                ));
            } else if child.spans.is_empty() && !child.message.contains("dispatch_cell") {
                groups[0] = groups[0].clone().element(level.message(&child.message));
            } else if let Some(import) = child.spans.iter().find_map(|span| {
                span.suggested_replacement
                    .as_ref()
                    .filter(|text| text.starts_with("use "))
            }) {
                groups[0] = groups[0].clone().element(level.message(format!(
                    "{}: {}",
                    child.message,
                    import.trim()
                )));
            }
        }
        without_prelude_paths(&Renderer::plain().render(&groups))
    }

    fn with_snippets<'a>(
        &'a self,
        mut group: Group<'a>,
        number: usize,
        program: &'a Program,
    ) -> Group<'a> {
        let mut placed: Vec<_> = self
            .spans
            .iter()
            .filter_map(|span| Some((span, span.place(program)?)))
            .collect();
        placed.sort_by_key(|(_, (origin, _))| std::cmp::Reverse(origin.number));
        for in_one_cell in
            placed.chunk_by(|(_, (one, _)), (_, (other, _))| one.number == other.number)
        {
            let origin = in_one_cell[0].1.0;
            let path = if origin.number == number {
                "cell"
            } else {
                "earlier cell"
            };
            let patches: Vec<Patch> = (in_one_cell.iter())
                .filter_map(|(span, (_, range))| {
                    let end = if span.byte_start == span.byte_end {
                        range.start
                    } else {
                        range.end
                    };
                    Some(Patch::new(
                        range.start..end,
                        span.suggested_replacement.as_ref()?,
                    ))
                })
                .collect();
            let annotations = in_one_cell.iter().map(|(span, (_, range))| {
                let kind = if span.is_primary {
                    AnnotationKind::Primary
                } else {
                    AnnotationKind::Context
                };
                kind.span(range.clone()).label(span.label.as_deref())
            });
            // Several replacements of one place are alternatives, of which the first will do.
            let first = patches.len().min(
                if in_one_cell
                    .iter()
                    .all(|(_, (_, range))| *range == in_one_cell[0].1.1)
                {
                    1
                } else {
                    usize::MAX
                },
            );
            group = match first {
                0 => group.element(
                    Snippet::source(&origin.code)
                        .path(path)
                        .annotations(annotations),
                ),
                _ => group.element(
                    Snippet::source(&origin.code).patches(patches.into_iter().take(first)),
                ),
            };
        }
        group
    }
}

//! rustc's messages about a program, in the terms of the cells that it came from.

use crate::rust::plan::{ENTRY_PREFIX, Program};
use crate::rust::syntax::{Definition, Mark, Origin};
use annotate_snippets::{AnnotationKind, Group, Level, Patch, Renderer, Snippet};
use cargo_metadata::diagnostic::{self, DiagnosticLevel, DiagnosticSpan as Span};
use regex::Regex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// The lint that spells out the types of variables.
const TYPE_LINT: &str = "unused_results";
const BORROW_ERRORS: [&str; 11] = [
    "E0373", "E0499", "E0501", "E0502", "E0503", "E0505", "E0506", "E0521", "E0597", "E0713",
    "E0716",
];
/// A note or a suggestion that has one of these is about generated code.
const GENERATED_NAMES: [&str; 6] = [
    "dispatch_cell",
    "dispatch_runtime",
    "__type_",
    "__hold_",
    "__value",
    "evcxr_display",
];

#[derive(Clone, Debug, serde::Serialize)]
pub struct Diagnostic(diagnostic::Diagnostic);

impl std::ops::Deref for Diagnostic {
    type Target = diagnostic::Diagnostic;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The diagnostics in rustc's output, and its other lines.
pub fn parse(output: &str) -> (Vec<Diagnostic>, String) {
    let (json, other): (Vec<&str>, Vec<&str>) =
        output.lines().partition(|line| line.starts_with('{'));
    let all = json
        .into_iter()
        .filter_map(|line| serde_json::from_str(line).ok().map(Diagnostic));
    let is_summary = |found: &Diagnostic| {
        found.level == DiagnosticLevel::FailureNote
            || found.message.starts_with("aborting due to")
            || found.message.ends_with(" emitted")
    };
    (
        all.filter(|found| !is_summary(found)).collect(),
        other.join("\n"),
    )
}

/// Whether rustc failed for the program's text, and not for want of memory, room or a linker.
pub fn are_about_the_text(output: &str) -> bool {
    let (all, _) = parse(output);
    let mut errors = all.iter().filter(|it| it.is_error()).peekable();
    errors.peek().is_some()
        && errors.all(|error| error.primary().is_some() && !error.code().is_empty())
}

/// The type of each variable that `program` has rustc print.
pub fn printed_types(diagnostics: &[Diagnostic], program: &Program) -> BTreeMap<String, String> {
    let types = diagnostics
        .iter()
        .filter(|it| it.code() == TYPE_LINT)
        .filter_map(|warning| {
            let Mark::Print(name) = program.mark(warning.primary()?)? else {
                return None;
            };
            let text = warning
                .message
                .split_once("TypeOf<")?
                .1
                .strip_suffix(">`")?;
            Some((name.clone(), text.to_owned()))
        });
    types.collect()
}

/// A message or a type without the paths of the names that every program has in scope, and
/// without the names of generated code.
pub fn tidy(text: &str) -> String {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let names = "String|Vec|Box|Option|Result|Send|Sync|Sized|Copy|Clone|Fn|FnMut|FnOnce|Iterator|Default|Drop";
        let modules = "string|vec|boxed|option|result|marker|clone|ops|iter|default";
        let paths = format!(
            r"\bstd::(?:{modules})::({names})\b|\b{ENTRY_PREFIX}[\da-f]+(?:\(\))?::(?:\{{closure#\d+\}}::)*"
        );
        let places = r"@cell-[\d.]+(?:items\.)?rs:[\d: ]+";
        Regex::new(&format!("{paths}|{places}")).expect("a fixed pattern")
    });
    static STOPPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:dispatch_cell::)?\bStopped<[\d_]>").expect("a fixed pattern")
    });
    STOPPED
        .replace_all(&NOISE.replace_all(text, "$1"), "Box<dyn Error>")
        .into_owned()
}

impl Program {
    /// `span`, then the macro calls that it is inside of, as far as they are in this program.
    fn chain<'a>(&self, span: &'a Span) -> impl Iterator<Item = &'a Span> {
        let all = std::iter::successors(Some(span), |it| {
            it.expansion.as_ref().map(|call| &call.span)
        });
        all.filter(|it| self.files.contains_key(&it.file_name))
    }

    /// Where the outermost macro is called.
    fn site<'a>(&self, span: &'a Span) -> Option<&'a Span> {
        self.chain(span).last()
    }

    fn mark_at(&self, span: &Span) -> Option<&Mark> {
        let found = self.files[&span.file_name].mark_at(span.byte_start as usize);
        found.map(|(_, mark)| mark)
    }

    pub(super) fn mark(&self, span: &Span) -> Option<&Mark> {
        self.mark_at(self.site(span)?)
    }

    /// The mark at `span`, and those of what its file is there for.
    pub(super) fn subjects_at(&self, span: &Span) -> impl Iterator<Item = &Mark> {
        let of_file = self
            .site(span)
            .and_then(|site| self.subjects.get(&site.file_name));
        self.mark(span)
            .into_iter()
            .chain(of_file.into_iter().flatten())
    }

    pub(super) fn place(&self, span: &Span) -> Option<(&Arc<Origin>, Range<usize>)> {
        let site = self.site(span)?;
        self.files[&site.file_name].trace(site.byte_start as usize..site.byte_end as usize)
    }

    /// The definitions that are to blame: for a macro's code, those that call it, and for a file of
    /// the user's, those that read files.
    pub(super) fn definitions_at(&self, span: &Span) -> impl Iterator<Item = &Arc<Definition>> {
        let (place, is_outside) = (self.place(span), self.is_outside(span));
        self.definitions
            .iter()
            .filter(move |definition| match &place {
                Some((origin, at)) => {
                    definition.id.0 == origin.number
                        && definition.ranges.iter().any(|it| it.contains(&at.start))
                }
                None => is_outside && definition.mentions.reads_files,
            })
    }

    /// Whether `span` is in a file beside the notebook.
    fn is_outside(&self, span: &Span) -> bool {
        !self.files.contains_key(&span.file_name) && !span.file_name.starts_with(['/', '<'])
    }
}

impl Diagnostic {
    pub fn code(&self) -> &str {
        self.0.code.as_ref().map_or("", |code| &code.code)
    }

    pub fn is_error(&self) -> bool {
        matches!(self.level, DiagnosticLevel::Error | DiagnosticLevel::Ice)
    }

    pub fn is_link_error(&self) -> bool {
        self.message.starts_with("linking with")
    }

    /// Whether it could come of a borrow in a variable that is to be kept, and so must be `'static`.
    pub(super) fn is_about_lifetimes(&self) -> bool {
        BORROW_ERRORS.contains(&self.code())
            || self.code().is_empty() && self.message.contains("lifetime")
    }

    /// Whether the error would not be there but for the code that loads and keeps variables.
    pub fn is_about_variables(&self, program: &Program) -> bool {
        use Mark::*;
        let mut marks = self.all_spans().filter_map(|span| program.mark(span));
        marks.any(|mark| {
            matches!(
                mark,
                Keep(_) | Restore(_) | Surrender(_) | Hold(..) | Alive(_) | Print(_)
            )
        })
    }

    pub fn is_about_tokio(&self, program: &Program) -> bool {
        self.primary()
            .and_then(|span| program.mark(span))
            .is_some_and(|it| matches!(it, Mark::Runtime))
    }

    /// Whether it complains that the variable `name` is not there, or has no value.
    pub fn misses(&self, name: &str, program: &Program) -> bool {
        let is_empty = |mark: &Mark| matches!(mark, Mark::Moved(it) if it == name);
        self.code() == "E0425" && self.message.contains(&format!("`{name}`"))
            || self
                .all_spans()
                .filter_map(|span| program.mark(span))
                .any(is_empty)
    }

    pub(super) fn primary(&self) -> Option<&Span> {
        self.spans.iter().find(|span| span.is_primary)
    }

    /// Its own spans and those of its notes.
    pub(super) fn all_spans(&self) -> impl Iterator<Item = &Span> {
        let notes = self
            .children
            .iter()
            .filter(|child| child.level == DiagnosticLevel::Note);
        self.spans
            .iter()
            .chain(notes.flat_map(|child| &child.spans))
    }

    /// Whether this is a warning about what the user wrote in the cell with this number. A later cell
    /// may use any of `variables`, so none of them is unused.
    pub fn warns_of(&self, number: usize, program: &Program, variables: &[&str]) -> bool {
        let is_written = |span: &&Span| !matches!(program.mark(span), Some(Mark::Display(..)));
        let place = self
            .primary()
            .filter(is_written)
            .and_then(|span| program.place(span));
        let is_unused = self.code() == "unused_variables"
            && variables
                .iter()
                .any(|name| self.message.contains(&format!("`{name}`")));
        self.level == DiagnosticLevel::Warning
            && self.code() != TYPE_LINT
            && !is_unused
            && place.is_some_and(|(origin, _)| origin.number == number)
    }

    pub fn render(&self, number: usize, program: &Program) -> String {
        if let Some(text) = self
            .rendered
            .as_ref()
            .filter(|_| self.primary().is_some_and(|it| program.is_outside(it)))
        {
            return text.trim_end().to_owned();
        }
        let level = if self.is_error() {
            Level::ERROR
        } else {
            Level::WARNING
        };
        let mut title = level.primary_title(tidy(&self.message));
        if self.code().starts_with('E') {
            title = title.id(self.code());
        }
        let mut groups = vec![with_snippets(
            &self.spans,
            Group::with_title(title),
            number,
            program,
        )];
        let is_generated = |text: &str| {
            GENERATED_NAMES
                .iter()
                .chain([&ENTRY_PREFIX])
                .any(|it| text.contains(it))
        };
        for child in &self.children {
            let level = if child.level == DiagnosticLevel::Help {
                Level::HELP
            } else {
                Level::NOTE
            };
            let message = tidy(&child.message);
            let mut spans = child.spans.clone();
            spans.retain(|span| {
                !span
                    .suggested_replacement
                    .as_deref()
                    .is_some_and(is_generated)
            });
            let imports = spans
                .iter()
                .filter_map(|span| span.suggested_replacement.as_ref());
            let import = imports
                .map(|text| text.trim())
                .find(|text| text.starts_with("use "));
            let footer = if is_generated(&message) {
                continue;
            } else if let Some(import) = import {
                format!("{message}: {import}")
            } else if spans
                .iter()
                .any(|span| matches!(program.mark(span), Some(Mark::Copy(..))))
            {
                let title = Group::with_title(level.secondary_title(message));
                groups.push(with_snippets(&spans, title, number, program));
                continue;
            } else if child.spans.is_empty() {
                message
            } else {
                continue;
            };
            groups[0] = groups[0].clone().element(level.message(footer));
        }
        Renderer::plain().render(&groups)
    }
}

fn with_snippets<'a>(
    spans: &[Span],
    mut group: Group<'a>,
    number: usize,
    program: &'a Program,
) -> Group<'a> {
    let mut placed: Vec<_> = spans
        .iter()
        .filter_map(|span| Some((span, program.place(span)?)))
        .collect();
    placed.sort_by_key(|(_, (origin, _))| std::cmp::Reverse(origin.number));
    for in_one_cell in placed.chunk_by(|(_, (one, _)), (_, (other, _))| one.number == other.number)
    {
        let (origin, first) = &in_one_cell[0].1;
        let patches = in_one_cell.iter().filter_map(|(span, (_, range))| {
            let end = if span.byte_start == span.byte_end {
                range.start
            } else {
                range.end
            };
            Some(Patch::new(
                range.start..end,
                span.suggested_replacement.clone()?,
            ))
        });
        // Several replacements of one place are alternatives, of which the first will do.
        let are_alternatives = in_one_cell.iter().all(|(_, (_, range))| range == first);
        let patches: Vec<Patch> = patches
            .take(if are_alternatives { 1 } else { usize::MAX })
            .collect();
        let annotations = in_one_cell.iter().map(|(span, (_, range))| {
            let kind = if span.is_primary {
                AnnotationKind::Primary
            } else {
                AnnotationKind::Context
            };
            kind.span(range.clone())
                .label(span.label.as_deref().map(tidy))
        });
        let path = if origin.number == number {
            "cell"
        } else {
            "earlier cell"
        };
        group = if patches.is_empty() {
            group.element(
                Snippet::source(&origin.code)
                    .path(path)
                    .annotations(annotations),
            )
        } else {
            group.element(Snippet::source(&origin.code).patches(patches))
        };
    }
    group
}

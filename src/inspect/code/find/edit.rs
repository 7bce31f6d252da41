//! Small additions to a copy of the user's file. None moves a line.

use super::names::{Function, is_word};
use crate::inspect::brackets::split_outside_brackets;
use crate::toolchain::{Language, Source};

/// The name that keeps a C++ function alive; it is no function of the user's.
pub const KEEPER: &str = "dispatch_lab_keeps_this";

/// `source` with a public alias of `function`, which obliges a C++ compiler to emit it.
pub fn with_alias(source: &Source, function: &Function) -> Source {
    let linkage = match source.language() {
        Language::C => "",
        _ => "extern \"C\" ",
    };
    let mangled = &function.mangled;
    let mut source = source.clone();
    source.text +=
        &format!("\n{linkage}void {KEEPER}(void) __attribute__((alias(\"{mangled}\")));\n");
    source
}

/// `source` with `attribute` on the definition of `function`, whose code starts at line `line`.
pub fn with_attribute(
    source: &Source,
    function: &Function,
    line: u32,
    attribute: &str,
) -> Option<Source> {
    let lines: Vec<&str> = source.text.split_inclusive('\n').collect();
    let (number, places) = (lines.get(..line as usize)?.iter().enumerate().rev())
        .map(|(number, text)| match source.language() {
            Language::Rust => (number, rust_places(text, function.identifier())),
            _ => (
                number,
                Vec::from_iter(cpp_place(text, function.identifier())),
            ),
        })
        .find(|(_, places)| !places.is_empty())?;
    let start: usize = lines[..number].iter().map(|text| text.len()).sum();
    let mut edited = source.clone();
    for place in places.into_iter().rev() {
        edited
            .text
            .insert_str(start + place, &format!(" {attribute} "));
    }
    Some(edited)
}

/// `source` with a `main` that calls `function`. Any `arguments` are in parentheses.
/// The call goes through a pointer that the compiler cannot see through, so it is really made.
pub fn with_main(source: &Source, function: &str, arguments: &str) -> Source {
    let arguments = if arguments.is_empty() {
        "()"
    } else {
        arguments
    };
    let mut source = source.clone();
    source.text += &match source.language() {
        Language::Rust => {
            let listed = split_outside_brackets(&arguments[1..arguments.len() - 1], ",");
            let blanks: Vec<&str> = (listed.iter().filter(|it| !it.trim().is_empty()))
                .map(|_| "_")
                .collect();
            let blanks = blanks.join(", ");
            format!(
                "\nfn main() {{ let traced: fn({blanks}) -> _ = {function};\n\
                 std::hint::black_box(std::hint::black_box(traced){arguments}); }}\n"
            )
        }
        _ => format!(
            "\nint main() {{ __typeof__(&{function}) volatile traced = &{function};\n\
             traced{arguments}; }}\n"
        ),
    };
    source
}

/// Where `word` stands alone in `line`.
fn occurrences<'a>(line: &'a str, word: &'a str) -> impl Iterator<Item = (usize, usize)> + 'a {
    (line
        .match_indices(word)
        .map(|(start, _)| (start, start + word.len())))
    .filter(|(start, end)| !line[..*start].ends_with(is_word) && !line[*end..].starts_with(is_word))
}

/// Just after the function's name, where C++ takes an attribute of the function itself.
fn cpp_place(line: &str, identifier: &str) -> Option<usize> {
    let mut ends = occurrences(line, identifier).map(|(_, end)| end);
    ends.find(|end| line[*end..].trim_start().starts_with('('))
}

/// Just before each definition's qualifiers, so that the attribute overrides any before it.
fn rust_places(line: &str, identifier: &str) -> Vec<usize> {
    let defines_it = |rest: &str| {
        let is_declaration = rest
            .split('{')
            .next()
            .is_some_and(|head| head.trim_end().ends_with(';'));
        let is_named = occurrences(rest, identifier).any(|(start, _)| start == 0);
        (is_named || rest.starts_with('$')) && !is_declaration
    };
    occurrences(line, "fn")
        .filter(|(_, end)| defines_it(line[*end..].trim_start().trim_start_matches("r#")))
        .map(|(start, _)| {
            line[..start]
                .rfind(['{', '}', ';', ']', '/'])
                .map_or(0, |at| at + 1)
        })
        .collect()
}

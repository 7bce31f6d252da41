//! Splitting a cell into magics and Rust.

/// Code keeps its place: earlier lines are left blank, so that line numbers are the cell's own.
#[derive(Debug, PartialEq)]
pub enum Segment {
    Rust(String),
    Magic { line: String, body: String },
}

pub fn split(cell: &str) -> Vec<Segment> {
    let mut segments = Vec::new();
    let mut rust = String::new();
    let mut lines = cell.split_inclusive('\n').enumerate().peekable();
    while let Some((_, text)) = lines.next() {
        if !starts_magic(text, &rust) {
            rust.push_str(text);
            continue;
        }
        let mut line = text.trim().to_owned();
        while line.ends_with('\\')
            && let Some((_, more)) = lines.next()
        {
            line.pop();
            line.push_str(more.trim());
        }
        let padding = "\n".repeat(lines.peek().map_or(0, |(index, _)| *index));
        let code = std::mem::replace(&mut rust, padding.clone());
        if !code.trim().is_empty() {
            segments.push(Segment::Rust(code));
        }
        let mut body = String::new();
        if line.starts_with("%%") {
            body = padding;
            body.extend(lines.by_ref().map(|(_, text)| text));
        }
        segments.push(Segment::Magic { line, body });
    }
    if !rust.trim().is_empty() {
        segments.push(Segment::Rust(rust));
    }
    segments
}

/// Inside unfinished Rust, a `%` that starts a line is the remainder operator or part of a string.
fn starts_magic(line: &str, rust_before: &str) -> bool {
    let name = line.trim_start().strip_prefix('%');
    name.is_some_and(|name| !name.starts_with([' ', '=']))
        && crate::rust::ends_a_statement(rust_before)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn magic(line: &str, body: &str) -> Segment {
        Segment::Magic {
            line: line.into(),
            body: body.into(),
        }
    }

    #[test]
    fn code_keeps_its_line_numbers() {
        assert_eq!(
            split("\n%%cpp a.cpp \\\n -O0\nint x;"),
            [magic("%%cpp a.cpp -O0", "\n\n\nint x;")]
        );
        let rust = |code: &str| Segment::Rust(code.into());
        assert_eq!(
            split("fn f() {}\n%asm f\nf()"),
            [rust("fn f() {}\n"), magic("%asm f", ""), rust("\n\nf()")]
        );
    }

    #[test]
    fn a_percent_sign_inside_rust_is_rust() {
        for code in [
            "let x = 7\n%n;",
            "let s = \"a\n%asm\";",
            "f(7\n%n)",
            "7\n%n",
            "/*\n%asm f\n*/",
        ] {
            assert_eq!(split(code), [Segment::Rust(code.into())]);
        }
    }
}

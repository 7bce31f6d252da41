//! Splitting names and types, whose brackets nest.

/// The pieces of `text` between those `separator`s that no bracket encloses.
pub fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut pieces, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (position, character) in text.char_indices() {
        match character {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' if text[..position].ends_with('-') => {}
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && position >= start && text[position..].starts_with(separator) => {
                pieces.push(&text[start..position]);
                start = position + separator.len();
            }
            _ => {}
        }
    }
    pieces.push(&text[start..]);
    pieces
}

//! Small helpers for text that several parts need.

/// Whether `character` can be part of a name, in C++ or Rust.
pub fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The runs of such characters in `text`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_word_character(character))
        .filter(|word| !word.is_empty())
}

//! JSON for the part of the crate that cells link.
//!
//! serde_json would do, but it makes `u32` comparable with its `Value`. Every program that loaded
//! this crate would then find `6 == numbers.iter().sum()` ambiguous.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io;
use struson::reader::{JsonReader, JsonStreamReader, ReaderSettings};
use struson::writer::{JsonStreamWriter, JsonWriter};

/// `value` as one line, with its newline.
pub fn to_line(value: &impl Serialize) -> io::Result<String> {
    let mut writer = JsonStreamWriter::new(Vec::new());
    writer.serialize_value(value).map_err(io::Error::other)?;
    Ok(String::from_utf8(writer.finish_document()?).map_err(io::Error::other)? + "\n")
}

/// The value that `text` starts with.
pub fn from_str<T: DeserializeOwned>(text: &str) -> io::Result<T> {
    let settings = ReaderSettings {
        restrict_number_values: false,
        track_path: false,
        ..ReaderSettings::default()
    };
    let mut reader = JsonStreamReader::new_custom(text.as_bytes(), settings);
    reader.deserialize_next().map_err(io::Error::other)
}

//! One source file and how to compile it.

use crate::{Error, Result};
use serde::{Deserialize, Serialize};

/// What a file is written in, as its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    /// `.c`
    C,
    /// `.cpp`, `.cc` or `.cxx`
    Cpp,
    /// `.hpp`, `.h`, `.hh` or `.hxx`, compiled as C++
    Header,
    /// `.rs`
    Rust,
}

/// A whole source file, with its compiler and flags.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    name: String,
    language: Language,
    /// The file's text.
    pub text: String,
    /// Flags after the defaults (`-std=c++20 -O2`; for Rust, `--edition 2024 -C opt-level=3`).
    /// A later flag overrides an earlier one. Rust also takes `-O0` to `-O3`, `-Os` and `-Oz`.
    pub flags: Vec<String>,
    /// The C++ compiler, if not the workspace's.
    pub compiler: Option<String>,
    /// Files of the workspace whose objects are linked in, as they were when they were added.
    pub with: Vec<String>,
}

impl Source {
    /// A file with the default flags. The name is a plain one, such as `shapes.cpp`.
    pub fn new(name: &str, text: impl Into<String>) -> Result<Self> {
        let plain = |c: char| c.is_alphanumeric() || "_-+.".contains(c);
        if !name.chars().all(plain) || name.starts_with(['.', '-']) || name.len() > 100 {
            return Err(Error::Message(format!(
                "`{name}` cannot name a file here. Use letters, digits, `_` and `-`, with no folder, \
                 as in `shapes.cpp`."
            )));
        }
        let language = Language::of(name).ok_or_else(|| {
            Error::Message(format!(
                "`{name}` must end in .cpp, .cc, .cxx, .c, .hpp, .h, .hh, .hxx or .rs."
            ))
        })?;
        Ok(Self {
            name: name.to_owned(),
            language,
            text: text.into(),
            flags: Vec::new(),
            compiler: None,
            with: Vec::new(),
        })
    }

    /// The same file with `flags` after its own.
    pub fn with_flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// The file's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file's language.
    pub fn language(&self) -> Language {
        self.language
    }

    /// The name of the crate that a Rust file makes, and so the first part of its symbols.
    pub fn crate_name(&self) -> String {
        let stem = self.name.rsplit_once('.').map_or("", |(stem, _)| stem);
        stem.replace(|c: char| !c.is_alphanumeric(), "_")
    }
}

impl Language {
    /// The language of the file called `name`, if it is a source file.
    pub fn of(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "c" => Some(Self::C),
            "cpp" | "cc" | "cxx" => Some(Self::Cpp),
            "hpp" | "h" | "hh" | "hxx" => Some(Self::Header),
            "rs" => Some(Self::Rust),
            _ => None,
        }
    }
}

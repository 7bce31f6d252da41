//! The text after a magic's name.

use super::Magic;
use crate::interpreter::Failure;
use clap::{Arg, Parser};
use std::sync::LazyLock;

/// Compiler flags whose value may be the next word.
const FLAGS_WITH_VALUE: [&str; 25] = [
    "-A",
    "-C",
    "-D",
    "-I",
    "-L",
    "-U",
    "-W",
    "-Z",
    "-l",
    "-x",
    "-include",
    "-isystem",
    "-mllvm",
    "-Xclang",
    "-Xlinker",
    "--cap-lints",
    "--cfg",
    "--check-cfg",
    "--codegen",
    "--crate-type",
    "--edition",
    "--extern",
    "--param",
    "--remap-path-prefix",
    "--std",
];
/// Flags that are joined to their value, as clang needs, however they were typed.
const JOINED_FLAGS: [(&str, &str); 3] = [
    ("--target", "--target="),
    ("-target", "--target="),
    ("--sysroot", "--sysroot="),
];
/// A word with two dashes that is at most this many edits from an option is a mistyped option.
const TYPING_ERRORS: usize = 1;

/// One use of a magic.
pub(super) struct Call<'a> {
    magic: &'static Magic,
    /// What follows the name, less `--as NAME` and `--quiet`.
    pub text: String,
    /// For a cell magic, the rest of the cell, after a blank for each line above it.
    pub body: &'a str,
    /// The NAME of `--as NAME`.
    pub variable: Option<String>,
    pub is_quiet: bool,
}

/// Compiler flags, for a magic's arguments to take in with `#[command(flatten)]`.
#[derive(clap::Args, Debug, Default)]
pub(super) struct Flags {
    /// Compiler flags, written as on a command line: -O0 -fno-rtti, or -C codegen-units=1
    #[arg(long = "flag", value_name = "FLAG", allow_hyphen_values = true)]
    pub flags: Vec<String>,
}

impl<'a> Call<'a> {
    pub fn new(magic: &'static Magic, text: &str, body: &'a str) -> Result<Self, Failure> {
        // The first alternative steps over quoted text.
        static COMMON: LazyLock<regex::Regex> = LazyLock::new(|| {
            let pattern = r#""(?:[^"\\]|\\.)*"|(?:^|\s)--(?:as(?:[\s=]+|$)(\S*)|(quiet)\b)"#;
            regex::Regex::new(pattern).expect("a fixed pattern")
        });
        let (mut variable, mut is_quiet) = (None, false);
        let text = COMMON.replace_all(text, |found: &regex::Captures| {
            match (found.get(1), found.get(2)) {
                (Some(name), _) => variable = Some(name.as_str().to_owned()),
                (_, Some(_)) => is_quiet = true,
                _ => return found[0].to_owned(),
            }
            String::new()
        });
        if let Some(name) = variable
            .as_ref()
            .filter(|name| !crate::rust::is_identifier(name))
        {
            return Err(Failure::usage(format!(
                "`--as` needs the name of a Rust variable, not `{name}`."
            )));
        }
        Ok(Self {
            is_quiet,
            magic,
            text: text.trim().to_owned(),
            body,
            variable,
        })
    }

    /// The text, split at spaces that are outside quotes and brackets, so that
    /// `std::map<int, int>` is one word.
    pub fn words(&self) -> Result<Vec<String>, Failure> {
        words(&self.text)
            .ok_or_else(|| Failure::usage(format!("A quote is not closed in `{}`.", self.text)))
    }

    pub fn parse<T: Parser>(&self) -> Result<T, Failure> {
        self.parse_words(self.words()?)
    }

    /// Parses some of the words. If `T` takes [`Flags`], they get each word with a dash that is
    /// not an option of `T`.
    pub fn parse_words<T: Parser>(&self, words: Vec<String>) -> Result<T, Failure> {
        let command = complete_command(self.magic.name, T::command());
        let takes_flags = command
            .get_arguments()
            .any(|argument| argument.get_long() == Some("flag"));
        let shorts: Vec<String> = command
            .get_arguments()
            .filter_map(Arg::get_short)
            .map(|short| format!("-{short}"))
            .collect();
        let mut marked = Vec::new();
        let mut value_follows = false;
        let is_near_an_option = |name: &str| {
            let mut options = command.get_arguments().filter_map(Arg::get_long);
            options.any(|it| strsim::damerau_levenshtein(it, name) <= TYPING_ERRORS)
        };
        let mut words = words.into_iter();
        while let Some(mut word) = words.next() {
            if let Some((_, joined)) = JOINED_FLAGS.iter().find(|(flag, _)| *flag == word) {
                word = format!("{joined}{}", words.next().unwrap_or_default());
            }
            let is_flag = match word.strip_prefix('-') {
                Some(rest) if rest.starts_with('-') => {
                    let name = rest[1..].split('=').next().unwrap_or_default();
                    !name.is_empty() && !is_near_an_option(name)
                }
                Some(_) => !shorts.contains(&word),
                None => false,
            };
            let mark = takes_flags && (is_flag || value_follows);
            value_follows = !value_follows && FLAGS_WITH_VALUE.contains(&word.as_str());
            marked.push(if mark { format!("--flag={word}") } else { word });
        }
        let matches = command.try_get_matches_from(marked);
        matches
            .and_then(|matches| T::from_arg_matches(&matches))
            .map_err(|error| {
                let message = error.to_string();
                let message = message.trim_start_matches("error: ").trim_end();
                Failure::usage(format!(
                    "{message}\n`%help {}` says more.",
                    self.magic.name.trim_start_matches('%')
                ))
            })
    }
}

/// `command` as the magic `name`, with what every magic takes.
pub(super) fn complete_command(name: &'static str, command: clap::Command) -> clap::Command {
    let command = command
        .name(name)
        .no_binary_name(true)
        .disable_help_flag(true);
    let command = command.color(clap::ColorChoice::Never).term_width(100);
    if name == "%help" {
        return command;
    }
    let help = "Bind the result, as typed data, to this Rust variable";
    let quiet = Arg::new("quiet")
        .long("quiet")
        .action(clap::ArgAction::SetTrue);
    let command = command.arg(Arg::new("as").long("as").value_name("NAME").help(help));
    command.arg(quiet.help("Show nothing but errors"))
}

fn words(text: &str) -> Option<Vec<String>> {
    let mut words = vec![String::new()];
    let mut depth = 0_usize;
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        let word = words.last_mut()?;
        // An apostrophe is also how a lifetime starts.
        let quotes = character == '"' || (character == '\'' && depth == 0 && !word.ends_with('&'));
        match character {
            _ if quotes => {
                let length = text[at + 1..].find(character)?;
                word.push_str(&text[at + 1..][..length]);
                characters.find(|(end, _)| *end == at + 1 + length);
            }
            _ if character.is_whitespace() && depth == 0 => words.push(String::new()),
            _ => {
                match character {
                    '<' if word.ends_with("operator") || word.ends_with("operator<") => {}
                    '>' if word.ends_with('-') => {}
                    '<' | '(' | '[' | '{' if !word.starts_with('-') => depth += 1,
                    '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                word.push(character);
            }
        }
    }
    words.retain(|word| !word.is_empty());
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_and_quotes_are_single_words() {
        let check = |text: &str, expected: &[&str]| assert_eq!(words(text).unwrap(), expected);
        check(
            "a.cpp std::map<int, int>  B",
            &["a.cpp", "std::map<int, int>", "B"],
        );
        check(
            "Box<dyn Fn(&'a u8) -> u8> &'static",
            &["Box<dyn Fn(&'a u8) -> u8>", "&'static"],
        );
        check(
            "operator<< -O2 --expect signal=\"a b\" 'c d'",
            &["operator<<", "-O2", "--expect", "signal=a b", "c d"],
        );
        assert_eq!(words("\"open"), None);
    }
}

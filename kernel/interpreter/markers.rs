//! Finding rich outputs and prompts in what a program prints.
//!
//! They travel on standard output, which keeps them in order with the text around them.

use dispatch_lab::display::PRINT_MARKER;

const BEGIN_CONTENT: &str = "EVCXR_BEGIN_CONTENT ";
const END_CONTENT: &str = "\nEVCXR_END_CONTENT\n";
const PROMPT: &str = "EVCXR_INPUT_REQUEST";
const MARKERS: [&str; 3] = [BEGIN_CONTENT, PROMPT, PRINT_MARKER];
/// An unfinished block longer than this is taken for text, which bounds memory.
const BLOCK_LIMIT: usize = 128 << 20;

#[derive(Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Content {
        mime: String,
        content: String,
    },
    Prompt {
        prompt: String,
        password: bool,
    },
    /// A `Shown`, as JSON.
    Shown(String),
}

#[derive(Default)]
pub struct Scanner {
    pending: String,
    /// How much of an unfinished block is known not to hold its end.
    searched: usize,
}

impl Scanner {
    pub fn push(&mut self, text: &str) -> Vec<Piece> {
        self.pending.push_str(text);
        let mut pieces = Vec::new();
        loop {
            let start = match self.marker() {
                Some(_) => 0,
                None => (MARKERS
                    .iter()
                    .filter_map(|marker| self.pending.find(marker))
                    .min())
                .unwrap_or_else(|| self.possible_marker_start()),
            };
            if start > 0 {
                pieces.push(Piece::Text(self.pending.drain(..start).collect()));
            }
            match self.block() {
                Some(piece) => pieces.push(piece),
                None if self.pending.len() > BLOCK_LIMIT => pieces.push(Piece::Text(self.finish())),
                None => return pieces,
            }
        }
    }

    /// Text that was held because a marker might have followed, now that the program has paused.
    pub fn pause(&mut self) -> String {
        match self.marker() {
            Some(_) => String::new(),
            None => self.finish(),
        }
    }

    /// All that is held, as text.
    pub fn finish(&mut self) -> String {
        self.searched = 0;
        std::mem::take(&mut self.pending)
    }

    fn marker(&self) -> Option<&'static str> {
        MARKERS
            .into_iter()
            .find(|marker| self.pending.starts_with(marker))
    }

    fn possible_marker_start(&self) -> usize {
        let bytes = self.pending.as_bytes();
        let begins_marker = |at: &usize| {
            MARKERS
                .iter()
                .any(|marker| marker.as_bytes().starts_with(&bytes[*at..]))
        };
        (bytes.len().saturating_sub(32)..bytes.len())
            .find(begins_marker)
            .unwrap_or(bytes.len())
    }

    fn block(&mut self) -> Option<Piece> {
        let marker = self.marker()?;
        let ending = if marker == BEGIN_CONTENT {
            END_CONTENT
        } else {
            "\n"
        };
        let Some(length) = self.pending[self.searched..].find(ending) else {
            let unsure = self.pending.len().saturating_sub(ending.len());
            self.searched = self.pending.floor_char_boundary(unsure);
            return None;
        };
        let end = std::mem::take(&mut self.searched) + length;
        let block: String = self.pending.drain(..end + ending.len()).collect();
        let inside = &block[marker.len()..end];
        Some(match marker {
            BEGIN_CONTENT => {
                let (mime, content) = inside.split_once('\n').unwrap_or((inside, ""));
                Piece::Content {
                    mime: mime.trim().into(),
                    content: content.into(),
                }
            }
            PROMPT => Piece::Prompt {
                prompt: inside
                    .split_once(':')
                    .map_or("", |(_, prompt)| prompt)
                    .into(),
                password: inside.starts_with("_PASSWORD"),
            },
            _ => Piece::Shown(inside.into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_does_not_depend_on_where_reads_end() {
        let printed = "éE EVCXR_BEGIN_CONTENT text/html\n<b>é</b>\nEVCXR_END_CONTENT\nafter EVC";
        for cut in (0..printed.len()).filter(|cut| printed.is_char_boundary(*cut)) {
            let mut scanner = Scanner::default();
            let mut pieces = scanner.push(&printed[..cut]);
            pieces.extend(scanner.push(&printed[cut..]));
            pieces.push(Piece::Text(scanner.finish()));
            let flat = pieces.into_iter().map(|piece| match piece {
                Piece::Text(text) => text,
                Piece::Content { mime, content } => format!("[{mime}|{content}]"),
                other => panic!("{other:?}"),
            });
            assert_eq!(flat.collect::<String>(), "éE [text/html|<b>é</b>]after EVC");
        }
    }
}

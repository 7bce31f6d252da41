//! One cell's way out to the frontend: text within a cap, rich outputs and prompts.

use super::markers::{Piece, Scanner};
use super::{Event, Failure, Frontend, Output, Stream, bundle::bundle};
use crate::console::Terminal;
use crate::rust::{Documentation, Listener, Reply};
use dispatch_lab::display::{Artifact, Shown};
use dispatch_lab::process::Cancel;
use dispatch_lab::render::{render, table::TextTable};
use std::collections::{HashSet, VecDeque};

/// A cell shows this much text as it comes, and then only the last `TAIL_SIZE` when it ends.
const HEAD_SIZE: usize = 512 << 10;
const TAIL_SIZE: usize = 64 << 10;

pub struct Outlet<'a> {
    frontend: &'a mut dyn Frontend,
    cancel: Cancel,
    scanner: Scanner,
    /// Content blocks wait here, since the next may be another form of the same output.
    content: Option<Output>,
    prompt: (String, bool),
    live_ids: HashSet<String>,
    shown_size: usize,
    tail: VecDeque<(Stream, String)>,
    tail_size: usize,
    cut_size: usize,
    /// While this is `Some`, the first 32 MiB of output and of errors are copied into it.
    pub captured: Option<[String; 2]>,
    /// While this is set, nothing is shown.
    pub is_quiet: bool,
}

impl<'a> Outlet<'a> {
    pub fn new(frontend: &'a mut dyn Frontend, cancel: Cancel) -> Self {
        Self {
            frontend,
            cancel,
            scanner: Scanner::default(),
            content: None,
            prompt: Default::default(),
            live_ids: HashSet::new(),
            shown_size: 0,
            tail: VecDeque::new(),
            tail_size: 0,
            cut_size: 0,
            captured: None,
            is_quiet: false,
        }
    }

    /// Draws `artifact`, in the place of an earlier one if they share an id.
    pub fn show(&mut self, artifact: Artifact, id: Option<u64>) -> Result<(), Failure> {
        let outputs = render(&artifact)?;
        self.emit(Event::Artifact(artifact));
        for (index, rendered) in outputs.into_iter().enumerate() {
            let output = bundle(rendered)?;
            let event = match id.map(|id| format!("{id:x}-{index}")) {
                Some(id) if !self.live_ids.insert(id.clone()) => Event::Update(output, id),
                id => Event::Display(output, id),
            };
            self.emit(event);
        }
        Ok(())
    }

    pub fn emit(&mut self, event: Event) {
        self.release_content();
        if !self.is_quiet || matches!(event, Event::Artifact(_)) {
            self.frontend.emit(event);
        }
    }

    /// The value of a cell, under the same cap as what it prints.
    fn result(&mut self, mut text: String) {
        if text.len() > HEAD_SIZE + TAIL_SIZE {
            let cut = text.floor_char_boundary(HEAD_SIZE)
                ..text.ceil_char_boundary(text.len() - TAIL_SIZE);
            text.replace_range(cut.clone(), &format!("\n{}", cut_notice(cut.len())));
        }
        self.emit(Event::Result(Output::text(text)));
    }

    fn content(&mut self, mime: String, content: String) {
        const PLAIN: &str = "text/plain";
        let is_another_form = |held: &Output| {
            held.data.len() == 1 && (mime == PLAIN) != held.data.contains_key(PLAIN)
        };
        if !self.content.as_ref().is_some_and(is_another_form) {
            self.release_content();
        }
        let json = mime
            .ends_with("json")
            .then(|| serde_json::from_str(&content).ok());
        let value = json.flatten().unwrap_or_else(|| content.into());
        self.content
            .get_or_insert_default()
            .data
            .insert(mime, value);
    }

    fn release_content(&mut self) {
        if let Some(mut output) = self.content.take() {
            let kind = output.data.keys().next().cloned().unwrap_or_default();
            output
                .data
                .entry("text/plain")
                .or_insert(format!("[{kind} output]").into());
            self.frontend.emit(Event::Display(output, None));
        }
    }

    fn text(&mut self, stream: Stream, mut text: &str) {
        if text.is_empty() {
            return;
        }
        if let Some(captured) = self
            .captured
            .as_mut()
            .map(|both| &mut both[stream as usize])
            && captured.len() < 32 << 20
        {
            captured.push_str(text);
        }
        if self.is_quiet {
            return;
        }
        if self.shown_size < HEAD_SIZE {
            let room = HEAD_SIZE - self.shown_size;
            let fits = &text[..text.floor_char_boundary(room)];
            if text.len() < room {
                self.shown_size += text.len();
                return self.emit(Event::Stream(stream, text.into()));
            }
            let (head, rest) = text.split_at(fits.rfind('\n').map_or(fits.len(), |end| end + 1));
            self.shown_size = HEAD_SIZE;
            self.emit(Event::Stream(stream, head.into()));
            let notice = format!(
                "\n[... past {} KiB of output, only the end is kept; it shows when the cell ends ...]\n",
                HEAD_SIZE >> 10
            );
            self.emit(Event::Stream(Stream::Stderr, notice));
            text = rest;
        }
        self.hold(stream, text);
    }

    fn hold(&mut self, stream: Stream, text: &str) {
        match self.tail.back_mut() {
            Some((last, held)) if *last == stream => held.push_str(text),
            _ => self.tail.push_back((stream, text.into())),
        }
        self.tail_size += text.len();
        while self.tail_size > TAIL_SIZE
            && let Some((_, first)) = self.tail.front_mut()
        {
            let length = first.ceil_char_boundary(self.tail_size - TAIL_SIZE);
            first.drain(..length);
            if first.is_empty() {
                self.tail.pop_front();
            }
            self.tail_size -= length;
            self.cut_size += length;
        }
    }
}

impl Terminal for Outlet<'_> {
    fn print(&mut self, stream: Stream, text: &str) {
        if stream == Stream::Stderr {
            self.pause();
            return self.text(stream, text);
        }
        for piece in self.scanner.push(text) {
            match piece {
                Piece::Text(text) => self.text(stream, &text),
                Piece::Content { mime, content } => self.content(mime, content),
                Piece::Prompt { prompt, password } => self.prompt = (prompt, password),
                Piece::Shown(json) if json == "null" => {
                    (self.shown_size, self.tail_size, self.cut_size) = (0, 0, 0);
                    self.tail.clear();
                    self.live_ids.clear();
                    self.emit(Event::Clear);
                }
                Piece::Shown(json) => {
                    let shown = serde_json::from_str::<Shown>(&json).map_err(std::io::Error::from);
                    let shown = shown.map_err(Failure::from);
                    if let Err(failure) =
                        shown.and_then(|shown| self.show(shown.artifact, shown.id))
                    {
                        self.note(&format!("A result cannot be shown: {failure}"));
                    }
                }
            }
        }
    }

    fn accepts_input(&self) -> bool {
        self.frontend.accepts_input()
    }

    fn read_line(&mut self) -> Option<String> {
        self.pause();
        let (prompt, password) = std::mem::take(&mut self.prompt);
        self.frontend.read_line(&prompt, password)
    }

    fn pause(&mut self) {
        let text = self.scanner.pause();
        self.text(Stream::Stdout, &text);
        self.release_content();
    }

    fn finish(&mut self) {
        let text = self.scanner.finish();
        self.text(Stream::Stdout, &text);
        self.release_content();
        if self.cut_size > 0 {
            if let Some((_, first)) = self.tail.front_mut()
                && let Some(end) = first.find('\n').filter(|end| end + 1 < first.len())
            {
                self.cut_size += first.drain(..=end).as_str().len();
            }
            let notice = cut_notice(self.cut_size);
            self.frontend.emit(Event::Stream(Stream::Stderr, notice));
        }
        for (stream, text) in std::mem::take(&mut self.tail) {
            self.frontend.emit(Event::Stream(stream, text));
        }
        (self.tail_size, self.cut_size) = (0, 0);
    }

    fn cancel(&self) -> &Cancel {
        &self.cancel
    }
}

impl Listener for Outlet<'_> {
    fn reply(&mut self, reply: Reply) {
        let output = match reply {
            Reply::Value(text) => return self.result(text),
            Reply::Text(text) => Output::text(text),
            Reply::Documentation(documentation) => documentation.into(),
            Reply::Variables(variables) => {
                let rows: Vec<Vec<String>> = variables.into_iter().map(Vec::from).collect();
                let lines: Vec<String> = rows.iter().map(|row| row.join(": ")).collect();
                let table = TextTable {
                    header: vec!["Variable".into(), "Type".into()],
                    rows,
                    ..TextTable::default()
                };
                Documentation {
                    text: lines.join("\n"),
                    html: table.render().html.unwrap_or_default(),
                }
                .into()
            }
        };
        self.emit(Event::Display(output, None));
    }
}

impl From<Documentation> for Output {
    fn from(Documentation { text, html }: Documentation) -> Self {
        let mut output = Self::text(text);
        output.data.insert("text/html".into(), html.into());
        output
    }
}

fn cut_notice(size: usize) -> String {
    format!("[... {size} bytes were cut; the end follows ...]\n")
}

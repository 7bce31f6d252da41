//! What the interpreter and its callers say to each other.

use dispatch_lab::display::Artifact;
use dispatch_lab::process::Cancel;

pub use crate::console::Stream;
pub use crate::rust::{Completeness, Completions};

/// One output in several forms, keyed by MIME type, as Jupyter stores it.
pub type Bundle = serde_json::Map<String, serde_json::Value>;

/// Runs cells. Cursors and ranges are byte offsets into `code`.
pub trait Interpreter {
    /// Runs one cell. All of its output has reached `frontend` when this returns.
    fn execute(&mut self, code: &str, frontend: &mut dyn Frontend) -> Result<(), Failure>;
    /// Gives the client's name for the cell that is run next, so that a second run can be told.
    fn name_next_cell(&mut self, id: &str);
    /// These two give up, with nothing found, once `is_overtaken` says that a cell is waiting.
    fn complete(
        &mut self,
        code: &str,
        cursor: usize,
        is_overtaken: &mut dyn FnMut() -> bool,
    ) -> Result<Completions, Failure>;
    fn inspect(
        &mut self,
        code: &str,
        cursor: usize,
        is_overtaken: &mut dyn FnMut() -> bool,
    ) -> Result<Option<Bundle>, Failure>;
    fn is_complete(&self, code: &str) -> Completeness;
    /// Stops the current request from another thread. The caller resets it before each request.
    fn cancel(&self) -> Cancel;
}

/// Where a cell's output goes and its input comes from.
pub trait Frontend {
    fn emit(&mut self, event: Event);

    /// If not, a cell that reads standard input gets end-of-file.
    fn accepts_input(&self) -> bool {
        false
    }

    /// One line without its newline; `None` at end-of-file or once the cell is cancelled.
    fn read_line(&mut self, _prompt: &str, _password: bool) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    /// Printed text. A cell's total is capped before it gets here; it is not yet batched.
    Stream(Stream, String),
    /// A new rich output, which an `Update` with the same id replaces.
    Display(Output, Option<String>),
    Update(Output, String),
    /// The value of the cell's final expression.
    Result(Output),
    /// Removes what the cell has shown so far.
    Clear,
    /// The data behind the outputs that follow, for callers that record results.
    Artifact(Artifact),
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub data: Bundle,
    pub metadata: Bundle,
}

/// Why a cell failed, in the user's terms.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// The kind of failure, such as `CompileError`, `Panic` or `Interrupted`.
    pub name: &'static str,
    /// Plain text, often of many lines, whose first line stands alone.
    pub message: String,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        let mut output = Self::default();
        output.data.insert("text/plain".into(), text.into().into());
        output
    }
}

impl Failure {
    pub fn new(name: &'static str, message: impl Into<String>) -> Self {
        Self {
            name,
            message: message.into(),
        }
    }

    /// A mistake in how a magic or command was typed.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new("UsageError", message)
    }

    /// The `ename`, `evalue` and `traceback` of a Jupyter error.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({
            "ename": self.name,
            "evalue": self.message.lines().next().unwrap_or_default(),
            "traceback": self.message.lines().collect::<Vec<_>>(),
        })
    }
}

impl From<dispatch_lab::Error> for Failure {
    fn from(error: dispatch_lab::Error) -> Self {
        let name = match error {
            dispatch_lab::Error::Compile(_) => "CompileError",
            dispatch_lab::Error::Link(_) => "LinkError",
            dispatch_lab::Error::Interrupted => "Interrupted",
            _ => "Error",
        };
        Self::new(name, error.to_string())
    }
}

impl From<crate::rust::Error> for Failure {
    fn from(error: crate::rust::Error) -> Self {
        use crate::rust::ErrorKind::*;
        let name = match error.kind {
            Usage => "UsageError",
            Compile => "CompileError",
            Link => "LinkError",
            Panic => "Panic",
            Crash => "Crash",
            Exit => "Exit",
            Interrupted => "Interrupted",
            Stopped | Other => "Error",
        };
        Self::new(name, error.message)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        dispatch_lab::Error::from(error).into()
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

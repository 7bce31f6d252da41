//! Why a plain cell failed.

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub kind: ErrorKind,
    /// Plain text, often of many lines, whose first line stands alone.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// A mistake in how a command or the cell was typed.
    Usage,
    Compile,
    Link,
    Panic,
    /// By `?`.
    Stopped,
    Crash,
    Exit,
    Interrupted,
    Other,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Other, message)
    }
}

impl From<dispatch_lab::Error> for Error {
    fn from(error: dispatch_lab::Error) -> Self {
        let kind = match error {
            dispatch_lab::Error::Compile(_) => ErrorKind::Compile,
            dispatch_lab::Error::Link(_) => ErrorKind::Link,
            dispatch_lab::Error::Interrupted => ErrorKind::Interrupted,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        dispatch_lab::Error::from(error).into()
    }
}

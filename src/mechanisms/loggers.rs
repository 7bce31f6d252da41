//! One logger, with four ways to reach its `write`.
//!
//! | Type | Finds `write` | Nearest C++ |
//! |---|---|---|
//! | `Logger<Box<dyn Writer>>` | in a table, at run time | the virtual hierarchy |
//! | `Logger<FileWriter>` | at compile time | the template over a writer |
//! | `FileWriter`, through [`Log`] | at compile time | CRTP |
//! | `Logger<EitherWriter>` | by a tag, at run time | `std::variant` |
//!
//! ```
//! use dispatch_lab::mechanisms::loggers::{Logger, LoopbackServer, NetworkWriter, Writer};
//!
//! let server = LoopbackServer::start()?;
//! let writer: Box<dyn Writer> = Box::new(NetworkWriter::connect(server.address())?);
//! Logger::new(writer).warn("the disk is nearly full")?;
//! assert_eq!(server.finish()?, "WARN: the disk is nearly full\n");
//! # Ok::<(), std::io::Error>(())
//! ```

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::path::Path;
use std::thread::{self, JoinHandle};

/// Somewhere that messages go.
pub trait Writer {
    /// Records one message of one kind, such as `WARN`.
    fn write(&mut self, kind: &str, message: &str) -> io::Result<()>;
}

impl<W: Writer + ?Sized> Writer for Box<W> {
    fn write(&mut self, kind: &str, message: &str) -> io::Result<()> {
        (**self).write(kind, message)
    }
}

/// The logger's methods, added to every writer. They are compiled once for each writer, as those
/// of a CRTP base are, and need no cast because `Self` is already the writer's type.
pub trait Log: Writer {
    /// Records a warning.
    fn warn(&mut self, message: &str) -> io::Result<()> {
        self.write("WARN", message)
    }

    /// Records an error.
    fn error(&mut self, message: &str) -> io::Result<()> {
        self.write("ERROR", message)
    }

    /// Records news.
    fn info(&mut self, message: &str) -> io::Result<()> {
        self.write("INFO", message)
    }
}

impl<W: Writer + ?Sized> Log for W {}

/// A logger that owns its writer, and so keeps `write` from its users.
#[derive(Debug)]
pub struct Logger<W> {
    writer: W,
}

impl<W: Writer> Logger<W> {
    /// A logger that writes through `writer`.
    pub fn new(writer: W) -> Self {
        Self { writer }
    }

    /// Records a warning.
    pub fn warn(&mut self, message: &str) -> io::Result<()> {
        self.writer.warn(message)
    }

    /// Records an error.
    pub fn error(&mut self, message: &str) -> io::Result<()> {
        self.writer.error(message)
    }

    /// Records news.
    pub fn info(&mut self, message: &str) -> io::Result<()> {
        self.writer.info(message)
    }

    /// Gives the writer back.
    pub fn into_writer(self) -> W {
        self.writer
    }
}

/// Writes each message to a stream at once, as the line `KIND: message`.
#[derive(Debug)]
pub struct StreamWriter<S>(pub S);

/// Writes to a file.
pub type FileWriter = StreamWriter<File>;
/// Writes to a TCP connection.
pub type NetworkWriter = StreamWriter<TcpStream>;

impl FileWriter {
    /// Opens the file at `path`, creating it if need be. What it holds already is kept.
    pub fn append_to(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(path)?;
        Ok(Self(file))
    }
}

impl NetworkWriter {
    /// Connects to a logging server.
    pub fn connect(address: impl ToSocketAddrs) -> io::Result<Self> {
        TcpStream::connect(address).map(Self)
    }
}

impl<S: io::Write> Writer for StreamWriter<S> {
    fn write(&mut self, kind: &str, message: &str) -> io::Result<()> {
        // One write a line, so that loggers that share a file do not mix their lines.
        self.0.write_all(format!("{kind}: {message}\n").as_bytes())
    }
}

/// A closed set of writers: no table, but no third kind without an edit here.
#[derive(Debug)]
pub enum EitherWriter {
    /// To a file.
    File(FileWriter),
    /// To a server.
    Network(NetworkWriter),
}

impl Writer for EitherWriter {
    fn write(&mut self, kind: &str, message: &str) -> io::Result<()> {
        match self {
            Self::File(writer) => writer.write(kind, message),
            Self::Network(writer) => writer.write(kind, message),
        }
    }
}

/// A logging server for one client, on a free port that only this machine can reach.
#[derive(Debug)]
pub struct LoopbackServer {
    address: SocketAddr,
    reader: Option<JoinHandle<io::Result<String>>>,
}

impl LoopbackServer {
    /// Starts to listen.
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let reader = thread::spawn(move || io::read_to_string(listener.accept()?.0));
        Ok(Self {
            address,
            reader: Some(reader),
        })
    }

    /// Where to connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// All that the client sent; empty if none came. Drop the client first: this waits for that.
    pub fn finish(mut self) -> io::Result<String> {
        self.stop().map_or(Ok(String::new()), |reader| {
            reader.join().expect("reading a socket does not panic")
        })
    }

    fn stop(&mut self) -> Option<JoinHandle<io::Result<String>>> {
        let reader = self.reader.take()?;
        if !reader.is_finished() {
            // An empty connection releases a reader that still waits for its first client.
            drop(TcpStream::connect(self.address));
        }
        Some(reader)
    }
}

impl Drop for LoopbackServer {
    fn drop(&mut self) {
        self.stop();
    }
}

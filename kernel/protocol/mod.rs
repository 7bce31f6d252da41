//! The Jupyter messaging protocol over zmq. It serves any [`Interpreter`] and knows no language.
//!
//! The interpreter runs on the main thread, in [`shell`]. A second thread, in [`control`], stays
//! free to interrupt it or shut it down, and a third, in [`iopub`], sends what it prints.
//!
//! [`Interpreter`]: crate::interpreter::Interpreter

mod channel;
mod connection;
mod control;
mod frontend;
mod history;
mod iopub;
mod message;
mod outbox;
mod shell;

use crate::interpreter::{Options, Session};
use anyhow::Result;
use channel::Channel;
use connection::Connection;
use control::{Activity, Control};
use iopub::Publisher;
use message::{Codec, PROTOCOL_VERSION, Parent};
use outbox::Item;
use serde_json::{Value, json};
use shell::{Shell, Start};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, LazyLock};

#[derive(clap::Args)]
pub struct Arguments {
    /// The connection file that Jupyter wrote
    #[arg(short = 'f', long, value_name = "CONNECTION_FILE")]
    connection_file: PathBuf,
    /// `jupyter run` and `jupyter console` pass their own arguments on.
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    _ignored: Vec<String>,
}

/// What the three threads share.
struct Kernel {
    publisher: Publisher,
    activity: Activity,
    language_info: LazyLock<Value>,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let connection = Connection::read(&self.connection_file)?;
        serve(
            &connection,
            crate::interpreter::language::language_info,
            &|| {
                let options = Options {
                    interactive: true,
                    ..Options::default()
                };
                Ok(Box::new(Session::new(options)?))
            },
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Kernel {
    /// The content of a `kernel_info_reply`.
    fn info(&self) -> Value {
        let (name, version) = (env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        json!({
            "status": "ok",
            "protocol_version": PROTOCOL_VERSION,
            "implementation": name,
            "implementation_version": version,
            "language_info": *self.language_info,
            "banner": format!("{name} {version}. Type %help to begin."),
            "help_links": [],
            "debugger": false,
            "supported_features": [],
        })
    }
}

/// Serves until a client, a signal or the parent's death ends the kernel.
fn serve(connection: &Connection, language_info: fn() -> Value, start: Start) -> Result<()> {
    let sockets = connection.bind()?;
    let codec = Arc::new(Codec::new(&connection.key));
    let channel = |socket| Channel {
        socket,
        codec: codec.clone(),
    };
    let (to_control, to_shell) = UnixStream::pair()?;
    let control = Control::new(channel(sockets.control), sockets.heartbeat, to_shell)?;
    let kernel = Arc::new(Kernel {
        publisher: Publisher::new()?,
        activity: Activity::default(),
        language_info: LazyLock::new(language_info),
    });
    let publisher = &kernel.publisher;
    publisher.publish(&Parent::default(), Item::status("starting"));

    let iopub_thread = std::thread::spawn({
        let (kernel, codec) = (kernel.clone(), codec.clone());
        move || kernel.publisher.serve(sockets.iopub, &codec)
    });
    let control_thread = std::thread::spawn({
        let kernel = kernel.clone();
        move || control.serve(&kernel)
    });
    let (shell, stdin) = (channel(sockets.shell), channel(sockets.stdin));
    let served = Shell::new(&kernel, shell, stdin, start).serve(&to_control);

    to_control.shutdown(Shutdown::Write)?;
    let controlled = control_thread.join();
    publisher.close();
    for result in [controlled, iopub_thread.join()] {
        result.unwrap_or_else(|panic| resume_unwind(panic))?;
    }
    Ok(served?)
}

//! All that must be answered while a cell runs: control messages, heartbeats, signals, and the
//! death of the process that started the kernel.

use super::Kernel;
use super::channel::{self, Channel};
use super::message::Request;
use anyhow::Result;
use dispatch_lab::process::Cancel;
use nix::errno::Errno;
use nix::unistd::{Pid, getppid};
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const PARENT_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long the interpreter has to stop and clean up. Jupyter kills a kernel after five seconds.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(4);

pub struct Control {
    channel: Channel,
    heartbeat: zmq::Socket,
    /// Whichever of the shell and this thread ends first shuts its side, which wakes the other.
    shell: UnixStream,
    interrupts: UnixStream,
    terminations: UnixStream,
    launcher: Launcher,
}

/// What the shell is doing, so that it can be stopped.
#[derive(Default)]
pub struct Activity(Mutex<ActivityState>);

#[derive(Default)]
struct ActivityState {
    request: Option<Cancel>,
    stopping: bool,
}

/// The kernel's parent, and Jupyter itself where a wrapper script stands between the two.
struct Launcher {
    parent: Pid,
    jupyter: Option<Pid>,
}

impl Control {
    pub fn new(channel: Channel, heartbeat: zmq::Socket, shell: UnixStream) -> io::Result<Self> {
        Ok(Self {
            channel,
            heartbeat,
            shell,
            interrupts: signal_pipe(&[SIGINT])?,
            terminations: signal_pipe(&[SIGTERM, SIGHUP])?,
            launcher: Launcher::find(),
        })
    }

    /// Returns once the shell has ended, whoever asked for that.
    pub fn serve(self, kernel: &Kernel) -> Result<()> {
        let shutdown_request = self.serve_until_shutdown(kernel);
        kernel.activity.stop();
        kernel.publisher.hurry();
        self.shell.shutdown(Shutdown::Write)?;
        self.shell.set_read_timeout(Some(SHUTDOWN_LIMIT))?;
        let shell_ended = (&self.shell).read_to_end(&mut Vec::new()).is_ok();

        // The reply comes last, because it promises that the kernel has cleaned up.
        if let Some(request) = shutdown_request? {
            let reply = || self.channel.reply(&request, &shutdown_reply(&request));
            kernel.publisher.while_busy(&request, reply)?;
        }
        if !shell_ended {
            channel::log(format_args!("the running request did not stop in time"));
            kernel.publisher.close();
            std::process::exit(1);
        }
        Ok(())
    }

    fn serve_until_shutdown(&self, kernel: &Kernel) -> Result<Option<Request>> {
        loop {
            let mut items = [
                self.channel.readable(),
                self.heartbeat.as_poll_item(zmq::POLLIN),
                channel::readable(&self.interrupts),
                channel::readable(&self.terminations),
                channel::readable(&self.shell),
            ];
            channel::wait(&mut items, Some(PARENT_CHECK_INTERVAL))?;
            let [_, _, interrupted, terminated, shell_ended] = items.map(|item| item.is_readable());
            if terminated || shell_ended || self.launcher.has_died() {
                return Ok(None);
            }
            if interrupted {
                (&self.interrupts).read_exact(&mut [0])?;
                kernel.activity.interrupt();
            }
            if let Some(ping) = channel::receive(&self.heartbeat)? {
                channel::send(&self.heartbeat, &ping)?;
            }
            match self.channel.receive()? {
                Some(request) if request.kind == "shutdown_request" => return Ok(Some(request)),
                Some(request) => {
                    let answer = || self.answer(&request, kernel);
                    kernel.publisher.while_busy(&request, answer)?;
                }
                None => {}
            }
        }
    }

    fn answer(&self, request: &Request, kernel: &Kernel) -> zmq::Result<()> {
        let reply = match request.kind.as_str() {
            "kernel_info_request" => kernel.info(),
            "interrupt_request" => {
                kernel.activity.interrupt();
                json!({ "status": "ok" })
            }
            other => {
                channel::log(format_args!("ignored a control message of type {other:?}"));
                return Ok(());
            }
        };
        self.channel.reply(request, &reply)
    }
}

pub fn shutdown_reply(request: &Request) -> Value {
    json!({ "status": "ok", "restart": request.content["restart"] == true })
}

impl Activity {
    /// Does `work`, during which, and at no other time, an interrupt sets `cancel`.
    pub fn interruptible<T>(&self, cancel: Option<Cancel>, work: impl FnOnce() -> T) -> T {
        self.state().request = cancel;
        if self.is_stopping() {
            self.interrupt();
        }
        let result = work();
        if let Some(cancel) = self.state().request.take() {
            cancel.reset();
        }
        result
    }

    pub fn is_stopping(&self) -> bool {
        self.state().stopping
    }

    pub fn stop(&self) {
        self.state().stopping = true;
        self.interrupt();
    }

    fn interrupt(&self) {
        if let Some(cancel) = &self.state().request {
            cancel.cancel();
        }
    }

    fn state(&self) -> MutexGuard<'_, ActivityState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Launcher {
    fn find() -> Self {
        let parent = getppid();
        let named = std::env::var("JPY_PARENT_PID").ok();
        let jupyter = named.and_then(|id| id.parse().ok()).map(Pid::from_raw);
        // A Jupyter that cannot be seen is outside this container, unless init has adopted us.
        let jupyter = jupyter.filter(|&id| exists(id) || parent.as_raw() == 1);
        Self { parent, jupyter }
    }

    fn has_died(&self) -> bool {
        getppid() != self.parent || self.jupyter.is_some_and(|id| !exists(id))
    }
}

fn exists(process: Pid) -> bool {
    nix::sys::signal::kill(process, None) != Err(Errno::ESRCH)
}

/// A stream that gets one byte for each of `signals` that arrives.
fn signal_pipe(signals: &[i32]) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for &signal in signals {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

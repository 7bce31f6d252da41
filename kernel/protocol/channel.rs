//! Sockets that carry whole messages, and that a signal cannot interrupt half-way through one.

use super::message::{Codec, Frames, Request};
use serde_json::Value;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

/// A socket on which clients make requests: shell, control or stdin.
pub struct Channel {
    pub socket: zmq::Socket,
    pub codec: Arc<Codec>,
}

impl Channel {
    /// The next good message that has already arrived. Bad ones are logged and dropped.
    pub fn receive(&self) -> zmq::Result<Option<Request>> {
        while let Some(frames) = receive(&self.socket)? {
            match self.codec.decode(&frames) {
                Ok(request) => return Ok(Some(request)),
                Err(reason) => log(format_args!("dropped a message: {reason}")),
            }
        }
        Ok(None)
    }

    /// Like [`receive`](Self::receive), after waiting up to `timeout` for something to arrive.
    pub fn receive_within(&self, timeout: Duration) -> zmq::Result<Option<Request>> {
        wait(&mut [self.readable()], Some(timeout))?;
        self.receive()
    }

    /// Sends a message to the client that sent `request`.
    pub fn send(&self, request: &Request, kind: &str, content: &Value) -> zmq::Result<()> {
        let route = request.identities.clone();
        let frames = self.codec.encode(route, &request.header, kind, content);
        send(&self.socket, &frames)
    }

    pub fn reply(&self, request: &Request, content: &Value) -> zmq::Result<()> {
        let kind = request.kind.replace("_request", "_reply");
        self.send(request, &kind, content)
    }

    pub fn readable(&self) -> zmq::PollItem<'_> {
        self.socket.as_poll_item(zmq::POLLIN)
    }
}

pub fn send(socket: &zmq::Socket, frames: &[Vec<u8>]) -> zmq::Result<()> {
    for (index, frame) in frames.iter().enumerate() {
        let is_last = index + 1 == frames.len();
        let flags = if is_last { 0 } else { zmq::SNDMORE };
        despite_signals(|| socket.send(frame, flags))?;
    }
    Ok(())
}

/// The frames of the next message, if one has already arrived.
pub fn receive(socket: &zmq::Socket) -> zmq::Result<Option<Frames>> {
    let mut frames = Frames::new();
    while frames.is_empty() || socket.get_rcvmore()? {
        match despite_signals(|| socket.recv_bytes(zmq::DONTWAIT)) {
            Err(zmq::Error::EAGAIN) => return Ok(None),
            frame => frames.push(frame?),
        }
    }
    Ok(Some(frames))
}

/// Waits until one of `items` is ready, or `timeout` has passed.
pub fn wait(items: &mut [zmq::PollItem], timeout: Option<Duration>) -> zmq::Result<()> {
    let milliseconds = timeout.map_or(-1, |time| time.as_micros().div_ceil(1000) as i64);
    despite_signals(|| zmq::poll(items, milliseconds)).map(drop)
}

pub fn readable(file: &impl AsRawFd) -> zmq::PollItem<'_> {
    zmq::PollItem::from_fd(file.as_raw_fd(), zmq::POLLIN)
}

/// Writes to Jupyter's log. Unlike `eprintln!`, it does not panic once Jupyter has gone.
pub fn log(message: std::fmt::Arguments) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "dispatch-lab: {message}");
}

fn despite_signals<T>(mut call: impl FnMut() -> zmq::Result<T>) -> zmq::Result<T> {
    loop {
        match call() {
            Err(zmq::Error::EINTR) => {}
            result => return result,
        }
    }
}

//! The IOPub channel: one thread owns the socket, welcomes subscribers and empties the outbox.

use super::channel;
use super::message::{Codec, Parent, Request};
use super::outbox::{Item, Outbox};
use anyhow::Result;
use serde_json::json;
use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// Broadcasts to every client, from any thread, in the order of the calls.
pub struct Publisher {
    state: Mutex<State>,
    sent: Condvar,
    /// Wakes the thread, which waits in zmq's poll and so cannot wait on a condition.
    bell: UnixDatagram,
    ringing: UnixDatagram,
}

struct State {
    outbox: Outbox,
    closed: bool,
}

impl Publisher {
    pub fn new() -> io::Result<Self> {
        let (bell, ringing) = UnixDatagram::pair()?;
        bell.set_nonblocking(true)?;
        ringing.set_nonblocking(true)?;
        let state = State {
            outbox: Outbox::new(Instant::now()),
            closed: false,
        };
        Ok(Self {
            state: Mutex::new(state),
            sent: Condvar::new(),
            bell,
            ringing,
        })
    }

    pub fn publish(&self, parent: &Parent, item: Item) {
        self.change(|state| state.outbox.push(parent, item, Instant::now()));
    }

    /// Does `work` between the busy and idle messages of `request`.
    pub fn while_busy<T>(&self, request: &Request, work: impl FnOnce() -> T) -> T {
        self.publish(&request.header, Item::status("busy"));
        let result = work();
        self.publish(&request.header, Item::Idle);
        result
    }

    /// Waits while there is a backlog, which keeps memory bounded under a flood of displays.
    pub fn wait_for_room(&self) {
        self.wait_while(Outbox::is_full);
    }

    /// Waits until all that has been published is on its way.
    pub fn flush(&self) {
        self.change(|state| state.outbox.release(Instant::now()));
        self.wait_while(|outbox| !outbox.is_empty());
    }

    /// Gives up the rate limits, so that a backlog does not delay a shutdown.
    pub fn hurry(&self) {
        self.change(|state| state.outbox.stop_pacing());
    }

    /// Sends what is left, and makes [`serve`](Self::serve) return.
    pub fn close(&self) {
        self.hurry();
        self.flush();
        self.state().closed = true;
        self.ring();
    }

    pub fn serve(&self, socket: zmq::Socket, codec: &Codec) -> Result<()> {
        let result = self.send_until_closed(&socket, codec);
        self.state().closed = true;
        self.sent.notify_all();
        Ok(result?)
    }

    fn send_until_closed(&self, socket: &zmq::Socket, codec: &Codec) -> zmq::Result<()> {
        loop {
            while self.ringing.recv(&mut [0]).is_ok() {}
            welcome_subscribers(socket, codec)?;
            let mut state = self.state();
            if let Some((parent, item)) = state.outbox.pop(Instant::now()) {
                let is_text = matches!(item, Item::Text(..));
                let (kind, content) = item.into_message();
                let frames = codec.encode(vec![kind.into()], &parent, kind, &content);
                channel::send(socket, &frames)?;
                if is_text {
                    state.outbox.spend(frames.iter().map(Vec::len).sum());
                }
                self.sent.notify_all();
            } else if state.closed {
                return Ok(());
            } else {
                let timeout = state.outbox.next_due().map(|due| due - Instant::now());
                drop(state);
                let subscription = socket.as_poll_item(zmq::POLLIN);
                let bell = channel::readable(&self.ringing);
                channel::wait(&mut [subscription, bell], timeout)?;
            }
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        let due = state.outbox.next_due();
        change(&mut state);
        if state.outbox.next_due() != due {
            self.ring();
        }
    }

    fn ring(&self) {
        // This fails only when the bell is full of earlier rings.
        let _ = self.bell.send(&[0]);
    }

    fn wait_while(&self, condition: impl Fn(&Outbox) -> bool) {
        let waiting = |state: &mut State| !state.closed && condition(&state.outbox);
        drop(self.sent.wait_while(self.state(), waiting));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn welcome_subscribers(socket: &zmq::Socket, codec: &Codec) -> zmq::Result<()> {
    const SUBSCRIBE: u8 = 1;
    while let Some(event) = channel::receive(socket)? {
        if let [SUBSCRIBE, topic @ ..] = event[0].as_slice()
            && let Ok(topic) = str::from_utf8(topic)
        {
            let (route, content) = (vec![topic.into()], json!({ "subscription": topic }));
            let frames = codec.encode(route, &Parent::default(), "iopub_welcome", &content);
            channel::send(socket, &frames)?;
        }
    }
    Ok(())
}

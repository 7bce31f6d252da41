//! The shell channel: requests for the interpreter, one at a time.

use super::Kernel;
use super::channel::{self, Channel};
use super::control::shutdown_reply;
use super::frontend::{Client, bundle};
use super::history::History;
use super::message::Request;
use super::outbox::Item;
use crate::interpreter::{Completeness, Failure, Interpreter, Output};
use dispatch_lab::process::Cancel;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, VecDeque};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// Cells that a client sends together, as for "Run All", arrive no further apart than this.
const BATCH_GAP: Duration = Duration::from_millis(40);

/// Makes the interpreter.
pub type Start<'a> = &'a dyn Fn() -> Result<Box<dyn Interpreter>, Failure>;

pub struct Shell<'a> {
    kernel: &'a Kernel,
    channel: Channel,
    stdin: Channel,
    start: Start<'a>,
    /// If it could not start, each request says why, and it is tried again.
    interpreter: Result<Box<dyn Interpreter>, Failure>,
    history: History,
    /// Requests that have been taken from the socket, and not yet answered.
    waiting: VecDeque<Request>,
    /// How many of those were there when a cell failed. The cells among them are not run.
    behind_failure: usize,
}

#[derive(Deserialize)]
struct Execution {
    code: String,
    #[serde(default)]
    silent: bool,
    store_history: Option<bool>,
    user_expressions: Option<BTreeMap<String, String>>,
    allow_stdin: Option<bool>,
    stop_on_error: Option<bool>,
}

#[derive(Deserialize)]
struct Question {
    code: String,
    /// In code points.
    cursor_pos: Option<usize>,
}

impl<'a> Shell<'a> {
    pub fn new(kernel: &'a Kernel, channel: Channel, stdin: Channel, start: Start<'a>) -> Self {
        Self {
            kernel,
            channel,
            stdin,
            start,
            interpreter: without_panic(start),
            history: History::default(),
            waiting: VecDeque::new(),
            behind_failure: 0,
        }
    }

    /// Answers requests until the kernel stops, and then drops the interpreter.
    pub fn serve(mut self, control: &UnixStream) -> zmq::Result<()> {
        while !self.kernel.activity.is_stopping() {
            if let Some(request) = self.waiting.pop_front() {
                let is_behind_failure = self.behind_failure > 0;
                self.behind_failure -= usize::from(is_behind_failure);
                self.handle(&request, is_behind_failure)?;
            } else if let Some(request) = self.channel.receive()? {
                self.handle(&request, false)?;
            } else {
                let mut items = [self.channel.readable(), channel::readable(control)];
                channel::wait(&mut items, None)?;
                if items[1].is_readable() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn handle(&mut self, request: &Request, is_behind_failure: bool) -> zmq::Result<()> {
        if self.interpreter.is_err() {
            self.interpreter = without_panic(self.start);
        }
        let Kernel {
            activity,
            publisher,
            ..
        } = self.kernel;
        // A client that has seen "busy" can count on its interrupt.
        activity.interruptible(self.cancel(), || {
            publisher.while_busy(request, || {
                let Some(reply) = self.answer(request, is_behind_failure) else {
                    return Ok(());
                };
                publisher.flush();
                let reply = reply.unwrap_or_else(|failure| error(&failure));
                self.channel.reply(request, &reply)
            })
        })
    }

    /// The content of the reply, if `request` is of a kind that has one.
    fn answer(&mut self, request: &Request, aborted: bool) -> Option<Result<Value, Failure>> {
        Some(match request.kind.as_str() {
            "execute_request" if aborted => Ok(json!({ "status": "aborted" })),
            "execute_request" => parse(request).map(|cell| self.execute(request, cell)),
            "complete_request" => parse(request).and_then(|question| self.complete(question)),
            "inspect_request" => parse(request).and_then(|question| self.inspect(question)),
            "is_complete_request" => parse(request).map(|question| self.is_complete(question)),
            "history_request" => parse(request).and_then(|query| self.history.answer(query)),
            "kernel_info_request" => Ok(self.kernel.info()),
            "comm_info_request" => Ok(json!({ "status": "ok", "comms": {} })),
            "shutdown_request" => {
                self.kernel.activity.stop();
                Ok(shutdown_reply(request))
            }
            // The kernel has no comm targets, and the protocol asks for a close in that case.
            "comm_open" => {
                let content = json!({ "comm_id": request.content["comm_id"], "data": {} });
                let close = Item::Message("comm_close", content);
                self.kernel.publisher.publish(&request.header, close);
                return None;
            }
            "comm_msg" | "comm_close" => return None,
            other => {
                channel::log(format_args!("ignored a shell message of type {other:?}"));
                return None;
            }
        })
    }

    fn execute(&mut self, request: &Request, cell: Execution) -> Value {
        let arrival = Instant::now();
        let is_stored = !cell.silent && cell.store_history.unwrap_or(true);
        let execution_count = self.history.count() + usize::from(is_stored);
        let mut client = Client {
            request,
            publisher: &self.kernel.publisher,
            stdin: cell.allow_stdin.unwrap_or(true).then_some(&self.stdin),
            silent: cell.silent,
            execution_count,
            cancel: self.cancel().unwrap_or_default(),
            result: None,
        };
        let input = json!({ "code": cell.code, "execution_count": execution_count });
        client.publish(Item::Message("execute_input", input));

        if let (Ok(interpreter), Some(id)) =
            (&mut self.interpreter, request.metadata["cellId"].as_str())
        {
            interpreter.name_next_cell(id);
        }
        let outcome = run(&mut self.interpreter, &cell.code, &mut client);
        if is_stored {
            let result = outcome.as_ref().ok().and_then(Option::as_ref);
            let text = result.and_then(|output| output.data.get("text/plain")?.as_str());
            self.history.record(cell.code, text.map(str::to_owned));
        }
        let mut reply = match outcome {
            Ok(_) => {
                (client.silent, client.stdin) = (true, None);
                let expressions = cell.user_expressions.into_iter().flatten();
                let values = expressions.map(|(name, code)| {
                    let value = match run(&mut self.interpreter, &code, &mut client) {
                        Ok(output) => with_status("ok", bundle(output.unwrap_or_default())),
                        Err(failure) => error(&failure),
                    };
                    (name, value)
                });
                json!({ "status": "ok", "user_expressions": Map::from_iter(values), "payload": [] })
            }
            Err(failure) => {
                // Before the error is told, so that a cell sent in answer to it does run.
                if !cell.silent && cell.stop_on_error.unwrap_or(true) {
                    self.waiting.extend(rest_of_batch(&self.channel, arrival));
                    self.behind_failure = self.waiting.len();
                }
                client.publish(Item::Message("error", failure.to_json()));
                error(&failure)
            }
        };
        reply["execution_count"] = execution_count.into();
        reply
    }

    fn complete(&mut self, question: Question) -> Result<Value, Failure> {
        let (code, cursor) = (&question.code, question.cursor());
        let is_overtaken = &mut || has_cell(&self.channel, &mut self.waiting);
        let found = call(&mut self.interpreter, |it| {
            it.complete(code, cursor, is_overtaken)
        })?;
        let range = match found.matches.is_empty() {
            true => [cursor, cursor],
            false => [found.replaces.start, found.replaces.end],
        };
        let [start, end] = range.map(|end| code[..code.floor_char_boundary(end)].chars().count());
        let matches = found.matches.iter().map(|(text, _)| text.as_str());
        let typed = (found.matches.iter())
            .map(|(text, kind)| json!({ "start": start, "end": end, "text": text, "type": kind }));
        Ok(json!({
            "status": "ok",
            "matches": matches.collect::<Value>(),
            "cursor_start": start,
            "cursor_end": end,
            "metadata": { "_jupyter_types_experimental": typed.collect::<Value>() },
        }))
    }

    fn inspect(&mut self, question: Question) -> Result<Value, Failure> {
        let (code, cursor) = (&question.code, question.cursor());
        let is_overtaken = &mut || has_cell(&self.channel, &mut self.waiting);
        let data = call(&mut self.interpreter, |it| {
            it.inspect(code, cursor, is_overtaken)
        })?;
        Ok(json!({
            "status": "ok",
            "found": data.is_some(),
            "data": data.unwrap_or_default(),
            "metadata": {},
        }))
    }

    fn is_complete(&mut self, Question { code, .. }: Question) -> Value {
        match call(&mut self.interpreter, |it| Ok(it.is_complete(&code))) {
            Ok(Completeness::Complete) => json!({ "status": "complete" }),
            Ok(Completeness::Incomplete { indent }) => {
                json!({ "status": "incomplete", "indent": indent })
            }
            Ok(Completeness::Invalid) => json!({ "status": "invalid" }),
            Err(_) => json!({ "status": "unknown" }),
        }
    }

    fn cancel(&self) -> Option<Cancel> {
        Some(self.interpreter.as_ref().ok()?.cancel())
    }
}

impl Question {
    /// The cursor as a byte offset.
    fn cursor(&self) -> usize {
        let character = self
            .cursor_pos
            .and_then(|n| self.code.char_indices().nth(n));
        character.map_or(self.code.len(), |(offset, _)| offset)
    }
}

/// Whether a cell is among the requests that have arrived, which are added to `waiting`.
fn has_cell(channel: &Channel, waiting: &mut VecDeque<Request>) -> bool {
    waiting.extend(std::iter::from_fn(|| channel.receive().ok()?));
    waiting
        .iter()
        .any(|request| request.kind == "execute_request")
}

/// The requests that are waiting. A cell can fail before the rest of its batch has arrived.
fn rest_of_batch(channel: &Channel, mut last_cell: Instant) -> VecDeque<Request> {
    let mut batch = VecDeque::new();
    while let Ok(Some(request)) = channel.receive_within(last_cell + BATCH_GAP - Instant::now()) {
        if request.kind == "execute_request" {
            last_cell = Instant::now();
        }
        batch.push_back(request);
    }
    batch
}

/// Runs `code`, and gives the value of its final expression.
fn run(
    interpreter: &mut Result<Box<dyn Interpreter>, Failure>,
    code: &str,
    client: &mut Client,
) -> Result<Option<Output>, Failure> {
    let outcome = call(interpreter, |it| it.execute(code, client));
    let result = client.result.take();
    outcome.map(|()| result)
}

fn call<T>(
    interpreter: &mut Result<Box<dyn Interpreter>, Failure>,
    method: impl FnOnce(&mut dyn Interpreter) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let interpreter = interpreter.as_mut().map_err(|failure| failure.clone())?;
    without_panic(|| method(interpreter.as_mut()))
}

fn without_panic<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Err(Failure::new(
            "InternalError",
            format!(
                "The kernel failed on this request: {}\n\
                 This is a bug in dispatch-lab. If later cells misbehave, restart the kernel.",
                text.unwrap_or("it panicked")
            ),
        ))
    })
}

fn parse<'a, T: Deserialize<'a>>(request: &'a Request) -> Result<T, Failure> {
    T::deserialize(&request.content).map_err(|error| {
        let message = format!("The client sent a malformed {}: {error}.", request.kind);
        Failure::new("ProtocolError", message)
    })
}

fn error(failure: &Failure) -> Value {
    with_status("error", failure.to_json())
}

fn with_status(status: &str, mut content: Value) -> Value {
    content["status"] = status.into();
    content
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_failure_with_its_message() {
        let failure = without_panic::<()>(|| panic!("slot {} is empty", 1 + 2)).unwrap_err();
        assert_eq!(error(&failure)["status"], "error");
        assert!(failure.message.contains("slot 3 is empty"));
    }
}

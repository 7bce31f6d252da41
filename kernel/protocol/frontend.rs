//! A running cell's view of Jupyter: events become IOPub messages, and reads become prompts.

use super::channel::Channel;
use super::iopub::Publisher;
use super::message::Request;
use super::outbox::Item;
use crate::interpreter::{Event, Frontend, Output};
use dispatch_lab::process::{Cancel, POLL_INTERVAL};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// What consoles send for Ctrl-D.
const END_OF_FILE: &str = "\x04";
/// How long a prompt waits for its client to connect to the stdin channel.
const CONNECT_LIMIT: Duration = Duration::from_secs(1);

pub struct Client<'a> {
    pub request: &'a Request,
    pub publisher: &'a Publisher,
    /// `None` if the client allows no input.
    pub stdin: Option<&'a Channel>,
    pub silent: bool,
    pub execution_count: usize,
    pub cancel: Cancel,
    /// The value of the cell's final expression.
    pub result: Option<Output>,
}

impl Client<'_> {
    pub fn publish(&self, item: Item) {
        if !self.silent {
            self.publisher.wait_for_room();
            self.publisher.publish(&self.request.header, item);
        }
    }

    fn ask(&self, stdin: &Channel, question: &Value) -> zmq::Result<Option<String>> {
        // An answer to an interrupted prompt is not an answer to this one.
        while stdin.receive()?.is_some() {}
        self.publisher.flush();

        let start = Instant::now();
        while let Err(error) = stdin.send(self.request, "input_request", question) {
            if start.elapsed() > CONNECT_LIMIT || self.cancel.is_cancelled() {
                return Err(error);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        while !self.cancel.is_cancelled() {
            if let Some(reply) = stdin.receive_within(POLL_INTERVAL)?
                && reply.kind == "input_reply"
            {
                let line = reply.content["value"].as_str();
                return Ok(line.filter(|&line| line != END_OF_FILE).map(str::to_owned));
            }
        }
        Ok(None)
    }
}

impl Frontend for Client<'_> {
    fn emit(&mut self, event: Event) {
        let item = match event {
            Event::Stream(stream, text) => Item::Text(stream, text),
            Event::Display(output, id) => {
                Item::Message("display_data", display(output, id.as_deref()))
            }
            Event::Update(output, id) => {
                let content = display(output, Some(&id));
                Item::Update(id, content)
            }
            Event::Result(output) => {
                self.result = Some(output.clone());
                let mut content = bundle(output);
                content["execution_count"] = self.execution_count.into();
                Item::Message("execute_result", content)
            }
            Event::Clear => Item::Message("clear_output", json!({ "wait": false })),
            Event::Artifact(_) => return,
        };
        self.publish(item);
    }

    fn accepts_input(&self) -> bool {
        self.stdin.is_some()
    }

    fn read_line(&mut self, prompt: &str, password: bool) -> Option<String> {
        let question = json!({ "prompt": prompt, "password": password });
        let answer = self.ask(self.stdin?, &question);
        if answer.is_err() {
            self.stdin = None;
        }
        answer.ok()?
    }
}

/// The `data` and `metadata` that every message with a rich output has.
pub fn bundle(output: Output) -> Value {
    json!({ "data": output.data, "metadata": output.metadata })
}

fn display(output: Output, id: Option<&str>) -> Value {
    let mut content = bundle(output);
    content["transient"] = id.map_or_else(|| json!({}), |id| json!({ "display_id": id }));
    content
}

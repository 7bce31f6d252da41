//! Decides what IOPub sends, and when. It has no socket and no clock of its own.
//!
//! Jupyter's server discards output past 3,000 messages or 3 MB of stream messages in any three
//! seconds, and starts to count again whenever the kernel goes idle. The outbox stays under both.

use super::message::Parent;
use crate::interpreter::Stream;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long text and updates wait for more of their kind.
const HOLD: Duration = Duration::from_millis(30);
const LARGEST_TEXT: usize = 32 << 10;
/// How many messages may wait for their allowance before the cell has to wait too.
const BACKLOG: f64 = 200.0;

const MESSAGES: Allowance = Allowance::new(1_000.0, 500.0);
const STREAM_BYTES: Allowance = Allowance::new(1_500_000.0, 350_000.0);

/// Something to publish.
#[derive(Debug, PartialEq)]
pub enum Item {
    Text(Stream, String),
    /// The content of an `update_display_data`, with its display id.
    Update(String, Value),
    /// Any other message, by type and content.
    Message(&'static str, Value),
    Idle,
}

pub struct Outbox {
    queue: VecDeque<(Parent, Item)>,
    /// When the queue is to be sent; `None` while it is empty.
    due: Option<Instant>,
    messages: Allowance,
    stream_bytes: Allowance,
    refilled: Instant,
    paced: bool,
}

/// A token bucket.
struct Allowance {
    left: f64,
    burst: f64,
    per_second: f64,
}

impl Outbox {
    pub fn new(now: Instant) -> Self {
        Self {
            queue: VecDeque::new(),
            due: None,
            messages: MESSAGES,
            stream_bytes: STREAM_BYTES,
            refilled: now,
            paced: true,
        }
    }

    pub fn push(&mut self, parent: &Parent, item: Item, now: Instant) {
        let mut due = now + HOLD;
        match &item {
            Item::Text(stream, text) => {
                if let Some(earlier) = self.text_to_extend(parent, *stream) {
                    return earlier.push_str(text);
                }
            }
            Item::Update(id, _) => self
                .queue
                .retain(|(_, earlier)| !matches!(earlier, Item::Update(other, _) if other == id)),
            Item::Message(..) | Item::Idle => due = now,
        }
        self.queue.push_back((parent.clone(), item));
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }

    /// Stops holding what is queued.
    pub fn release(&mut self, now: Instant) {
        self.due = self.due.map(|due| due.min(now));
    }

    /// From now on nothing waits for its allowance.
    pub fn stop_pacing(&mut self) {
        self.paced = false;
    }

    /// When [`pop`](Self::pop) will next give something.
    pub fn next_due(&self) -> Option<Instant> {
        let wait = self.messages.wait().max(self.stream_bytes.wait());
        let wait = if self.paced { wait } else { Duration::ZERO };
        Some(self.due?.max(self.refilled + wait))
    }

    /// The next item, if it is due. The caller reports its size to [`spend`](Self::spend).
    pub fn pop(&mut self, now: Instant) -> Option<(Parent, Item)> {
        if self.next_due()? > now {
            return None;
        }
        let elapsed = now - std::mem::replace(&mut self.refilled, now);
        self.messages.refill(elapsed);
        self.stream_bytes.refill(elapsed);
        self.messages.left -= 1.0;

        let (parent, mut item) = self.queue.pop_front()?;
        match &mut item {
            Item::Text(stream, text) if text.len() > LARGEST_TEXT => {
                let rest = Item::Text(*stream, text.split_off(cut_point(text)));
                self.queue.push_front((parent.clone(), rest));
            }
            Item::Idle => (self.messages, self.stream_bytes) = (MESSAGES, STREAM_BYTES),
            _ => {}
        }
        if self.queue.is_empty() {
            self.due = None;
        }
        Some((parent, item))
    }

    /// Counts a stream message of that many bytes on the wire.
    pub fn spend(&mut self, bytes: usize) {
        self.stream_bytes.left -= bytes as f64;
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whether a cell should wait before it adds more.
    pub fn is_full(&self) -> bool {
        self.queue.len() as f64 > self.messages.left.max(0.0) + BACKLOG
    }

    /// Text passes updates, which take no place in the output. It passes the other stream only in
    /// a flood, where keeping every alternation would take minutes.
    fn text_to_extend(&mut self, parent: &Parent, stream: Stream) -> Option<&mut String> {
        let flooded = self.queue.len() as f64 > self.messages.left || self.stream_bytes.left < 0.0;
        for (earlier_parent, earlier) in self.queue.iter_mut().rev() {
            match earlier {
                _ if !Arc::ptr_eq(earlier_parent, parent) => break,
                Item::Text(other, text) if *other == stream => return Some(text),
                Item::Text(..) if flooded => {}
                Item::Update(..) => {}
                _ => break,
            }
        }
        None
    }
}

impl Item {
    pub fn status(state: &str) -> Self {
        Self::Message("status", json!({ "execution_state": state }))
    }

    /// The message's type and content.
    pub fn into_message(self) -> (&'static str, Value) {
        match self {
            Self::Text(stream, text) => ("stream", json!({ "name": stream.name(), "text": text })),
            Self::Update(_, content) => ("update_display_data", content),
            Self::Message(kind, content) => (kind, content),
            Self::Idle => Self::status("idle").into_message(),
        }
    }
}

impl Allowance {
    const fn new(burst: f64, per_second: f64) -> Self {
        Self {
            left: burst,
            burst,
            per_second,
        }
    }

    fn refill(&mut self, elapsed: Duration) {
        let earned = elapsed.as_secs_f64() * self.per_second;
        self.left = self.burst.min(self.left + earned);
    }

    /// How long it takes to get out of debt.
    fn wait(&self) -> Duration {
        Duration::from_secs_f64((-self.left).max(0.0) / self.per_second)
    }
}

/// The end of a line if there is one, so that a colour code is not cut in two.
fn cut_point(text: &str) -> usize {
    let limit = text.floor_char_boundary(LARGEST_TEXT);
    text[..limit].rfind('\n').map_or(limit, |end| end + 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Stream::{Stderr, Stdout};

    /// Everything that comes out for `items`, each with its time and its size on the wire.
    fn play(items: impl IntoIterator<Item = Item>) -> Vec<(Duration, usize, Item)> {
        let (start, parent) = (Instant::now(), Parent::default());
        let mut outbox = Outbox::new(start);
        for item in items {
            outbox.push(&parent, item, start);
        }
        let mut sent = Vec::new();
        while let Some(now) = outbox.next_due() {
            let (_, item) = outbox.pop(now).unwrap();
            let bytes = match &item {
                Item::Text(_, text) => json!(text).to_string().len() + 700,
                _ => 0,
            };
            outbox.spend(bytes);
            sent.push((now - start, bytes, item));
        }
        sent
    }

    fn check(items: impl IntoIterator<Item = Item>, expected: &[Item]) {
        let sent: Vec<Item> = play(items).into_iter().map(|(.., item)| item).collect();
        assert_eq!(sent, expected);
    }

    fn text(stream: Stream, text: &str) -> Item {
        Item::Text(stream, text.into())
    }

    fn display() -> Item {
        Item::Message("display_data", json!({}))
    }

    fn printed(sent: &[(Duration, usize, Item)], wanted: Stream) -> String {
        let texts = sent.iter().filter_map(|(.., item)| match item {
            Item::Text(stream, text) if *stream == wanted => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    #[test]
    fn text_joins_its_neighbour_and_keeps_its_order() {
        let (out, err) = (|s| text(Stdout, s), |s| text(Stderr, s));
        check(
            [out("a"), out("b"), err("c"), out("d"), display(), out("e")],
            &[out("ab"), err("c"), out("d"), display(), out("e")],
        );
    }

    #[test]
    fn only_the_last_update_of_each_display_is_sent() {
        let update = |id: &str, step: u32| Item::Update(id.into(), step.into());
        check(
            [update("a", 1), update("b", 1), update("a", 2), Item::Idle],
            &[update("b", 1), update("a", 2), Item::Idle],
        );
    }

    #[test]
    fn text_is_held_briefly_but_never_delays_idle() {
        assert_eq!(play([text(Stdout, "a")])[0].0, HOLD);
        assert_eq!(play([text(Stdout, "a"), Item::Idle])[1].0, Duration::ZERO);
    }

    #[test]
    fn floods_arrive_whole_and_under_the_limits_of_jupyter() {
        let line = "é\u{1}\u{1}\u{1}\u{1}\u{1}\u{1}\n";
        let lines = (0..200_000).map(|index| text([Stdout, Stderr][index % 2], line));
        let sent = play(lines.chain((0..5_000).map(|_| display())));
        assert_eq!(printed(&sent, Stdout), line.repeat(100_000));
        assert_eq!(printed(&sent, Stderr), line.repeat(100_000));
        assert!(sent.len() < 7_000);
        for (index, (start, ..)) in sent.iter().enumerate() {
            let later = sent[index..].iter();
            let window = later.take_while(|(time, ..)| *time <= *start + Duration::from_secs(3));
            assert!(window.clone().count() < 3_000);
            assert!(window.map(|(_, bytes, _)| bytes).sum::<usize>() < 3_000_000);
        }
    }
}

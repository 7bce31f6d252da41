//! Jupyter messages to and from signed frames.

use anyhow::{Context, Result, bail, ensure};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Map, Value, json};
use sha2::Sha256;
use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use uuid::Uuid;

pub const PROTOCOL_VERSION: &str = "5.5";

const DELIMITER: &[u8] = b"<IDS|MSG>";
/// As many as jupyter_client remembers.
const REMEMBERED_SIGNATURES: usize = 1 << 16;

pub type Frames = Vec<Vec<u8>>;

/// The header of the request that a message answers.
pub type Parent = Arc<Map<String, Value>>;

/// A message from a client, with a good signature.
#[derive(Debug)]
pub struct Request {
    /// The route back to the sender.
    pub identities: Frames,
    pub header: Parent,
    pub kind: String,
    pub metadata: Value,
    pub content: Value,
}

/// Signs what the kernel sends and checks what it receives, on every channel.
pub struct Codec {
    /// An empty key turns signing off.
    key: Option<Hmac<Sha256>>,
    session: String,
    seen: Mutex<Signatures>,
}

#[derive(Default)]
struct Signatures {
    all: HashSet<Vec<u8>>,
    oldest_first: VecDeque<Vec<u8>>,
}

impl Codec {
    pub fn new(key: &str) -> Self {
        let mac = || Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
        Self {
            key: (!key.is_empty()).then(mac),
            session: Uuid::new_v4().to_string(),
            seen: Mutex::default(),
        }
    }

    /// The frames of a new message. On IOPub, `route` is the topic.
    pub fn encode(&self, route: Frames, parent: &Parent, kind: &str, content: &Value) -> Frames {
        let header = json!({
            "msg_id": Uuid::new_v4().to_string(),
            "session": self.session,
            "username": "kernel",
            "date": format!("{:.6}", jiff::Timestamp::now()),
            "msg_type": kind,
            "version": PROTOCOL_VERSION,
        });
        let parts = [&header, &json!(**parent), &json!({}), content];
        let parts = parts.map(|part| part.to_string().into_bytes());
        let signature = self.digest(&parts).map(|mac| mac.finalize().into_bytes());
        let signature = signature.map(hex::encode).unwrap_or_default();
        let mut frames = route;
        frames.extend([DELIMITER.to_vec(), signature.into_bytes()]);
        frames.extend(parts);
        frames
    }

    /// The request in `frames`, unless it is malformed, forged or a replay.
    pub fn decode(&self, frames: &[Vec<u8>]) -> Result<Request> {
        let delimiter = frames.iter().position(|frame| frame == DELIMITER);
        let (identities, rest) = frames.split_at(delimiter.context("it has no delimiter")?);
        let [_, signature, header, parent, metadata, content, ..] = rest else {
            bail!("it has too few frames");
        };
        let parts = [header, parent, metadata, content];
        if let Some(mac) = self.digest(&parts) {
            let signature = hex::decode(signature).unwrap_or_default();
            let is_genuine = mac.verify_slice(&signature).is_ok();
            ensure!(is_genuine, "its signature is wrong");
            let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
            ensure!(seen.insert(signature), "it has been received before");
        }
        let [header, parent, metadata, content] =
            parts.map(|part| serde_json::from_slice::<Map<String, Value>>(part));
        let (header, _, metadata, content) = (header?, parent?, metadata?, content?);
        let kind = header.get("msg_type").and_then(Value::as_str);
        Ok(Request {
            identities: identities.to_vec(),
            kind: kind.context("its header has no msg_type")?.to_owned(),
            header: Arc::new(header),
            metadata: metadata.into(),
            content: content.into(),
        })
    }

    fn digest(&self, parts: &[impl AsRef<[u8]>]) -> Option<Hmac<Sha256>> {
        Some(parts.iter().fold(self.key.clone()?, Mac::chain_update))
    }
}

impl Signatures {
    /// Whether `signature` is new.
    fn insert(&mut self, signature: Vec<u8>) -> bool {
        if !self.all.insert(signature.clone()) {
            return false;
        }
        self.oldest_first.push_back(signature);
        if self.oldest_first.len() > REMEMBERED_SIGNATURES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.all.remove(&oldest);
        }
        true
    }
}

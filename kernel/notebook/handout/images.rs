//! Pictures as `data:` addresses, so that a page is one file.
//!
//! SVG goes into an `img` element too, never inline: there a browser runs none of its scripts and
//! loads nothing for it, and the ids and styles of two figures cannot clash.

use super::links::percent_decoded;
use crate::notebook::document::{joined, read_limited};
use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use resvg::usvg::roxmltree;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

const SVG: &str = "image/svg+xml";
const MAX_FILE_MEGABYTES: u64 = 20;
/// Of all the pictures that one notebook names. A picture counts each time that it is named.
pub const MAX_TOTAL_MEGABYTES: u64 = 50;

/// Each type of picture, best first, with the endings of its files.
const TYPES: [(&str, &[&str]); 5] = [
    (SVG, &["svg"]),
    ("image/png", &["png"]),
    ("image/jpeg", &["jpg", "jpeg"]),
    ("image/gif", &["gif"]),
    ("image/webp", &["webp"]),
];

/// Where the pictures that a notebook names can come from.
#[derive(Clone)]
pub struct Pictures {
    folder: PathBuf,
    attachments: Arc<Value>,
    /// The bytes that have been asked for, whether or not they were embedded.
    requested: Arc<AtomicU64>,
}

impl Pictures {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            attachments: Arc::default(),
            requested: Arc::default(),
        }
    }

    /// The same for a cell that has `attachments`.
    pub fn with(&self, attachments: &Value) -> Self {
        Self {
            attachments: Arc::new(attachments.clone()),
            ..self.clone()
        }
    }

    pub fn is_over_limit(&self) -> bool {
        self.requested.load(Ordering::Relaxed) > MAX_TOTAL_MEGABYTES * 1_000_000
    }

    /// The picture at `address`, if it is inline, attached, or a file below the notebook's folder.
    pub fn embed(&self, address: &str) -> Option<String> {
        let address = address.trim();
        if self.is_over_limit() {
            return None;
        }
        if let Some(name) = address.strip_prefix("attachment:") {
            let attached = |name: &str| self.attachments.get(name);
            let bundle = attached(name).or_else(|| attached(&percent_decoded(name)))?;
            let stored = TYPES.iter().map(|(kind, _)| joined(&bundle[kind]).len());
            self.request(stored.sum::<usize>() as u64 / 4 * 3)?;
            return from_bundle(bundle).map(|(_, address)| address);
        }
        if let Some(inline) = address.strip_prefix("data:") {
            let (header, payload) = inline.split_once(',')?;
            let (kind, _) = TYPES.iter().find(|(kind, _)| header.starts_with(kind))?;
            self.request(payload.len() as u64 / 4 * 3)?;
            return if header.ends_with(";base64") {
                from_base64(kind, payload)
            } else {
                from_bytes(kind, percent_decoded(payload).as_bytes())
            };
        }
        self.file(Path::new(&percent_decoded(address)))
    }

    fn file(&self, name: &Path) -> Option<String> {
        let file = self.folder.join(name).canonicalize().ok()?;
        let ending = file.extension()?.to_str()?.to_lowercase();
        let (kind, _) = TYPES.iter().find(|(_, known)| known.contains(&&*ending))?;
        if !file.is_file() || !file.starts_with(self.folder.canonicalize().ok()?) {
            return None;
        }
        let size = file.metadata().ok()?.len();
        (size <= MAX_FILE_MEGABYTES * 1_000_000).then(|| self.request(size))??;
        from_bytes(kind, &read_limited(&file, MAX_FILE_MEGABYTES).ok()?)
    }

    fn request(&self, bytes: u64) -> Option<()> {
        self.requested.fetch_add(bytes, Ordering::Relaxed);
        (!self.is_over_limit()).then_some(())
    }
}

/// The type and address of the best usable picture in a MIME bundle.
pub fn from_bundle(bundle: &Value) -> Option<(&'static str, String)> {
    TYPES.into_iter().find_map(|(kind, _)| {
        let stored = joined(bundle.get(kind)?);
        let address = if stored.trim_start().starts_with('<') {
            from_bytes(kind, stored.as_bytes())
        } else {
            from_base64(kind, &stored)
        };
        Some((kind, address?))
    })
}

/// `html` with each `svg` element turned into an `img`, as plotters' own evcxr output needs.
pub fn extract_inline_svg(html: &str) -> String {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<svg[\s>]|</svg\s*>").expect("the pattern is valid"));
    let mut result = String::new();
    let (mut copied, mut start, mut depth) = (0, 0, 0);
    for tag in TAG.find_iter(html) {
        if !tag.as_str().starts_with("</") {
            start = if depth == 0 { tag.start() } else { start };
            depth += 1;
        } else if depth > 0 {
            depth -= 1;
            if depth == 0 {
                let address = from_svg(&html[start..tag.end()]).unwrap_or_default();
                result += &html[copied..start];
                result += &format!("<img alt=\"A figure\" src=\"{address}\">");
                copied = tag.end();
            }
        }
    }
    result + &html[copied..]
}

fn from_base64(kind: &str, text: &str) -> Option<String> {
    let compact: String = text.split_ascii_whitespace().collect();
    from_bytes(kind, &BASE64_STANDARD.decode(compact).ok()?)
}

fn from_bytes(kind: &str, bytes: &[u8]) -> Option<String> {
    match kind {
        SVG => from_svg(str::from_utf8(bytes).ok()?),
        _ => Some(data_address(kind, bytes)),
    }
}

/// Refuses a figure that would act if a reader opened it in a tab of its own.
fn from_svg(text: &str) -> Option<String> {
    const NAMESPACE: &str = "http://www.w3.org/2000/svg";
    let text = if text.contains(NAMESPACE) {
        text.trim().to_owned()
    } else {
        (text.trim()).replacen("<svg", &format!("<svg xmlns=\"{NAMESPACE}\""), 1)
    };
    let options = roxmltree::ParsingOptions {
        allow_dtd: true,
        ..Default::default()
    };
    let document = roxmltree::Document::parse_with_options(&text, options).ok()?;
    (document.descendants().all(is_inert)).then(|| data_address(SVG, text.as_bytes()))
}

fn is_inert(node: roxmltree::Node) -> bool {
    let loads = |css: &str| {
        let css = css.to_lowercase();
        let mut targets = css.split("url(").skip(1);
        ["@import", "image-set", "\\"]
            .iter()
            .any(|word| css.contains(word))
            || targets.any(|target| !is_local(target.trim_start_matches(['"', '\'', ' '])))
    };
    let acts = |attribute: roxmltree::Attribute| match (attribute.name(), attribute.value()) {
        ("href" | "src", target) => !is_local(target),
        ("attributeName", animated) => animated.ends_with("href"),
        (name, value) => name.starts_with("on") || loads(value),
    };
    let is_foreign = node.tag_name().namespace() == Some("http://www.w3.org/1999/xhtml");
    match node.tag_name().name() {
        "script" | "foreignObject" => false,
        "style" => !loads(
            &node
                .children()
                .filter_map(|part| part.text())
                .collect::<String>(),
        ),
        _ => !node.is_pi() && !is_foreign && !node.attributes().any(acts),
    }
}

fn is_local(target: &str) -> bool {
    let starts = ["#", "data:image/png", "data:image/jpeg", "data:font/"];
    starts.iter().any(|start| target.starts_with(start))
}

fn data_address(kind: &str, bytes: &[u8]) -> String {
    format!("data:{kind};base64,{}", BASE64_STANDARD.encode(bytes))
}

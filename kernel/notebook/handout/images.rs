//! Pictures as `data:` addresses, so that a page is one file.
//!
//! SVG goes into an `img` element too, never inline: there a browser runs none of its scripts and
//! loads nothing for it, and the ids and styles of two figures cannot clash.

use crate::notebook::document::{joined, read_limited};
use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use resvg::usvg::roxmltree;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const SVG: &str = "image/svg+xml";
const MAX_FILE_MEGABYTES: u64 = 20;

/// Each type of picture, best first, with the endings of its files.
const TYPES: [(&str, &[&str]); 5] = [
    (SVG, &["svg"]),
    ("image/png", &["png"]),
    ("image/jpeg", &["jpg", "jpeg"]),
    ("image/gif", &["gif"]),
    ("image/webp", &["webp"]),
];

/// Where the pictures that a cell names can come from.
#[derive(Clone)]
pub struct Sources {
    pub folder: PathBuf,
    pub attachments: Value,
}

impl Sources {
    /// The picture at `address`, if it is inline, attached, or a file below the notebook's folder.
    pub fn embed(&self, address: &str) -> Option<String> {
        let address = address.trim();
        if let Some(name) = address.strip_prefix("attachment:") {
            let attached = |name: &str| self.attachments.get(name);
            let bundle = attached(name).or_else(|| attached(&percent_decoded(name)))?;
            return from_bundle(bundle).map(|(_, address)| address);
        }
        if let Some(inline) = address.strip_prefix("data:") {
            let (header, payload) = inline.split_once(',')?;
            let (kind, _) = TYPES.iter().find(|(kind, _)| header.starts_with(kind))?;
            return match header.ends_with(";base64") {
                true => from_base64(kind, payload),
                false => from_bytes(kind, percent_decoded(payload).as_bytes()),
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
        from_bytes(kind, &read_limited(&file, MAX_FILE_MEGABYTES).ok()?)
    }
}

/// The type and address of the best usable picture in a MIME bundle.
pub fn from_bundle(bundle: &Value) -> Option<(&'static str, String)> {
    TYPES.into_iter().find_map(|(kind, _)| {
        let stored = joined(bundle.get(kind)?);
        let address = match stored.trim_start().starts_with('<') {
            true => from_bytes(kind, stored.as_bytes()),
            false => from_base64(kind, &stored),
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

pub fn percent_decoded(text: &str) -> String {
    // The decoder is meant for forms, where these three characters are special.
    let text = (text.replace('+', "%2B").replace('&', "%26")).replace('=', "%3D");
    let pairs = ammonia::url::form_urlencoded::parse(text.as_bytes());
    pairs.map(|(name, _)| name).collect()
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
    let text = match text.contains(NAMESPACE) {
        true => text.trim().to_owned(),
        false => (text.trim()).replacen("<svg", &format!("<svg xmlns=\"{NAMESPACE}\""), 1),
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

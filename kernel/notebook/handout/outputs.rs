//! A cell's recorded outputs as HTML.

use super::markdown::Prose;
use super::{images, terminal};
use crate::notebook::document::{items, joined};
use dispatch_lab::render::style::escape;
use serde_json::Value;

pub fn render(outputs: &[Value], prose: &mut Prose) -> String {
    let is_same_stream = |first: &Value, second: &Value| {
        first["output_type"] == "stream" && first["name"] == second["name"]
    };
    (outputs.chunk_by(is_same_stream))
        .map(|group| match group[0]["output_type"].as_str() {
            Some("stream") => {
                let text: String = group.iter().map(|part| joined(&part["text"])).collect();
                let is_stderr = group[0]["name"] == "stderr";
                printed(if is_stderr { "stderr" } else { "stdout" }, &text)
            }
            Some("error") => printed("error", &error_text(&group[0])),
            _ => rich(&group[0], prose),
        })
        .collect()
}

/// An attribute with the length of the longest line, by which the style sheet shrinks wide text.
pub fn width_style(text: &str) -> String {
    let columns = text.lines().map(|line| line.chars().count());
    format!("style=\"--columns:{}\"", columns.fold(1, usize::max))
}

fn error_text(error: &Value) -> String {
    let lines: Vec<String> = items(&error["traceback"]).iter().map(joined).collect();
    if lines.is_empty() {
        format!("{}: {}", joined(&error["ename"]), joined(&error["evalue"]))
    } else {
        lines.join("\n")
    }
}

/// The best form of a rich output that survives cleaning.
fn rich(output: &Value, prose: &mut Prose) -> String {
    let data = &output["data"];
    let form = |kind: &str| data.get(kind).map(joined);
    let plain = form("text/plain").unwrap_or_default();
    let markup = (form("text/html").map(|html| prose.html(&html)))
        .or_else(|| form("text/markdown").map(|source| prose.markdown(&source)))
        .or_else(|| form("text/latex").map(|source| prose.latex(&source)))
        .filter(|html| !html.trim().is_empty());
    if let Some(html) = markup {
        // The text form is about as wide as the table that it stands for.
        let width = width_style(&plain);
        return format!("<div class=\"output rich\" {width}>{html}</div>");
    }
    if let Some((kind, address)) = images::from_bundle(data) {
        let width = output["metadata"][kind]["width"].as_u64();
        let width = width.map_or_else(String::new, |width| format!(" width=\"{width}\""));
        let alt = escape(&plain);
        let needs_dark = output["metadata"]["needs_background"] == "dark";
        let class = if needs_dark {
            "output on-dark"
        } else {
            "output"
        };
        return format!(
            "<figure class=\"{class}\"><img{width} alt=\"{alt}\" src=\"{address}\"></figure>"
        );
    }
    let kinds = data.as_object().into_iter().flat_map(|data| data.keys());
    match (kinds.into_iter().next(), data.get("application/json")) {
        _ if data.get("text/plain").is_some() => printed("stdout", &plain),
        (_, Some(json)) => printed("stdout", &format!("{json:#}")),
        (Some(kind), None) => printed("stderr", &format!("[output not included: {kind}]")),
        (None, None) => String::new(),
    }
}

fn printed(class: &str, text: &str) -> String {
    let html = terminal::html(text);
    if html.is_empty() {
        return html;
    }
    // A browser drops a newline that directly follows the tag.
    format!("<pre class=\"output {class}\">\n{html}</pre>")
}

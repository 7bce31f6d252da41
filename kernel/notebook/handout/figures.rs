//! Measures the labels of SVG figures, so that no page or slide shows them too small to read.

use super::cuts::{self, Area, Mark};
use super::sanitize::{attribute, replace_images};
use crate::interpreter::parse_svg;
use base64::prelude::{BASE64_STANDARD, Engine};
use resvg::usvg::{Group, Node, Text};

/// The size of a label on a slide, and the room for a figure there, in pixels. See `slides.css`.
const SLIDE_LABEL: f32 = 16.05;
const SLIDE_ROOM: [f32; 2] = [1264.0, 616.0];
/// Text that is smaller than the figure by more than this is texture, and not meant to be read.
const FINEST_LABEL: f32 = 1.0 / 2000.0;

/// Clean `html` with each figure that has labels in a frame that says what it needs.
///
/// `--width` is the figure's own width, and `--ems` is that in units of its smallest label. On
/// slides, `data-size` is its size, `data-scale` the least that it may be shown at, and `data-parts`
/// what fits on each screen.
pub fn framed(html: &str, is_for_slides: bool) -> String {
    replace_images(html, |image| {
        let base64 = attribute(image, "src")?.strip_prefix("data:image/svg+xml;base64,")?;
        let attributes = attributes(base64, is_for_slides)?;
        Some(format!(
            "<span class=\"figure\" {attributes}>{image}</span>"
        ))
    })
}

fn attributes(base64: &str, is_for_slides: bool) -> Option<String> {
    let svg = String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()?;
    let tree = svg.contains("text").then(|| parse_svg(&svg))?.ok()?;
    let (width, height) = (tree.size().width(), tree.size().height());
    let (mut marks, mut sizes) = (Vec::new(), Vec::new());
    survey(tree.root(), &mut marks, &mut sizes);
    let readable = sizes
        .into_iter()
        .filter(|size| *size >= width.max(height) * FINEST_LABEL);
    let label = readable.reduce(f32::min)?;
    let mut attributes = format!("style=\"--width:{width}px;--ems:{:.2}\"", width / label);
    if is_for_slides {
        let scale = SLIDE_LABEL / label;
        marks
            .iter_mut()
            .for_each(|mark| mark.area = mark.area.scaled(scale));
        let whole = Area([[0.0, width], [0.0, height]]).scaled(scale);
        let parts = cuts::cut(whole, &marks, SLIDE_ROOM)
            .into_iter()
            .map(|part| {
                let [[left, right], [top, bottom]] = part.scaled(1.0 / scale).0;
                format!("{left} {top} {} {}", right - left, bottom - top)
            });
        attributes += &format!(
            " data-size=\"{width} {height}\" data-scale=\"{scale}\" data-parts=\"{}\"",
            Vec::from_iter(parts).join(",")
        );
    }
    Some(attributes)
}

/// Collects what `group` draws, and the size of each label.
fn survey(group: &Group, marks: &mut Vec<Mark>, sizes: &mut Vec<f32>) {
    for node in group.children() {
        match node {
            Node::Group(inner) => {
                survey(inner, marks, sizes);
                continue;
            }
            Node::Text(text) => sizes.extend(font_sizes(text)),
            Node::Path(_) | Node::Image(_) => {}
        }
        marks.extend(node.abs_stroke_bounding_box().map(|it| Mark {
            area: Area([[it.left(), it.right()], [it.top(), it.bottom()]]),
            is_label: matches!(node, Node::Text(_)),
        }));
    }
}

fn font_sizes(text: &Text) -> impl Iterator<Item = f32> {
    let transform = text.abs_transform();
    let scale = transform.kx.hypot(transform.sy);
    let spans = text.chunks().iter().flat_map(|chunk| chunk.spans());
    spans.map(move |span| span.font_size().get() * scale)
}

//! A rendered output as a MIME bundle, with a PNG beside each SVG.

use super::{Failure, Output};
use base64::Engine;
use dispatch_lab::render::Rendered;
use resvg::{tiny_skia, usvg};
use std::sync::Arc;

/// Sharp on a projector or a dense screen, and still small in a notebook.
const SCALE: f32 = 1.5;
const PIXEL_LIMIT: f32 = 24e6;

pub fn bundle(rendered: Rendered) -> Result<Output, Failure> {
    let mut output = Output::text(rendered.text);
    if let Some(html) = rendered.html {
        output.data.insert("text/html".into(), html.into());
    }
    if let Some(svg) = rendered.svg {
        let (png, size) = rasterise(&svg).map_err(|error| {
            Failure::new("Error", format!("The figure cannot be drawn: {error}"))
        })?;
        let png = base64::engine::general_purpose::STANDARD.encode(png);
        output.data.insert("image/svg+xml".into(), svg.into());
        output.data.insert("image/png".into(), png.into());
        // With a width alone, a narrow window scales the picture without distorting it.
        let shown = serde_json::json!({ "width": size.width().round() as u32 });
        output.metadata.insert("image/png".into(), shown);
    }
    Ok(output)
}

fn rasterise(svg: &str) -> anyhow::Result<(Vec<u8>, usvg::Size)> {
    let resolvers = usvg::Resolvers {
        font: &EmbeddedFont,
        ..Default::default()
    };
    let tree = usvg::Tree::from_str(svg, &usvg::Options::default(), &resolvers)?;
    let size = tree.size();
    let scale = SCALE.min((PIXEL_LIMIT / (size.width() * size.height())).sqrt());
    let pixels = |length: f32| (length * scale).ceil() as u32;
    let mut picture = tiny_skia::Pixmap::new(pixels(size.width()), pixels(size.height()))
        .ok_or_else(|| anyhow::anyhow!("it has no area"))?;
    resvg::render(
        &tree,
        tiny_skia::Transform::from_scale(scale, scale),
        &mut picture.as_mut(),
    );
    Ok((picture.encode_png()?, size))
}

/// One font for all text, so that a picture is the same on every machine. The key is 1 for bold.
struct EmbeddedFont;

impl usvg::FontResolver for EmbeddedFont {
    fn select_font(&self, font: &usvg::Font) -> Option<usvg::FontKey> {
        Some(usvg::FontKey((font.weight() >= 600).into()))
    }

    fn select_fallback(
        &self,
        _: char,
        _: &usvg::Font,
        _: &[usvg::FontKey],
    ) -> Option<usvg::FontKey> {
        Some(usvg::FontKey(0))
    }

    fn load(&self, key: usvg::FontKey) -> Option<usvg::FontData> {
        let faces = [dejavu::sans_mono::regular(), dejavu::sans_mono::bold()];
        Some(usvg::FontData {
            data: Arc::new(*faces.get(key.0 as usize)?),
            index: 0,
        })
    }
}

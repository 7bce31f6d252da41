//! A rendered output as a MIME bundle, with a PNG beside each SVG.

use super::{Failure, Output};
use base64::prelude::{BASE64_STANDARD, Engine};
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
        let picture = Picture::of(&svg).map_err(|error| {
            Failure::new("Error", format!("The figure cannot be drawn: {error}"))
        })?;
        let png = BASE64_STANDARD.encode(&picture.png);
        output.data.insert("image/svg+xml".into(), svg.into());
        output.data.insert("image/png".into(), png.into());
        // With a width alone, a narrow window scales the picture without distorting it.
        let shown = serde_json::json!({ "width": picture.size.width().round() as u32 });
        output.metadata.insert("image/png".into(), shown);
    }
    Ok(output)
}

/// Parses `svg`, setting its text in the one font that the program carries.
pub fn parse_svg(svg: &str) -> Result<usvg::Tree, usvg::Error> {
    let resolvers = usvg::Resolvers {
        font: &EmbeddedFont,
        ..Default::default()
    };
    usvg::Tree::from_str(svg, &usvg::Options::default(), &resolvers)
}

/// A figure drawn on white.
struct Picture {
    png: Vec<u8>,
    size: usvg::Size,
}

impl Picture {
    fn of(svg: &str) -> anyhow::Result<Self> {
        let tree = parse_svg(svg)?;
        let size = tree.size();
        let scale = SCALE.min((PIXEL_LIMIT / (size.width() * size.height())).sqrt());
        let pixels = [size.width(), size.height()].map(|length| (length * scale).ceil() as u32);
        let mut canvas = tiny_skia::Pixmap::new(pixels[0], pixels[1])
            .ok_or_else(|| anyhow::anyhow!("it has no area"))?;
        canvas.fill(tiny_skia::Color::WHITE);
        let transform = tiny_skia::Transform::from_scale(scale, scale);
        resvg::render(&tree, transform, &mut canvas.as_mut());

        let mut rgb = Vec::with_capacity(canvas.data().len());
        for pixel in canvas.data().chunks_exact(4) {
            rgb.extend(&pixel[..3]);
        }
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, pixels[0], pixels[1]);
        encoder.set_color(png::ColorType::Rgb);
        // Flat colours and repeated letters compress best as they are.
        encoder.set_filter(png::Filter::NoFilter);
        encoder.write_header()?.write_image_data(&rgb)?;
        Ok(Self { png, size })
    }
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

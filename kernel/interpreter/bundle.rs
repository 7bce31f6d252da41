//! A rendered output as a MIME bundle, with a PNG and a PDF beside each SVG.

use super::{Failure, Output};
use base64::prelude::{BASE64_STANDARD, Engine};
use dispatch_lab::render::Rendered;
use pdf_writer::types::Predictor;
use pdf_writer::{Content, Filter, Finish, Name, Pdf, Rect, Ref};
use resvg::{tiny_skia, usvg};
use std::sync::Arc;

/// Sharp on a projector or a dense screen, and still small in a notebook.
const SCALE: f32 = 1.5;
const PIXEL_LIMIT: f32 = 24e6;
const POINTS_IN_A_PIXEL: f32 = 0.75;

pub fn bundle(rendered: Rendered) -> Result<Output, Failure> {
    let mut output = Output::text(rendered.text);
    if let Some(html) = rendered.html {
        output.data.insert("text/html".into(), html.into());
    }
    if let Some(svg) = rendered.svg {
        let picture = Picture::of(&svg).map_err(|error| {
            Failure::new("Error", format!("The figure cannot be drawn: {error}"))
        })?;
        let [png, pdf] = [&picture.png, &picture.pdf()].map(|it| BASE64_STANDARD.encode(it));
        output.data.insert("image/svg+xml".into(), svg.into());
        output.data.insert("image/png".into(), png.into());
        // Without this, `nbconvert --to latex` calls Inkscape for the SVG, PNG or no PNG.
        output.data.insert("application/pdf".into(), pdf.into());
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
    pixels: [u32; 2],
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
            // Fewer shades along the edges of letters compress much better, and look the same.
            rgb.extend(pixel[..3].iter().map(|level| level | 7));
        }
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, pixels[0], pixels[1]);
        encoder.set_color(png::ColorType::Rgb);
        // Flat colours and repeated letters compress best as they are.
        encoder.set_filter(png::Filter::NoFilter);
        encoder.write_header()?.write_image_data(&rgb)?;
        Ok(Self { png, pixels, size })
    }

    /// One page that holds the picture. PDF reads a PNG's compressed rows as they are.
    fn pdf(&self) -> Vec<u8> {
        let [catalog, pages, page, image, drawing] = [1, 2, 3, 4, 5].map(Ref::new);
        let [width, height] =
            [self.size.width(), self.size.height()].map(|it| it * POINTS_IN_A_PIXEL);
        let name = Name(b"Figure");
        let mut pdf = Pdf::new();
        pdf.catalog(catalog).pages(pages);
        pdf.pages(pages).kids([page]).count(1);
        let mut page = pdf.page(page);
        page.parent(pages).contents(drawing);
        page.media_box(Rect::new(0.0, 0.0, width, height));
        page.resources().x_objects().pair(name, image);
        page.finish();

        let rows = self.compressed_rows();
        let [columns, lines] = self.pixels.map(|it| it as i32);
        let mut image = pdf.image_xobject(image, &rows);
        image.width(columns).height(lines).bits_per_component(8);
        image.color_space().device_rgb();
        image.filter(Filter::FlateDecode);
        (image.decode_parms().predictor(Predictor::PngNone))
            .colors(3)
            .columns(columns);
        image.finish();

        let mut content = Content::new();
        content
            .transform([width, 0.0, 0.0, height, 0.0, 0.0])
            .x_object(name);
        pdf.stream(drawing, &content.finish());
        pdf.finish()
    }

    /// The `IDAT` chunks. After a signature, each chunk is a length, a type, data and a checksum.
    fn compressed_rows(&self) -> Vec<u8> {
        let (mut rows, mut rest) = (Vec::new(), &self.png[8..]);
        while let Some((length, chunk)) = rest.split_first_chunk() {
            let (chunk, after) = chunk.split_at(4 + u32::from_be_bytes(*length) as usize);
            rows.extend_from_slice(chunk.strip_prefix(b"IDAT").unwrap_or_default());
            rest = &after[4..];
        }
        rows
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

//! The font and colours that every figure shares.

/// A fixed-width font, so that a label's width is known without measuring it.
pub const FONT_FAMILY: &str = "DejaVu Sans Mono, Menlo, Consolas, monospace";

/// The Okabe-Ito colours, which readers with any common colour blindness can tell apart.
/// Pair them with shapes or words for greyscale.
pub const PALETTE: [(u8, u8, u8); 8] = [
    (0, 114, 178),
    (230, 159, 0),
    (0, 158, 115),
    (213, 94, 0),
    (86, 180, 233),
    (204, 121, 167),
    (0, 0, 0),
    (240, 228, 66),
];

/// The width of `text`, in pixels, at a font size in pixels.
pub fn text_width(text: &str, font_size: f64) -> f64 {
    const ADVANCE_PER_EM: f64 = 0.6021;
    text.chars().count() as f64 * font_size * ADVANCE_PER_EM
}

/// `text` as it must be written inside HTML or SVG, in content or in a quoted attribute.
pub fn escape(text: &str) -> std::borrow::Cow<'_, str> {
    html_escape::encode_quoted_attribute(text)
}

/// `text` as HTML, with what stands between pairs of backticks set as code.
pub fn with_code(text: &str) -> String {
    let text = escape(text);
    if text.matches('`').count() % 2 == 1 {
        return text.into_owned();
    }
    let parts = text.split('`').enumerate();
    parts
        .map(|(index, part)| {
            if index % 2 == 1 {
                format!("<code>{part}</code>")
            } else {
                part.to_owned()
            }
        })
        .collect()
}

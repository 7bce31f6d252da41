//! Keeps an author's colours readable in both themes.

use svgtypes::Color;

/// The luminance at which black and white have the same contrast.
const MIDDLE: f32 = 0.18;

/// Inline `declarations` as a style, with whatever they need to be read on a light or a dark page.
///
/// Every colour of the page is a `light-dark()`, so a box that sets its own background needs only
/// to say which of the two it is.
pub fn in_any_theme(declarations: &[(&str, &str)]) -> String {
    let is = |name: &str, wanted: &str| name.eq_ignore_ascii_case(wanted);
    let ground = (declarations.iter().rev())
        .filter(|(name, _)| is(name, "background") || is(name, "background-color"))
        .find_map(|(_, value)| first_opaque_colour(value));
    let mut style = Vec::from_iter(ground.map(|ground| {
        let scheme = if is_dark(ground) { "dark" } else { "light" };
        format!("color-scheme:{scheme};color:light-dark(#000,#fff)")
    }));
    for (name, value) in declarations {
        style.push(format!("{name}:{value}"));
        if ground.is_none() && is(name, "color") && first_opaque_colour(value).is_some_and(is_dark)
        {
            let ink = value.trim_end_matches("!important");
            style.push(format!(
                "color:light-dark({ink},oklch(from {ink} 0.8 c h)){}",
                &value[ink.len()..]
            ));
        }
    }
    style.join(";")
}

/// The colour that `value` is, or the first that it holds, as a gradient does.
fn first_opaque_colour(value: &str) -> Option<Color> {
    let starts = value.match_indices([' ', ',', '(']).map(|(at, _)| at + 1);
    let colours = [0].into_iter().chain(starts).take(16).filter_map(|start| {
        let rest = &value[start..];
        let word = rest.split([' ', ',', ')', '!']).next()?;
        let call = rest.split_inclusive(')').next()?;
        word.parse().or_else(|_| call.parse()).ok()
    });
    colours.into_iter().find(|it: &Color| it.alpha >= 128)
}

fn is_dark(colour: Color) -> bool {
    let linear = |channel: u8| (f32::from(channel) / 255.0).powf(2.2);
    0.2126 * linear(colour.red) + 0.7152 * linear(colour.green) + 0.0722 * linear(colour.blue)
        < MIDDLE
}

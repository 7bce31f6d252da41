//! Untrusted HTML to HTML that can neither run a script nor load anything.

use super::images::{Pictures, extract_inline_svg};
use super::links::Links;
use super::{colours, highlight};
use dispatch_lab::render::style::escape;
use regex::{Captures, Regex};
use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

const MATH_TAGS: &str = "math menclose merror mfrac mi mmultiscripts mn mo mover mpadded mphantom \
    mprescripts mroot mrow mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder \
    munderover";

/// Kept besides ammonia's own list.
const TEXT_TAGS: &str = "address big font label section tfoot";

/// The boxes that JupyterLab colours.
const ALERTS: &str = "alert alert-danger alert-info alert-success alert-warning";

const ATTRIBUTES: &str = "id style align valign width height open color \
    accent accentunder columnalign columnspacing depth display displaystyle fence largeop \
    linethickness lspace mathbackground mathcolor mathsize mathvariant maxsize minsize \
    movablelimits notation rspace scriptlevel separator stretchy symmetric voffset";

/// Nothing here lifts an element out of its own output, as `position` would.
const STYLE_PROPERTIES: &str = "align-items background background-color border border-bottom \
    border-collapse border-color border-left border-radius border-right border-spacing \
    border-style border-top border-width box-sizing color column-gap display flex flex-direction \
    flex-wrap float font font-family font-size font-style font-variant-numeric font-weight gap \
    grid-template-columns height justify-content letter-spacing line-height list-style-type margin \
    margin-bottom margin-left margin-right margin-top max-width min-width opacity overflow \
    overflow-wrap overflow-x padding padding-bottom padding-left padding-right padding-top \
    table-layout text-align text-decoration text-indent text-transform vertical-align white-space \
    width word-break";

/// The only functions that a style may call. None of them takes an address.
const STYLE_FUNCTIONS: &str = "calc color-mix hsl hsla linear-gradient max min minmax repeat rgb \
    rgba var";

/// Parsing takes time with the square of the depth, so deeper HTML is shown as its source.
const DEEPEST_NESTING: usize = 1000;

const UNCLOSED: &str = "br col dd dt hr img li p td th tr wbr";

/// Cleans `html`, embedding the pictures that `pictures` has and naming all others.
pub fn clean(html: &str, pictures: Pictures, links: Links) -> String {
    if is_too_deep(html) {
        return format!("<pre>{}</pre>", escape(html));
    }
    let mut builder = allowed();
    builder.attribute_filter(
        move |element, attribute, value| match (element, attribute) {
            ("img", "src") => pictures.embed(value).map(Cow::Owned),
            (_, "href") => links.resolve(value).map(Cow::Owned),
            (_, "cite") => None,
            (_, "style") => Some(plain_style(value).into()),
            _ => Some(value.into()),
        },
    );
    name_missing_pictures(&builder.clean(&extract_inline_svg(html)).to_string())
}

/// What stands for a picture whose description is the HTML `alt`.
pub fn missing_picture(alt: &str) -> String {
    let colon = if alt.is_empty() { "" } else { ": " };
    format!("[picture not included{colon}{alt}]")
}

/// Whether `name` is an element that honest HTML leaves open.
pub fn is_unclosed(name: &str) -> bool {
    is_among(UNCLOSED, name)
}

/// `html` is ammonia's, so each attribute has one form.
fn name_missing_pictures(html: &str) -> String {
    replace_images(html, |image| {
        let alt = html_escape::decode_html_entities(attribute(image, "alt").unwrap_or_default());
        (attribute(image, "src").is_none()).then(|| missing_picture(&escape(&alt)))
    })
}

/// Clean `html` with each `img` tag replaced by what `replacement` gives for it, if anything.
pub fn replace_images(html: &str, replacement: impl Fn(&str) -> Option<String>) -> String {
    static IMAGE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"<img(?: [a-z]+="[^"]*")*>"#).expect("the pattern is valid"));
    let replace = |image: &Captures| replacement(&image[0]).unwrap_or_else(|| image[0].to_owned());
    IMAGE.replace_all(html, replace).into_owned()
}

/// The value of an attribute in a clean `tag`.
pub fn attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    let mut pieces = tag.split('"');
    let mut pairs = std::iter::from_fn(|| pieces.next().zip(pieces.next()));
    let start = format!(" {name}=");
    pairs.find_map(|(before, value)| before.ends_with(&start).then_some(value))
}

/// Whether `name` is an element that survives cleaning.
pub fn is_element(name: &str) -> bool {
    static ELEMENTS: LazyLock<HashSet<&str>> = LazyLock::new(|| allowed().clone_tags());
    ELEMENTS.contains(name.to_ascii_lowercase().as_str())
}

fn allowed() -> ammonia::Builder<'static> {
    let mut builder = ammonia::Builder::default();
    builder
        .add_tags(
            MATH_TAGS
                .split_whitespace()
                .chain(TEXT_TAGS.split_whitespace()),
        )
        .add_generic_attributes(ATTRIBUTES.split_whitespace())
        .add_tag_attributes("a", ["name"])
        .add_allowed_classes("span", highlight::classes())
        .add_allowed_classes("div", ALERTS.split_whitespace())
        .add_allowed_classes("mrow", ["phrase"])
        .url_schemes(["http", "https", "mailto", "data", "attachment"].into());
    builder
}

fn is_too_deep(html: &str) -> bool {
    let mut depth = 0_usize;
    html.split('<').skip(1).any(|tag| {
        let mut words = (tag.trim_start_matches('/')).split(|c: char| !c.is_ascii_alphanumeric());
        match words.next().unwrap_or_default() {
            name if !is_element(name) || is_unclosed(name) => {}
            _ if tag.starts_with('/') => depth = depth.saturating_sub(1),
            _ => depth += 1,
        }
        depth > DEEPEST_NESTING
    })
}

fn is_among(list: &str, name: &str) -> bool {
    (list.split_whitespace()).any(|known| known.eq_ignore_ascii_case(name.trim()))
}

/// The declarations that set a known property, with known functions and no escapes.
/// Ammonia's own filter is not used, because it drops the arguments of `rgba`.
fn plain_style(style: &str) -> String {
    let is_plain = |(property, value): &(&str, &str)| {
        let mut functions = (value.match_indices('('))
            .filter_map(|(at, _)| value[..at].rsplit([' ', ',', '(']).next());
        is_among(STYLE_PROPERTIES, property)
            && !value.contains(['\\', '{', '}', ':'])
            && functions.all(|name| is_among(STYLE_FUNCTIONS, name))
    };
    let declarations = (style.split(';').filter_map(|it| it.split_once(':')))
        .map(|(property, value)| (property.trim(), value.trim()));
    colours::in_any_theme(&Vec::from_iter(declarations.filter(is_plain)))
}

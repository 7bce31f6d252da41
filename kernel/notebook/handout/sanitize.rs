//! Untrusted HTML to HTML that can neither run a script nor load anything.

use super::highlight;
use super::images::{Sources, extract_inline_svg};
use dispatch_lab::render::style::escape;
use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

const MATH_TAGS: &str = "math merror mfrac mi mmultiscripts mn mo mover mpadded mphantom \
    mprescripts mroot mrow mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder \
    munderover";

const ATTRIBUTES: &str = "id style align valign width height open color \
    accent display displaystyle largeop linethickness lspace mathvariant maxsize minsize \
    movablelimits rspace scriptlevel stretchy symmetric";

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

/// Elements that honest HTML leaves open.
const UNCLOSED: &str = "br col dd dt hr img li p td th tr wbr";

/// Cleans `html`, embedding the pictures that `sources` has and dropping all others.
pub fn clean(html: &str, sources: Sources) -> String {
    if is_too_deep(html) {
        return format!("<pre>{}</pre>", escape(html));
    }
    let mut builder = allowed();
    builder.attribute_filter(
        move |element, attribute, value| match (element, attribute) {
            ("img", "src") => sources.embed(value).map(Cow::Owned),
            (_, "href" | "cite") => is_link(value).then_some(value.into()),
            (_, "style") => Some(plain_style(value).into()),
            _ => Some(value.into()),
        },
    );
    builder.clean(&extract_inline_svg(html)).to_string()
}

/// Whether `name` is an element that survives cleaning.
pub fn is_element(name: &str) -> bool {
    static ELEMENTS: LazyLock<HashSet<&str>> = LazyLock::new(|| allowed().clone_tags());
    ELEMENTS.contains(name.to_ascii_lowercase().as_str())
}

fn allowed() -> ammonia::Builder<'static> {
    let mut builder = ammonia::Builder::default();
    builder
        .add_tags(MATH_TAGS.split_whitespace().chain(["tfoot", "font"]))
        .add_generic_attributes(ATTRIBUTES.split_whitespace())
        .add_tag_attributes("a", ["name"])
        .add_allowed_classes("span", highlight::classes())
        .url_schemes(["http", "https", "mailto", "data", "attachment"].into());
    builder
}

fn is_too_deep(html: &str) -> bool {
    let mut depth = 0_usize;
    html.split('<').skip(1).any(|tag| {
        let mut words = (tag.trim_start_matches('/')).split(|c: char| !c.is_ascii_alphanumeric());
        match words.next().unwrap_or_default() {
            name if !is_element(name) || is_among(UNCLOSED, name) => {}
            _ if tag.starts_with('/') => depth = depth.saturating_sub(1),
            _ => depth += 1,
        }
        depth > DEEPEST_NESTING
    })
}

fn is_among(list: &str, name: &str) -> bool {
    (list.split_whitespace()).any(|known| known.eq_ignore_ascii_case(name.trim()))
}

/// Whether `address` may be followed on a click. The other allowed schemes are for pictures.
fn is_link(address: &str) -> bool {
    ammonia::Url::parse(address).map_or(true, |url| !matches!(url.scheme(), "data" | "attachment"))
}

/// The declarations that set a known property, with known functions and no escapes.
/// Ammonia's own filter is not used, because it drops the arguments of `rgba`.
fn plain_style(style: &str) -> String {
    let is_plain = |declaration: &&str| {
        let (property, value) = declaration.split_once(':').unwrap_or_default();
        let mut functions = (value.match_indices('('))
            .filter_map(|(at, _)| value[..at].rsplit([' ', ',', '(']).next());
        is_among(STYLE_PROPERTIES, property)
            && !value.contains(['\\', '{', '}', ':'])
            && functions.all(|name| is_among(STYLE_FUNCTIONS, name))
    };
    let kept: Vec<&str> = style.split(';').filter(is_plain).collect();
    kept.join(";")
}

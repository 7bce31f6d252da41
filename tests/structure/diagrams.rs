//! Diagrams of hard cases: nothing overlaps, nothing is clipped, and no fact is lost.

use crate::{hierarchies, layouts, vtables};
use dispatch_lab::display::{Artifact, Show};
use dispatch_lab::render::style::text_width;
use dispatch_lab::render::{Rendered, render};
use dispatch_lab::toolchain::Source;
use resvg::usvg::roxmltree::{Document, Node};

/// Left, top, right and bottom.
type Bounds = [f64; 4];

/// No two labels overlap, each lies wholly inside or outside each box, and all are on the page.
pub fn check_tidy(rendered: &Rendered) {
    let document = Document::parse(rendered.svg.as_ref().unwrap()).unwrap();
    let number = |node: Node, name| node.attribute(name).unwrap().parse::<f64>().unwrap();
    let page = document.root_element();
    let size = number(page, "font-size");
    let placed =
        |tag| (page.descendants()).filter(move |it| it.has_tag_name(tag) && it.has_attribute("x"));
    let labels: Vec<(Bounds, &str)> = placed("text")
        .map(|node| {
            let (x, y, text) = (number(node, "x"), number(node, "y"), node.text().unwrap());
            (
                [
                    x,
                    y - size * 0.8,
                    x + text_width(text, size),
                    y + size * 0.2,
                ],
                text,
            )
        })
        .collect();
    let boxes: Vec<Bounds> = placed("rect")
        .map(|node| {
            let [x, y, width, height] =
                ["x", "y", "width", "height"].map(|name| number(node, name));
            [x, y, x + width, y + height]
        })
        .collect();
    let overlap = |a: Bounds, b: Bounds| a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
    let inside =
        |a: Bounds, b: Bounds| b[0] <= a[0] && b[1] <= a[1] && a[2] <= b[2] && a[3] <= b[3];
    let whole = [
        0.0,
        0.0,
        number(page, "width") - 12.0,
        number(page, "height") - 12.0,
    ];
    assert!(!labels.is_empty());
    for (index, (label, text)) in labels.iter().enumerate() {
        assert!(inside(*label, whole), "`{text}` is clipped");
        for (other, its_text) in &labels[..index] {
            assert!(!overlap(*label, *other), "`{text}` overlaps `{its_text}`");
        }
        let crosses = |it: &Bounds| overlap(*label, *it) && !inside(*label, *it);
        assert!(!boxes.iter().any(crosses), "`{text}` crosses an edge");
    }
}

/// Drawn as the kernel draws it, after a trip through JSON.
fn draw(value: impl Show) -> Rendered {
    let json = serde_json::to_string(&value.artifact()).unwrap();
    render(serde_json::from_str::<Artifact>(&json).unwrap())
        .unwrap()
        .remove(0)
}

fn methods(count: usize) -> String {
    (0..count)
        .map(|index| format!("virtual void method_{index}(T&, int) {{}}"))
        .collect()
}

#[test]
fn long_names_and_forty_slots_fit() {
    let text = format!(
        "template <class... T> struct a_list_of_several_types {{}};
         template <class T> struct Wide {{ T value; {} }};
         template <class T> struct Other {{ virtual void other(T) {{}} }};
         using Pair = a_list_of_several_types<unsigned long long, long double>;
         using Long = a_list_of_several_types<Pair, Pair, Pair, Pair>;
         struct Both : Wide<Long>, virtual Other<Long> {{ void other(Long) override {{}} }};",
        methods(40)
    );
    let source = Source::new("wide.cpp", text).unwrap();
    for types in [
        "Both",
        "Wide<Long> Both Other<a_list_of_several_types<Pair, Pair, Long>> Pair",
    ] {
        check_tidy(&draw(layouts(&source, types)));
        let tables = draw(vtables(&source, types));
        check_tidy(&tables);
        assert!(tables.text.contains("method_39") && tables.text.contains("thunk: this -"));
    }
}

#[test]
fn random_hierarchies_fit() {
    for seed in 0..6 {
        let source = Source::new("random.cpp", hierarchies::generate(seed).text).unwrap();
        let all = vtables(&source, "K0 K1 K2 K3 K4 K5 K6 K7 K8");
        check_tidy(&draw(&all));
        check_tidy(&draw(&all["K8"]));
    }
}

#[test]
fn rust_tables_and_enums_fit() {
    let source = Source::new("empty.rs", "").unwrap();
    check_tidy(&draw(vtables(
        &source,
        "std::io::Error as std::error::Error, () as Send",
    )));
    check_tidy(&draw(layouts(
        &source,
        "std::borrow::Cow<'static, str>, (), std::net::SocketAddr",
    )));
}

#[test]
fn a_huge_table_is_text_only() {
    let text = format!("template <class T> struct Huge {{ {} }};", methods(500));
    let huge = draw(vtables(
        &Source::new("huge.cpp", text).unwrap(),
        "Huge<int>",
    ));
    assert!(huge.svg.is_none() && huge.text.contains("method_499"));
}

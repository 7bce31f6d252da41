//! LaTeX as MathML, through KaTeX.
//!
//! KaTeX writes MathML 3, and browsers have only MathML Core. What Core lacks is made up for here
//! and in `math.css`.

use super::formulas::Formula;
use super::macros::{self, Expanded};
use dispatch_lab::render::style::escape;
use katex::dom_tree::HtmlDomNode;
use katex::mathml_tree::{MathDomNode, MathNode, MathNodeType};
use katex::parser::parse_node::{ParseNode, ParseNodeArrayTag};
use katex::tree::VirtualNode;
use katex::{KatexContext, OutputFormat, Settings, StrictMode, StrictSetting};
use regex::{Captures, Regex};
use std::collections::{HashMap, VecDeque};
use std::fmt::Write;
use std::sync::LazyLock;

/// Longer formulas are shown as their source.
const LONGEST_FORMULA: usize = 10_000;
/// A formula of more terms than this may take several lines.
const MOST_UNBROKEN_TERMS: usize = 16;
const BREAKS_BEFORE: &str = "=+−<>≤≥≈≠≡→⇒⟹×⋅";

/// Environments that KaTeX lacks, with the nearest that it has, and that one's argument.
const ENVIRONMENTS: [(&str, &str, &str); 4] = [
    ("eqnarray", "darray", "{rcl}"),
    ("multline", "gather*", ""),
    ("flalign", "align*", ""),
    ("displaymath", "equation*", ""),
];

/// The alphabets that CSS cannot select: where `A` is, and the letters that Unicode has elsewhere.
const ALPHABETS: [(&str, u32, &str, &str); 3] = [
    ("double-struck", 0x1d538, "CHNPQRZ", "ℂℍℕℙℚℝℤ"),
    ("fraktur", 0x1d504, "CHIRZ", "ℭℌℑℜℨ"),
    ("script", 0x1d49c, "BEFHILMRego", "ℬℰℱℋℐℒℳℛℯℊℴ"),
];

/// Typesets the formulas of one notebook, in order, since each may define macros for the rest.
pub struct Typesetter {
    /// Made on first use, which most notebooks never come to.
    katex: Option<KatexContext>,
    settings: Settings,
    expanded: Expanded,
    /// The `\tag` of each `\label`.
    labels: HashMap<String, String>,
}

impl Typesetter {
    pub fn new() -> Self {
        let expanded = Expanded::default();
        let settings = Settings::builder()
            .macros(macros::initial(&expanded))
            .output(OutputFormat::Mathml)
            .strict(StrictSetting::Mode(StrictMode::Ignore))
            .global_group(true)
            .max_size(20.0);
        Self {
            katex: None,
            settings: settings.build(),
            expanded,
            labels: HashMap::new(),
        }
    }

    /// The formula as MathML, or as its source if it cannot be typeset.
    pub fn typeset(&mut self, formula: &Formula) -> String {
        let source = || format!("<code>{}</code>", escape(&formula.source));
        if formula.latex.len() > LONGEST_FORMULA {
            return source();
        }
        let latex = self.with_references(&with_known_environments(&formula.latex));
        // KaTeX takes `align` and `\tag` only in a display, and MathJax takes them anywhere.
        let Some(body) =
            (self.body(&latex, formula.is_display)).or_else(|| self.body(&latex, true))
        else {
            return source();
        };
        let display = if formula.is_display {
            "block"
        } else {
            "inline"
        };
        format!("<math display=\"{display}\">{body}</math>")
    }

    fn body(&mut self, latex: &str, is_display: bool) -> Option<String> {
        let katex = self.katex.get_or_insert_with(KatexContext::default);
        self.expanded.reset();
        self.settings.display_mode = is_display;
        let build = |nodes: &[ParseNode]| {
            let span = katex::build_tree::build_tree(katex, nodes, "", &self.settings).ok()?;
            let HtmlDomNode::MathML(math) = span.children.first()? else {
                return None;
            };
            let semantics = math.children.first()?.as_math_node()?;
            semantics.children.first()?.as_math_node().cloned()
        };
        let nodes = katex::parse(katex, latex, &self.settings).ok()?;
        let tags = nodes.iter().flat_map(|node| match node {
            ParseNode::Array(array) => array.tags.as_deref().unwrap_or_default(),
            _ => &[],
        });
        // JupyterLab numbers only the rows that have a `\tag`.
        let tags = tags.filter(|tag| tag.is_true()).map(|tag| match tag {
            ParseNodeArrayTag::Nodes(nodes) => build(nodes),
            ParseNodeArrayTag::Bool(_) => None,
        });
        let mut writer = Writer {
            html: String::new(),
            tags: tags.collect(),
        };
        writer.root(&build(&nodes)?);
        Some(writer.html)
    }

    fn with_references(&mut self, latex: &str) -> String {
        static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\\(tag|label|ref|eqref)\*?\{([^{}]*)\}").expect("the pattern is valid")
        });
        for row in latex.split(r"\\") {
            let argument = |name| {
                let found = COMMAND.captures_iter(row).find(|it| &it[1] == name);
                found.map(|it| it[2].to_owned())
            };
            self.labels.extend(argument("label").zip(argument("tag")));
        }
        let resolved = COMMAND.replace_all(latex, |found: &Captures| {
            let tag = self.labels.get(&found[2]).map_or("???", String::as_str);
            match &found[1] {
                "ref" => format!(r"\text{{{tag}}}"),
                "eqref" => format!(r"\text{{({tag})}}"),
                _ => found[0].to_owned(),
            }
        });
        resolved.into_owned()
    }
}

fn with_known_environments(latex: &str) -> String {
    let mut latex = latex.to_owned();
    for (name, known, argument) in ENVIRONMENTS {
        for star in ["", "*"] {
            let (name, known) = (format!("{{{name}{star}}}"), format!("{{{known}}}"));
            latex = latex
                .replace(
                    &format!(r"\begin{name}"),
                    &format!(r"\begin{known}{argument}"),
                )
                .replace(&format!(r"\end{name}"), &format!(r"\end{known}"));
        }
    }
    latex
}

struct Writer {
    html: String,
    /// For each numbered row that is still to come. KaTeX leaves them out of its MathML.
    tags: VecDeque<Option<MathNode>>,
}

impl Writer {
    /// A browser breaks no line inside a formula, so a long one is written as a list of phrases.
    fn root(&mut self, root: &MathNode) {
        if root.node_type != MathNodeType::Mrow || root.children.len() <= MOST_UNBROKEN_TERMS {
            return self.element(root, "");
        }
        let is_joined = |before: &MathDomNode, after: &MathDomNode| {
            let follows_operand = operator(before).is_none_or(|sign| ")]}!".contains(sign));
            !(follows_operand && operator(after).is_some_and(|it| BREAKS_BEFORE.contains(it)))
        };
        for (index, phrase) in root.children.chunk_by(is_joined).enumerate() {
            self.html += "<mrow class=\"phrase\">";
            // After an empty operand, the sign is not taken for a prefix.
            self.html += if index > 0 { "<mi></mi>" } else { "" };
            self.nodes(phrase, "");
            self.html += "</mrow>";
        }
    }

    /// Core puts no space around the name of a function, and would set `n \log n` as one word.
    fn nodes(&mut self, nodes: &[MathDomNode], variant: &str) {
        for (index, node) in nodes.iter().enumerate() {
            if variant.is_empty() && is_function(node) {
                let is_operand = |it: &MathDomNode| operator(it).is_none();
                let [before, after] = [index.checked_sub(1), Some(index + 1)]
                    .map(|at| at.and_then(|at| nodes.get(at)).is_some_and(is_operand))
                    .map(|is_spaced| if is_spaced { "0.17em" } else { "0" });
                let _ = write!(self.html, "<mrow style=\"padding:0 {after} 0 {before}\">");
                self.node(node, variant);
                self.html += "</mrow>";
            } else {
                self.node(node, variant);
            }
        }
    }

    fn node(&mut self, node: &MathDomNode, variant: &str) {
        match node {
            MathDomNode::Math(element) => self.element(element, ""),
            MathDomNode::Text(text) => {
                let letters = text.text.chars().map(|it| in_alphabet(it, variant));
                self.html += &escape(&String::from_iter(letters));
            }
            MathDomNode::Space(space) => self.html += &space.to_markup().unwrap_or_default(),
            MathDomNode::Fragment(fragment) => self.nodes(&fragment.children, variant),
        }
    }

    fn element(&mut self, element: &MathNode, more_attributes: &str) {
        let name = element.node_type.as_ref();
        // Few fonts can stretch the bar of `\overline` and `\underline`.
        if let ("mover" | "munder", [base, bar]) = (name, &element.children[..])
            && operator(bar) == Some("‾")
        {
            let side = if name == "mover" { "top" } else { "bottom" };
            let _ = write!(
                self.html,
                "<mrow style=\"border-{side}:1px solid;padding-{side}:0.1em\">"
            );
            self.node(base, "");
            self.html += "</mrow>";
            return;
        }
        let _ = write!(self.html, "<{name}{more_attributes}");
        let mut attributes = Vec::from_iter(&element.attributes);
        attributes.sort();
        for (attribute, value) in attributes {
            let _ = write!(self.html, " {attribute}=\"{}\"", escape(value));
        }
        self.html += ">";
        if element.node_type == MathNodeType::Mtable {
            self.rows(element);
        } else {
            self.nodes(&element.children, attribute(element, "mathvariant"));
        }
        let _ = write!(self.html, "</{name}>");
    }

    /// Core reads no alignment and no rules from a table, so each cell is told its own.
    fn rows(&mut self, table: &MathNode) {
        let list = |name| Vec::from_iter(attribute(table, name).split_whitespace());
        let [sides, column_rules, row_rules] = ["columnalign", "columnlines", "rowlines"].map(list);
        let rule = |side: &str, kind: Option<&&str>| {
            kind.map_or_else(String::new, |kind| format!("border-{side}:1px {kind};"))
        };
        let is = |cell: &MathNode, class: &str| cell.classes.iter().any(|own| own == class);
        for (row, cells) in elements(table).enumerate() {
            self.html += "<mtr>";
            let cells = elements(cells).filter(|cell| !is(cell, "mtr-glue"));
            for (column, cell) in cells.enumerate() {
                if is(cell, "mml-eqn-num") {
                    if let Some(tag) = self.tags.pop_front().flatten() {
                        self.html += "<mtd style=\"padding-left:2em\">";
                        self.element(&tag, "");
                        self.html += "</mtd>";
                    }
                    continue;
                }
                let side = sides.get(column).or(sides.last()).unwrap_or(&"center");
                let rules =
                    rule("right", column_rules.get(column)) + &rule("bottom", row_rules.get(row));
                self.element(cell, &format!(" columnalign=\"{side}\" style=\"{rules}\""));
            }
            self.html += "</mtr>";
        }
    }
}

/// The sign, if `node` is an operator.
fn operator(node: &MathDomNode) -> Option<&str> {
    let node = node.as_math_node()?;
    let text = node.children.first()?.as_text_node()?;
    (node.node_type == MathNodeType::Mo).then_some(&text.text)
}

/// Whether `node` is a name such as `\log`, with or without scripts.
fn is_function(node: &MathDomNode) -> bool {
    let is_name =
        |parts: &[MathDomNode]| parts.len() == 2 && operator(&parts[1]) == Some("\u{2061}");
    match node {
        MathDomNode::Fragment(fragment) => is_name(&fragment.children),
        MathDomNode::Math(element) => {
            let has_base = matches!(
                element.node_type.as_ref(),
                "msub" | "msup" | "msubsup" | "munder"
            );
            is_name(&element.children)
                || (has_base && element.children.first().is_some_and(is_function))
        }
        MathDomNode::Text(_) | MathDomNode::Space(_) => false,
    }
}

fn elements(parent: &MathNode) -> impl Iterator<Item = &MathNode> {
    parent.children.iter().filter_map(MathDomNode::as_math_node)
}

fn attribute<'a>(element: &'a MathNode, name: &str) -> &'a str {
    element.attributes.get(name).map_or("", String::as_str)
}

fn in_alphabet(letter: char, variant: &str) -> char {
    let Some((_, first, plain, apart)) = ALPHABETS.iter().find(|it| it.0 == variant) else {
        return letter;
    };
    if let Some(index) = plain.find(letter) {
        return apart.chars().nth(index).unwrap_or(letter);
    }
    let code = match letter {
        'A'..='Z' => first + (letter as u32 - 'A' as u32),
        'a'..='z' => first + 26 + (letter as u32 - 'a' as u32),
        '0'..='9' if variant == "double-struck" => 0x1d7d8 + (letter as u32 - '0' as u32),
        _ => return letter,
    };
    char::from_u32(code).unwrap_or(letter)
}

//! One replaceable definition: an item, one name of a `use`, or one member of an inherent `impl`.

use super::header::Header;
use super::macros::{self, Macros};
use super::statics::Exporter;
use super::{
    BODY_START, Generated, Mentions, Names, Origin, Static, normalised, plain_name, tokens_of,
};
use ra_ap_syntax::ast::{self, HasName};
use ra_ap_syntax::{AstNode, SyntaxKind, SyntaxNode, TextRange};
use std::ops::Range;
use std::sync::Arc;

/// Attributes and derives that make no item of another name, and that only matter where the item is used.
const QUIET_ATTRIBUTES: &str = "allow warn deny forbid expect doc inline cold repr must_use deprecated \
    non_exhaustive track_caller macro_export derive Clone Copy Debug Default Eq Hash Ord PartialEq PartialOrd";

#[derive(Debug)]
pub struct Definition {
    pub kind: Kind,
    /// How to name it to the user, such as `impl Shape for Circle`.
    pub label: String,
    pub names: Names,
    /// The methods, constants and types of a trait or a trait's `impl`, as `.name`.
    pub members: Names,
    /// Those members that are not methods, and so can decide a layout.
    pub data_members: Names,
    pub mentions: Mentions,
    pub statics: Vec<Static>,
    /// Whether it can matter to code that does not mention it.
    pub has_hidden_effects: bool,
    pub has_inner_impls: bool,
    /// Equal for two spellings of the same definition.
    pub tokens: String,
    /// As the user wrote it.
    pub plain: String,
    /// As it is compiled.
    pub text: Generated,
    pub origin: Arc<Origin>,
    pub line: usize,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// A struct, an enum or a union.
    Type,
    Alias,
    Trait,
    /// A function, a constant or a static.
    Value,
    /// Holds the rules.
    Macro(String),
    Module,
    /// A `use` or an `extern crate`; with no name, a glob or an `as _`.
    Import,
    Member(Header),
    Impl(Header),
    /// A call of a macro that cannot be looked into, or an `extern` block.
    Opaque,
    CrateAttribute,
}

/// Makes the definitions of one stretch of a cell.
pub struct Reader<'a> {
    pub origin: &'a Arc<Origin>,
    pub range: Range<usize>,
    /// If not, the nodes are of other text, such as a macro's expansion.
    pub is_verbatim: bool,
    pub macros: &'a Macros<'a>,
}

impl Definition {
    /// Whether this takes the place of `old`, from an earlier cell.
    pub fn replaces(&self, old: &Self) -> bool {
        let shares_a_name = !self.names.is_disjoint(&old.names);
        match (&self.kind, &old.kind) {
            _ if self.tokens == old.tokens => true,
            (Kind::Impl(new), Kind::Impl(old)) => new.written == old.written,
            (Kind::Member(new), Kind::Member(old)) => shares_a_name && new.loose == old.loose,
            (new, old) => {
                shares_a_name
                    && new
                        .namespace()
                        .zip(old.namespace())
                        .is_none_or(|(new, old)| new == old)
            }
        }
    }

    /// Whether this is meant to take the place of `old`, given that the compiler finds them in conflict.
    pub fn supersedes(&self, old: &Self) -> bool {
        match (&self.kind, &old.kind) {
            (Kind::Impl(new), Kind::Impl(old)) => new.loose == old.loose,
            (Kind::Type | Kind::Opaque, Kind::Impl(_) | Kind::Member(_)) | (_, Kind::Opaque) => {
                true
            }
            _ => !self.names.is_disjoint(&old.names),
        }
    }
}

impl Kind {
    /// `None` is any.
    fn namespace(&self) -> Option<u8> {
        match self {
            Self::Type | Self::Alias | Self::Trait | Self::Module => Some(0),
            Self::Value => Some(1),
            Self::Macro(_) => Some(2),
            _ => None,
        }
    }
}

impl Reader<'_> {
    pub fn read(&self, node: &SyntaxNode) -> Vec<Definition> {
        let whole = |kind: Kind| vec![self.define(kind, node, &[node.text_range()], node)];
        let Some(item) = ast::Item::cast(node.clone()) else {
            return whole(if node.kind() == SyntaxKind::ATTR {
                Kind::CrateAttribute
            } else {
                Kind::Opaque
            });
        };
        match item {
            ast::Item::Use(import) => self.read_imports(&import),
            ast::Item::Impl(block) if block.trait_().is_some() => {
                whole(Kind::Impl(Header::of(&block)))
            }
            ast::Item::Impl(block) => self.read_members(&block),
            ast::Item::Struct(_) | ast::Item::Enum(_) | ast::Item::Union(_) => whole(Kind::Type),
            ast::Item::TypeAlias(_) => whole(Kind::Alias),
            ast::Item::Trait(_) => whole(Kind::Trait),
            ast::Item::Fn(_) | ast::Item::Const(_) | ast::Item::Static(_) => whole(Kind::Value),
            ast::Item::MacroRules(rules) => whole(Kind::Macro(
                rules
                    .token_tree()
                    .as_ref()
                    .map(macros::inside)
                    .unwrap_or_default(),
            )),
            ast::Item::Module(_) => whole(Kind::Module),
            ast::Item::ExternCrate(_) => whole(Kind::Import),
            _ => whole(Kind::Opaque),
        }
    }

    /// The definitions of `code`, which stands for this stretch.
    pub fn read_other(&self, code: &str) -> Vec<Definition> {
        let reader = Reader {
            range: self.range.clone(),
            is_verbatim: false,
            ..*self
        };
        let (nodes, _) = super::parse_body(code);
        let items = nodes
            .iter()
            .map(|node| macros::call_in(node).map_or(node.clone(), |call| call.syntax().clone()));
        let definitions = items.flat_map(|node| match ast::Use::cast(node.clone()) {
            Some(_) => vec![reader.define(Kind::Import, &node, &[node.text_range()], &node)],
            None => reader.read(&node),
        });
        definitions.collect()
    }

    fn read_imports(&self, import: &ast::Use) -> Vec<Definition> {
        let Some(tree) = import.use_tree() else {
            return Vec::new();
        };
        let before_tree =
            usize::from(tree.syntax().text_range().start() - import.syntax().text_range().start());
        let start = &import.to_string()[..before_tree];
        let leaves = tree.syntax().descendants().filter_map(ast::UseTree::cast);
        let lines = leaves
            .filter(|leaf| leaf.use_tree_list().is_none())
            .map(|leaf| {
                let outer = leaf
                    .syntax()
                    .ancestors()
                    .skip(1)
                    .filter_map(|node| ast::UseTree::cast(node)?.path());
                let mut parts: Vec<String> = outer.map(|path| path.to_string()).collect();
                parts.reverse();
                parts.push(leaf.to_string());
                let path = format!("{};", parts.join("::"))
                    .replace("::self;", ";")
                    .replace("::self as ", " as ");
                format!("{start}{path}")
            });
        self.read_other(&lines.collect::<String>())
    }

    fn read_members(&self, block: &ast::Impl) -> Vec<Definition> {
        let Some(list) = block.assoc_item_list() else {
            return Vec::new();
        };
        let whole = block.syntax().text_range();
        let one = ra_ap_syntax::TextSize::from(1);
        let opening = TextRange::new(whole.start(), list.syntax().text_range().start() + one);
        let closing = TextRange::new(whole.end() - one, whole.end());
        let member = |item: ast::AssocItem| {
            let parts = [opening, item.syntax().text_range(), closing];
            self.define(
                Kind::Member(Header::of(block)),
                block.syntax(),
                &parts,
                item.syntax(),
            )
        };
        list.assoc_items().map(member).collect()
    }

    /// The definition made of the `parts` of `node`, of which `core` is the one that names it.
    fn define(
        &self,
        kind: Kind,
        node: &SyntaxNode,
        parts: &[TextRange],
        core: &SyntaxNode,
    ) -> Definition {
        let is_included = |range: TextRange| parts.iter().any(|part| part.contains_range(range));
        let mut mentions = Mentions::of(core);
        let header_nodes = node
            .children()
            .filter(|child| core != node && is_included(child.text_range()));
        header_nodes.for_each(|child| mentions.extend(&Mentions::of(&child)));
        for parameter in node
            .children()
            .filter_map(ast::GenericParamList::cast)
            .flat_map(|list| list.type_or_const_params())
        {
            mentions
                .all
                .remove(&name_of(parameter.syntax()).unwrap_or_default());
        }
        let names = names_of(&kind, core);
        let label = label(&kind, core, &names);
        let mut exporter = Exporter {
            owner: &label,
            macros: self.macros,
            found: Vec::new(),
        };
        let (plain, text) = self.write(node, parts, exporter.edits(core, 0));
        let members = |keep: fn(&SyntaxNode) -> bool| -> Names {
            let items = core
                .children()
                .filter_map(ast::AssocItemList::cast)
                .flat_map(|list| list.syntax().children());
            items
                .filter(keep)
                .filter_map(|item| Some(format!(".{}", name_of(&item)?)))
                .collect()
        };
        let attributes = node
            .children()
            .filter(|child| child.kind() == SyntaxKind::ATTR);
        let has_loud_attribute = attributes
            .flat_map(|attribute| macros::free_names(&attribute.to_string()))
            .any(|word| {
                !QUIET_ATTRIBUTES.split(' ').any(|quiet| quiet == word)
                    && word.starts_with(char::is_uppercase)
            })
            || node
                .children()
                .filter_map(ast::Attr::cast)
                .filter_map(|attribute| tokens_of(attribute.syntax()).nth(2))
                .any(|word| {
                    !QUIET_ATTRIBUTES
                        .split(' ')
                        .any(|quiet| quiet == word.text())
                });
        let has_inner_impls = core
            .descendants()
            .skip(1)
            .any(|inner| inner.kind() == SyntaxKind::IMPL);
        Definition {
            has_hidden_effects: has_loud_attribute
                || matches!(kind, Kind::Import | Kind::Opaque | Kind::CrateAttribute)
                || (names.is_empty() && !matches!(kind, Kind::Impl(_))),
            has_inner_impls,
            statics: exporter.found,
            members: members(|_| true),
            data_members: members(|item| item.kind() != SyntaxKind::FN),
            tokens: match core == node {
                true => normalised(node),
                false => tokens_of(node)
                    .filter(|token| is_included(token.text_range()))
                    .map(|token| format!("{token} "))
                    .collect(),
            },
            origin: self.origin.clone(),
            line: self.origin.line_at(self.range.start),
            kind,
            label,
            names,
            mentions,
            plain,
            text,
        }
    }

    /// The `parts` as they were written, and with `edits` made.
    fn write(
        &self,
        node: &SyntaxNode,
        parts: &[TextRange],
        edits: Vec<(TextRange, String)>,
    ) -> (String, Generated) {
        let start = node.text_range().start();
        let source = |range: TextRange| node.text().slice(range - start).to_string();
        let in_cell = |range: TextRange| {
            usize::from(range.start()) - BODY_START.len()
                ..usize::from(range.end()) - BODY_START.len()
        };
        let mut text = Generated::default();
        let mut add =
            |range: TextRange, replacement: Option<&str>| match (self.is_verbatim, replacement) {
                (true, None) => text.copy(self.origin, in_cell(range)),
                (true, Some(new)) => text.substitute(self.origin, in_cell(range), new),
                (false, new) => {
                    let mark = super::Mark::StandsFor(self.origin.clone(), self.range.clone());
                    text.push(mark, new.unwrap_or(&source(range)));
                }
            };
        let mut at = start;
        for part in parts {
            add(TextRange::new(at, part.start()), Some(""));
            at = part.start();
            for (range, replacement) in edits
                .iter()
                .filter(|(range, _)| part.contains_range(*range) && range.start() < part.end())
            {
                add(TextRange::new(at, range.start()), None);
                add(*range, Some(replacement));
                at = range.end();
            }
            add(TextRange::new(at, part.end()), None);
            at = part.end();
        }
        let plain: Vec<String> = parts.iter().map(|part| source(*part)).collect();
        (plain.join("\n"), text)
    }
}

fn name_of(node: &SyntaxNode) -> Option<String> {
    Some(plain_name(
        ast::AnyHasName::cast(node.clone())?.name()?.text(),
    ))
}

fn names_of(kind: &Kind, core: &SyntaxNode) -> Names {
    let tokens: Vec<_> = tokens_of(core).collect();
    match kind {
        Kind::Impl(_) | Kind::CrateAttribute => Names::new(),
        Kind::Member(_) => name_of(core)
            .map(|name| format!(".{name}"))
            .into_iter()
            .collect(),
        Kind::Import => {
            let last = tokens
                .iter()
                .nth_back(1)
                .filter(|token| token.kind() == SyntaxKind::IDENT);
            last.map(|token| plain_name(token.text()))
                .into_iter()
                .collect()
        }
        Kind::Opaque => {
            let mut depth = 0;
            let declared = tokens.windows(2).filter(|pair| {
                depth += i32::from(["(", "[", "{"].contains(&pair[0].text()))
                    - i32::from([")", "]", "}"].contains(&pair[0].text()));
                let declares = [
                    "struct", "enum", "trait", "type", "fn", "const", "static", "ref", "mod",
                ]
                .contains(&pair[0].text());
                depth == 1 && declares && pair[1].kind() == SyntaxKind::IDENT
            });
            declared.map(|pair| plain_name(pair[1].text())).collect()
        }
        _ => name_of(core).into_iter().collect(),
    }
}

fn label(kind: &Kind, core: &SyntaxNode, names: &Names) -> String {
    match (kind, names.first()) {
        (Kind::Impl(header), _) => format!("impl {}", header.written),
        (Kind::Member(header), Some(name)) => format!("{}::{}", header.written, &name[1..]),
        (_, Some(name)) => name.clone(),
        _ => core
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .trim()
            .to_owned(),
    }
}

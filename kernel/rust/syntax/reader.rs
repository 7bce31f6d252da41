//! An item to its definitions.

use super::definition::Static;
use super::lexical::{normalised, split_after_semicolons, tokens};
use super::macros::{self, Macros};
use super::mentions::{declares_statics, is_standard_macro};
use super::{Call, Definition, DefinitionId, Header, Impl, Kind, Mentions, Names, Origin};
use super::{in_code, plain_name, range_of};
use ra_ap_syntax::ast::{self, HasName};
use ra_ap_syntax::{AstNode, Direction, SyntaxKind, SyntaxNode, SyntaxToken, T};
use std::ops::Range;
use std::sync::Arc;

/// Reads the items of a cell, or those of a macro's expansion.
pub struct Reader<'a> {
    pub origin: &'a Arc<Origin>,
    /// The text that was parsed.
    pub code: &'a str,
    pub macros: &'a Macros<'a>,
    pub depth: usize,
}

impl Reader<'_> {
    /// `None` if `node` is a statement. A call of an unknown macro is taken for an item.
    pub fn read(&self, node: &SyntaxNode) -> Option<Vec<Definition>> {
        let whole = |kind: Kind| vec![self.define(kind, node, vec![range_of(node)])];
        let mut definitions = match (macros::call_in(node), ast::Item::cast(node.clone())) {
            (Some(call), _) => self.read_call(node, &call)?,
            (_, None) if node.kind() == SyntaxKind::ATTR => whole(Kind::CrateAttribute),
            (_, None) => return None,
            (_, Some(item)) => match item {
                ast::Item::Use(import) => self.read_imports(&import),
                ast::Item::Impl(block) if block.trait_().is_some() => {
                    whole(Kind::Impl(Header::of(&block)))
                }
                ast::Item::Impl(block) => self.read_members(&block),
                ast::Item::Struct(_) | ast::Item::Enum(_) | ast::Item::Union(_) => {
                    whole(Kind::Type)
                }
                ast::Item::TypeAlias(_) => whole(Kind::Alias),
                ast::Item::Trait(_) => whole(Kind::Trait),
                ast::Item::Fn(_) | ast::Item::Const(_) | ast::Item::Static(_) => whole(Kind::Value),
                ast::Item::MacroRules(rules) => {
                    whole(Kind::Macro(macros::inside(rules.token_tree())))
                }
                ast::Item::Module(_) => whole(Kind::Module),
                ast::Item::ExternCrate(_) => whole(Kind::Import),
                ast::Item::ExternBlock(_) => whole(Kind::Group),
                _ => whole(Kind::Opaque),
            },
        };
        for (index, definition) in definitions.iter_mut().enumerate() {
            definition.id = (self.origin.number, range_of(node).start, index);
        }
        Some(definitions)
    }

    fn read_imports(&self, import: &ast::Use) -> Vec<Definition> {
        let Some(root) = import.use_tree() else {
            return Vec::new();
        };
        let (whole, inner) = (range_of(import.syntax()), range_of(root.syntax()));
        let trees = root.syntax().descendants().filter_map(ast::UseTree::cast);
        let leaves = trees.filter(|tree| tree.use_tree_list().is_none());
        let definitions = leaves.map(|leaf| {
            let mut ranges = vec![whole.start..inner.start, inner.end..whole.end];
            ranges.push(range_of(leaf.syntax()));
            let mut path = Vec::new();
            for tree in leaf.syntax().ancestors().filter_map(ast::UseTree::cast) {
                if let Some(list) = tree.use_tree_list() {
                    ranges.extend(frame(tree.syntax(), list.syntax()));
                }
                let next = tree.syntax().siblings_with_tokens(Direction::Next).skip(1);
                let comma = next
                    .map_while(|it| it.into_token())
                    .find(|it| it.kind() == T![,]);
                ranges.extend(comma.map(|comma| in_code(comma.text_range())));
                path.splice(..0, tree.path().map(|part| part.to_string()));
            }
            path.pop_if(|last| last == "self");
            let path = path.join("::");
            let name = match leaf.rename() {
                Some(rename) => name_of(rename.syntax()),
                None if leaf.star_token().is_some() => None,
                None => path.rsplit("::").next().map(|last| plain_name(last.trim())),
            };
            let mut definition = self.define(Kind::Import, leaf.syntax(), ranges);
            let ending = if leaf.star_token().is_some() {
                "::*"
            } else {
                ""
            };
            definition.label = name.clone().unwrap_or(format!("use {path}{ending}"));
            // However the list around it is written.
            let start = &self.code[whole.start..inner.start];
            definition.tokens =
                normalised(&format!("{start}{path}{ending} as {}", definition.label));
            definition.names.extend(name);
            definition
        });
        definitions.collect()
    }

    fn read_members(&self, block: &ast::Impl) -> Vec<Definition> {
        let Some(list) = block.assoc_item_list() else {
            return Vec::new();
        };
        let kind = Kind::Member(Header::of(block));
        let frame = frame(block.syntax(), list.syntax());
        let member = |item: SyntaxNode| {
            let ranges = frame.iter().cloned().chain([range_of(&item)]).collect();
            self.define(kind.clone(), &item, ranges)
        };
        let mut members: Vec<_> = list.syntax().children().map(member).collect();
        if members.is_empty() {
            members.push(self.define(kind, list.syntax(), frame.into()));
        }
        members
    }

    fn read_call(&self, node: &SyntaxNode, call: &ast::MacroCall) -> Option<Vec<Definition>> {
        let (name, arguments) = (macros::name_of(call)?, call.token_tree()?);
        let whole = range_of(node).start..range_of(call.syntax()).end;
        let mut definitions = if let Some(expansion) = macros::expand(call, self.macros, self.depth)
        {
            let inner = Reader {
                code: &expansion.code,
                depth: self.depth + 1,
                ..*self
            };
            let items = expansion.nodes.iter().map(|item| inner.read(item));
            let items: Vec<Vec<Definition>> = items.collect::<Option<_>>()?;
            let mut made: Vec<Definition> =
                items.into_iter().map(|it| self.as_one(call, it)).collect();
            let shared = Arc::new(Call {
                rules: expansion.rules,
                path: range_of(call.path()?.syntax()),
                labels: made.iter().map(|item| item.label.clone()).collect(),
            });
            let attributes = normalised(&self.code[whole.start..shared.path.start]);
            for item in &mut made {
                item.mentions.names.insert(name.clone());
                item.tokens += &attributes;
                (item.ranges, item.call) = (vec![whole.clone()], Some(shared.clone()));
            }
            made
        } else if declares_statics(&name) {
            let inside = range_of(arguments.syntax()).start + 1..whole.end - 1;
            let declarations = split_after_semicolons(&self.code[inside.clone()]);
            let one = |part: Range<usize>| {
                let part = inside.start + part.start..inside.start + part.end;
                let ranges = vec![whole.start..inside.start, part, inside.end..whole.end];
                let mut definition = self.define(Kind::Value, arguments.syntax(), ranges);
                if let Some(first) = definition.statics.first() {
                    definition.names.insert(first.name.clone());
                    definition.label = first.name.clone();
                }
                definition
            };
            declarations.into_iter().map(one).collect()
        } else if is_standard_macro(&name) {
            return None;
        } else {
            vec![self.define(Kind::Opaque, call.syntax(), vec![whole])]
        };
        for definition in &mut definitions {
            definition.needs_semicolon = arguments.r_curly_token().is_none();
        }
        Some(definitions)
    }

    /// One item of an expansion cannot be taken apart, even if it holds several definitions.
    fn as_one(&self, call: &ast::MacroCall, mut parts: Vec<Definition>) -> Definition {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let mut group = self.define(Kind::Group, call.syntax(), Vec::new());
        let labels: Vec<&str> = parts.iter().map(|part| part.label.as_str()).collect();
        group.label = labels.join("`, `");
        for part in parts {
            if matches!(part.kind, Kind::Opaque | Kind::Import) {
                group.kind = Kind::Opaque;
            }
            group.has_unseen_impls |= part.has_unseen_impls;
            group.mentions.extend(&part.mentions);
            group.tokens += &part.tokens;
            group.names.extend(part.names);
            group.members.extend(part.members);
            group.statics.extend(part.statics);
            group.has_code_pointer |= part.has_code_pointer;
            group.impls.extend(part.impls);
        }
        group
    }

    /// The definition that `ranges` make, of which `core` is the part that names it.
    fn define(&self, kind: Kind, core: &SyntaxNode, mut ranges: Vec<Range<usize>>) -> Definition {
        ranges.sort_by_key(|range| range.start);
        let parts: Vec<&str> = ranges
            .iter()
            .map(|range| &self.code[range.clone()])
            .collect();
        let text = parts.join("\n");
        let mentions = Mentions::of(&text).without_declared(core);
        let names = match (&kind, ast::ExternCrate::cast(core.clone())) {
            (_, Some(item)) => match item.rename() {
                Some(rename) => name_of(rename.syntax()).into_iter().collect(),
                None => item
                    .name_ref()
                    .map(|it| plain_name(it.text()))
                    .into_iter()
                    .collect(),
            },
            (Kind::Member(_), _) => Names::new(),
            (Kind::Group, _) => names_in(core, SyntaxKind::EXTERN_ITEM_LIST),
            _ => name_of(core).into_iter().collect(),
        };
        let label = match (&kind, name_of(core).or(names.first().cloned())) {
            (Kind::Impl(header), _) | (Kind::Member(header), None) => {
                format!("impl {}", header.written)
            }
            (Kind::Member(header), Some(name)) => format!("{}::{name}", header.written),
            (_, Some(name)) => name,
            _ => text.lines().next().unwrap_or_default().trim().to_owned(),
        };
        let is_item_macro = |node: SyntaxNode| {
            let is_item = node
                .parent()
                .is_some_and(|it| it.kind() == SyntaxKind::ITEM_LIST);
            node.kind() == SyntaxKind::MACRO_CALL && is_item
        };
        let blocks = core
            .descendants()
            .filter_map(ast::Impl::cast)
            .map(|block| Impl {
                header: Header::of(&block),
                members: names_in(block.syntax(), SyntaxKind::ASSOC_ITEM_LIST),
                is_inherent: block.trait_().is_none(),
            });
        let mut impls: Vec<Impl> = blocks.collect();
        if let Kind::Member(header) = &kind {
            impls.push(Impl {
                header: header.clone(),
                members: name_of(core).into_iter().collect(),
                is_inherent: true,
            });
        }
        Definition {
            impls,
            has_code_pointer: core.descendants().any(|it| is_code_pointer(&it)),
            id: DefinitionId::default(),
            members: names_in(core, SyntaxKind::ASSOC_ITEM_LIST),
            has_unseen_impls: core.descendants().any(is_item_macro),
            statics: statics_in(&text),
            tokens: normalised(&text),
            origin: self.origin.clone(),
            needs_semicolon: false,
            call: None,
            kind,
            label,
            names,
            mentions,
            ranges,
        }
    }
}

/// The text of `outer` up to the bracket that opens `list`, and the bracket that closes it.
fn frame(outer: &SyntaxNode, list: &SyntaxNode) -> [Range<usize>; 2] {
    let width = |token: Option<SyntaxToken>| token.map_or(0, |it| it.text().len());
    let inner = range_of(list);
    [
        range_of(outer).start..inner.start + width(list.first_token()),
        inner.end - width(list.last_token())..inner.end,
    ]
}

/// Whether `node` is a function pointer, or a `dyn` behind a reference, in a field or an alias.
fn is_code_pointer(node: &SyntaxNode) -> bool {
    use SyntaxKind::*;
    let is_under = |kinds: &[SyntaxKind]| node.ancestors().any(|it| kinds.contains(&it.kind()));
    let is_pointer = match node.kind() {
        FN_PTR_TYPE | MACRO_TYPE => true,
        DYN_TRAIT_TYPE => is_under(&[REF_TYPE, PTR_TYPE, TYPE_ALIAS]),
        _ => false,
    };
    is_pointer && is_under(&[STRUCT, ENUM, UNION, TYPE_ALIAS])
}

/// The names of the items of each list of one kind under `node`, which may be such an item itself.
fn names_in(node: &SyntaxNode, list: SyntaxKind) -> Names {
    let is_item = |it: &SyntaxNode| it.parent().is_some_and(|parent| parent.kind() == list);
    node.descendants()
        .filter(is_item)
        .filter_map(|it| name_of(&it))
        .collect()
}

fn name_of(node: &SyntaxNode) -> Option<String> {
    let name = ast::AnyHasName::cast(node.clone())?.name()?;
    Some(plain_name(name.text()))
}

fn statics_in(code: &str) -> Vec<Static> {
    let tokens = tokens(code);
    let starts = (0..tokens.len()).filter(|index| tokens[*index].kind == T![static]);
    let declarations = starts.filter_map(|start| {
        let name = tokens[start..]
            .iter()
            .take(3)
            .find(|it| it.kind == SyntaxKind::IDENT)?;
        let level = tokens[start].depth;
        let own = tokens[start..].iter();
        let own = own.take_while(|it| it.depth > level || it.depth == level && it.kind != T![;]);
        let end = own.clone().last()?.range().end;
        let value = own.clone().find(|it| it.kind == T![=])?.start;
        Some(Static {
            name: plain_name(name.text),
            tokens: normalised(&code[tokens[start].start..end]),
            initialiser: Mentions::of(&code[value..end]),
        })
    });
    declarations.collect()
}

//! Giving each static a symbol, so that later cells can be linked to the first cell's copy.

use super::macros::{self, Macros};
use super::{Mentions, Names, normalised, parse_body, plain_name};
use dispatch_lab::toolchain::Key;
use ra_ap_syntax::ast::{self, HasName};
use ra_ap_syntax::{AstNode, SyntaxNode, TextRange};

#[derive(Clone, Debug)]
pub struct Static {
    pub name: String,
    /// Stays the same while the declaration and its owner's name do.
    pub symbol: String,
    pub type_names: Names,
    pub mentions: Names,
}

/// Finds the statics under one definition, and the edits that export them.
pub struct Exporter<'a> {
    pub owner: &'a str,
    pub macros: &'a Macros<'a>,
    pub found: Vec<Static>,
}

impl Exporter<'_> {
    /// Replacements for parts of `node`, in order.
    pub fn edits(&mut self, node: &SyntaxNode, depth: usize) -> Vec<(TextRange, String)> {
        let mut edits = Vec::new();
        for part in node.descendants() {
            if let Some(item) = ast::Static::cast(part.clone()).filter(|item| item.body().is_some())
            {
                let attribute = format!("#[unsafe(export_name = \"{}\")] ", self.record(&item));
                edits.push((TextRange::empty(part.text_range().start()), attribute));
            } else if let Some(call) =
                ast::MacroCall::cast(part.clone()).filter(|_| depth < macros::DEPTH_LIMIT)
                && let Some(expansion) = self.expose(&call)
            {
                edits.push((part.text_range(), self.rewrite(&expansion, depth + 1)));
            }
        }
        edits
    }

    fn rewrite(&mut self, code: &str, depth: usize) -> String {
        let mut text = format!("{}{code}", super::BODY_START);
        let edits: Vec<_> = parse_body(code)
            .0
            .iter()
            .flat_map(|node| self.edits(node, depth))
            .collect();
        for (range, replacement) in edits.into_iter().rev() {
            text.replace_range(std::ops::Range::<usize>::from(range), &replacement);
        }
        text.split_off(super::BODY_START.len())
    }

    /// Code that does what `call` does, with its statics in plain sight.
    fn expose(&self, call: &ast::MacroCall) -> Option<String> {
        let is_local = match macros::name_of(call)?.as_str() {
            "thread_local" => true,
            "lazy_static" => false,
            _ => return macros::expand_if_it_has_statics(call, self.macros),
        };
        let declarations = macros::declarations(call)?.into_iter().map(|item| {
            let (kind, value) = (item.ty()?, item.body()?);
            let before_type = usize::from(kind.syntax().text_range().start() - item.syntax().text_range().start());
            let start = &item.to_string()[..before_type];
            Some(match is_local {
                true => format!(
                    "{start}::dispatch_cell::SharedKey<::std::thread::LocalKey<{kind}>> = ::dispatch_cell::SharedKey::new(\
                     {{ ::dispatch_cell::local_key!(static __KEY: {kind} = {value}); __KEY }});"
                ),
                false => format!("{start}::std::sync::LazyLock<{kind}> = ::std::sync::LazyLock::new(|| {value});"),
            })
        });
        declarations.collect()
    }

    fn record(&mut self, item: &ast::Static) -> String {
        let name = item
            .name()
            .map(|name| plain_name(name.text()))
            .unwrap_or_default();
        let twins = self.found.iter().filter(|other| other.name == name).count();
        let hash = Key::new(self.owner)
            .with(normalised(item.syntax()))
            .with(twins.to_string())
            .hex();
        let ascii: String = name
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '_')
            .collect();
        let symbol = format!("{ascii}_static_{}", &hash[..12]);
        self.found.push(Static {
            name,
            symbol: symbol.clone(),
            type_names: item
                .ty()
                .map(|kind| Mentions::of(kind.syntax()).all)
                .unwrap_or_default(),
            mentions: Mentions::of(item.syntax()).all,
        });
        symbol
    }
}

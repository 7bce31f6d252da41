//! The names that a piece of code uses.
//!
//! This goes by tokens, with no name resolution, so it finds too many and never too few.

use super::lexical::{Token, tokens};
use super::plain_name;
use ra_ap_syntax::{AstNode, SyntaxKind, SyntaxNode, T, ast};
use std::collections::BTreeSet;

pub type Names = BTreeSet<String>;

/// Macros of the standard library that make no item, bind no name and use only what they are given.
/// Any other is left to the compiler, so one that is missing here costs only time.
const STANDARD_MACROS: &str = "assert assert_eq assert_ne cfg column concat dbg debug_assert \
    debug_assert_eq debug_assert_ne env eprint eprintln file format format_args include_bytes \
    include_str line matches module_path offset_of option_env panic pin print println stringify \
    todo unimplemented unreachable vec write writeln addr_of addr_of_mut";
/// Macros whose arguments are the `static`s that they make.
const STATIC_MACROS: [&str; 2] = ["thread_local", "lazy_static"];
/// The same for attributes and derives: these make nothing but `impl`s for their own item.
const STANDARD_ATTRIBUTES: &str = "allow warn deny forbid expect doc inline cold repr must_use \
    deprecated non_exhaustive track_caller macro_export macro_use default cfg test path rustfmt clippy \
    diagnostic target_feature automatically_derived derive Clone Copy Debug Default Eq Hash Ord PartialEq PartialOrd";

#[derive(Clone, Debug, Default)]
pub struct Mentions {
    /// All that could name a variable or an item.
    pub names: Names,
    /// Those that start a path, and that the code does not bind or declare itself.
    pub free: Names,
    /// All that could name a method, or an associated constant or type.
    pub members: Names,
    /// Each method call as `.name`, and each step of a path as `Before::name`.
    pub calls: Names,
    /// The macros that it calls, apart from the standard ones.
    pub macros: Names,
    pub declared_macros: Names,
    pub has_foreign_attribute: bool,
    pub has_static: bool,
    pub has_impl: bool,
    pub reads_files: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Context {
    Code,
    Macro,
    Attribute,
    Derive,
}

impl Mentions {
    pub fn of(code: &str) -> Self {
        let tokens = tokens(code);
        let mut mentions = Self::default();
        let mut contexts = vec![Context::Code];
        for (index, token) in tokens.iter().enumerate() {
            let context = contexts.last().copied().unwrap_or(Context::Code);
            let (before, after) = (&tokens[..index], &tokens[index + 1..]);
            match token.kind {
                T!['('] | T!['['] | T!['{'] => contexts.push(context.inside(before)),
                T![')'] | T![']'] | T!['}'] => drop(contexts.pop()),
                T![static] => mentions.has_static = true,
                T![impl] => {
                    let is_type = matches!(
                        kinds(before.iter().rev()),
                        [T![:] | T![>] | T![&] | T![mut], ..]
                    );
                    mentions.has_impl |= !is_type || context != Context::Code;
                }
                T![mod] => mentions.reads_files |= matches!(kinds(after), [_, T![;], _]),
                T![unsafe] if context == Context::Attribute => {
                    mentions.has_foreign_attribute = true
                }
                SyntaxKind::STRING => mentions.add_string(token.text, context),
                SyntaxKind::IDENT => mentions.add(plain_name(token.text), before, after, context),
                _ => {}
            }
        }
        mentions
    }

    /// Code that uses `names` as items or as members.
    pub fn of_names(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names: Names = names.into_iter().map(Into::into).collect();
        Self {
            members: names.clone(),
            names,
            ..Self::default()
        }
    }

    /// `node` is the tree of the same code.
    pub(super) fn without_declared(mut self, node: &SyntaxNode) -> Self {
        for name in node.descendants().filter_map(ast::Name::cast) {
            self.free.remove(&plain_name(name.text()));
        }
        self
    }

    pub fn extend(&mut self, other: &Self) {
        let add = |ours: &mut Names, theirs: &Names| ours.extend(theirs.iter().cloned());
        add(&mut self.names, &other.names);
        add(&mut self.free, &other.free);
        add(&mut self.members, &other.members);
        add(&mut self.calls, &other.calls);
        add(&mut self.macros, &other.macros);
        add(&mut self.declared_macros, &other.declared_macros);
        self.has_foreign_attribute |= other.has_foreign_attribute;
        self.has_static |= other.has_static;
        self.has_impl |= other.has_impl;
        self.reads_files |= other.reads_files;
    }

    fn add(&mut self, name: String, before: &[Token], after: &[Token], context: Context) {
        let (behind, ahead) = (kinds(before.iter().rev()), kinds(after));
        if context == Context::Derive || is_attribute(&before[..before.len().saturating_sub(1)]) {
            self.has_foreign_attribute |= !is_among(STANDARD_ATTRIBUTES, &name);
        }
        match (behind, ahead) {
            ([T![!], ..], _)
                if before
                    .iter()
                    .nth_back(1)
                    .is_some_and(|it| it.text == "macro_rules") =>
            {
                self.declared_macros.insert(name.clone());
            }
            (_, [T![!], T!['('] | T!['['] | T!['{'], _]) => {
                self.reads_files |= name.starts_with("include");
                if declares_statics(&name) {
                    self.has_static = true;
                } else if !is_standard_macro(&name) {
                    self.macros.insert(name.clone());
                }
            }
            _ => {}
        }
        if context != Context::Code {
            self.members.insert(name.clone());
        }
        match (behind, ahead) {
            ([T![.], first, _], _) if first != T![.] => {
                if matches!(ahead, [T!['('], ..] | [T![:], T![:], _]) {
                    self.calls.insert(format!(".{name}"));
                }
                self.members.insert(name);
                return;
            }
            ([T![:], T![:], _], _) => {
                let qualifier = before.iter().nth_back(2).map_or("", |it| it.text);
                self.calls
                    .insert(format!("{}::{name}", plain_name(qualifier)));
                self.members.insert(name.clone());
            }
            ([T![fn] | T![$], ..], _) => {}
            (_, [T![:], second, _]) if second != T![:] => {}
            _ => drop(self.free.insert(name.clone())),
        }
        self.names.insert(name);
    }

    /// A format captures variables, as `{name}` or `{:width$}`, and an attribute can name anything.
    fn add_string(&mut self, text: &str, context: Context) {
        let fields = text
            .split('{')
            .skip(1)
            .filter_map(|rest| rest.split('}').next());
        let parts: Vec<&str> = match context {
            Context::Code => return,
            Context::Macro => fields.collect(),
            Context::Attribute | Context::Derive => vec![text],
        };
        let words = parts.into_iter().flat_map(dispatch_lab::text::words);
        self.extend(&Self::of_names(words));
    }
}

impl Context {
    /// The context inside a bracket that follows `before`.
    fn inside(self, before: &[Token]) -> Self {
        match (self, kinds(before.iter().rev())) {
            _ if is_attribute(before) => Self::Attribute,
            (Self::Attribute, _) if before.last().is_some_and(|it| it.text == "derive") => {
                Self::Derive
            }
            (
                Self::Code,
                [T![!], SyntaxKind::IDENT, _] | [SyntaxKind::IDENT, T![!], SyntaxKind::IDENT],
            ) => Self::Macro,
            _ => self,
        }
    }
}

pub fn is_standard_macro(name: &str) -> bool {
    is_among(STANDARD_MACROS, name)
}

pub fn declares_statics(name: &str) -> bool {
    STATIC_MACROS.contains(&name)
}

/// Whether a bracket after `before` opens an attribute.
fn is_attribute(before: &[Token]) -> bool {
    matches!(kinds(before.iter().rev()), [T![#], ..] | [T![!], T![#], _])
}

fn is_among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|word| word == name)
}

/// The kinds of the first three.
fn kinds<'a>(tokens: impl IntoIterator<Item = &'a Token<'a>>) -> [SyntaxKind; 3] {
    let mut tokens = tokens.into_iter();
    [(); 3].map(|()| tokens.next().map_or(SyntaxKind::EOF, |token| token.kind))
}

//! Text from the command line as a Rust literal of a parameter's type.
//!
//! The text is parsed to a value and the value is printed, so it can never become code.

use anyhow::{Context, Result, bail, ensure};
use ra_ap_syntax::ast::{self, HasArgList, HasGenericArgs, LiteralKind};
use ra_ap_syntax::{AstNode, Edition};
use serde_json::Value;

/// The types that `-p` can set.
pub enum Kind {
    /// `suffix` is empty where an annotation or Rust's default gives the type.
    Number {
        name: String,
        suffix: String,
    },
    Bool,
    Char,
    Str,
    String,
    /// A field-less variant of the enum at this path.
    Variant(String),
    Option(Box<Kind>),
    /// `opening` is `vec![`, `&[` or `[`.
    List {
        item: Box<Kind>,
        opening: &'static str,
        length: Option<usize>,
    },
}

impl Kind {
    /// The type of a binding, from its annotation or else from its value.
    pub fn of(annotation: Option<&ast::Type>, value: &ast::Expr) -> Option<Self> {
        match annotation {
            Some(annotation) => Self::of_type(annotation).or_else(|| Self::of_variant(value)),
            None => Self::of_value(value),
        }
    }

    pub fn literal(&self, text: &str) -> Result<String> {
        let word = text.trim();
        Ok(match self {
            Self::Number { name, suffix } => number(name, word)? + suffix,
            Self::Bool => (word.to_lowercase().parse::<bool>())
                .with_context(|| format!("`{word}` is not a bool"))?
                .to_string(),
            Self::Char => {
                let letter: char =
                    (text.parse()).with_context(|| format!("`{text}` is not a char"))?;
                format!("{letter:?}")
            }
            Self::Str => format!("{text:?}"),
            Self::String => format!("String::from({text:?})"),
            Self::Variant(path) => {
                let name = word.strip_prefix(&format!("{path}::")).unwrap_or(word);
                ensure!(
                    name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphanumeric),
                    "`{word}` is not the name of a variant of {path}, as Rust spells it: in CamelCase"
                );
                format!("{path}::{name}")
            }
            Self::Option(_) if word == "None" => "None".into(),
            Self::Option(inner) => format!("Some({})", inner.literal(text)?),
            Self::List {
                item,
                opening,
                length,
            } => {
                let items = list_items(word);
                if let Some(length) = length.filter(|length| *length != items.len()) {
                    bail!("the array holds {length} values, not {}", items.len());
                }
                let literals = items.iter().map(|text| item.literal(text));
                format!(
                    "{opening}{}]",
                    literals.collect::<Result<Vec<_>>>()?.join(", ")
                )
            }
        })
    }

    /// `value` as JSON, if it is written out and not computed.
    pub fn json(&self, value: &ast::Expr) -> Option<Value> {
        match (self, value) {
            (Self::Number { name, .. }, _) => {
                let written = value.to_string();
                serde_json::from_str(&number(name, written.trim_end_matches(name)).ok()?).ok()
            }
            (Self::List { item, .. }, _) => {
                elements(value)?.iter().map(|it| item.json(it)).collect()
            }
            (Self::String, _) => Self::Str.json(&converted(value)?),
            (_, ast::Expr::Literal(literal)) => match literal.kind() {
                LiteralKind::String(text) => Some(text.value().ok()?.into()),
                LiteralKind::Char(letter) => Some(letter.value().ok()?.to_string().into()),
                LiteralKind::Bool(truth) => Some(truth.into()),
                _ => None,
            },
            _ => None,
        }
    }

    fn of_type(annotation: &ast::Type) -> Option<Self> {
        match annotation {
            ast::Type::RefType(reference) => match reference.ty()? {
                ast::Type::SliceType(slice) => Self::list(Self::of_type(&slice.ty()?)?, "&[", None),
                target => (target.to_string() == "str").then_some(Self::Str),
            },
            ast::Type::ArrayType(array) => {
                let length = array.const_arg()?.to_string().parse().ok();
                Self::list(Self::of_type(&array.ty()?)?, "[", length)
            }
            ast::Type::PathType(path) => {
                let last = path.path()?.segment()?;
                let argument = || match last.generic_arg_list()?.generic_args().next()? {
                    ast::GenericArg::TypeArg(argument) => Self::of_type(&argument.ty()?),
                    _ => None,
                };
                match last.name_ref()?.to_string().as_str() {
                    "bool" => Some(Self::Bool),
                    "char" => Some(Self::Char),
                    "String" => Some(Self::String),
                    "Option" => Some(Self::Option(argument()?.into())),
                    "Vec" => Self::list(argument()?, "vec![", None),
                    name => Self::number(name, None),
                }
            }
            _ => None,
        }
    }

    fn of_value(value: &ast::Expr) -> Option<Self> {
        let first_element = || Self::of_value(elements(value)?.first()?);
        match value {
            ast::Expr::Literal(literal) => match literal.kind() {
                LiteralKind::IntNumber(number) => Self::number("i32", number.suffix()),
                LiteralKind::FloatNumber(number) => Self::number("f64", number.suffix()),
                LiteralKind::String(_) => Some(Self::Str),
                LiteralKind::Char(_) => Some(Self::Char),
                LiteralKind::Bool(_) => Some(Self::Bool),
                _ => None,
            },
            ast::Expr::PrefixExpr(inner) => Self::of_value(&inner.expr()?),
            ast::Expr::ParenExpr(inner) => Self::of_value(&inner.expr()?),
            ast::Expr::CastExpr(cast) => Self::number("", Some(&cast.ty()?.to_string())),
            ast::Expr::BinExpr(sum) if matches!(sum.op_kind()?, ast::BinaryOp::ArithOp(_)) => {
                Self::of_value(&sum.lhs()?)
            }
            ast::Expr::IfExpr(choice) => {
                Self::of_value(&choice.then_branch()?.stmt_list()?.tail_expr()?)
            }
            ast::Expr::ArrayExpr(_) => Self::list(first_element()?, "[", None),
            ast::Expr::RefExpr(_) => Self::list(first_element()?, "&[", None),
            ast::Expr::MacroExpr(_) => Self::list(first_element()?, "vec![", None),
            _ if converted(value).is_some() => Some(Self::String),
            _ => Self::of_variant(value),
        }
    }

    fn of_variant(value: &ast::Expr) -> Option<Self> {
        let ast::Expr::PathExpr(variant) = value else {
            return None;
        };
        let owner = variant.path()?.qualifier()?;
        let is_type = owner.segment()?.to_string().starts_with(char::is_uppercase);
        is_type.then(|| Self::Variant(owner.to_string()))
    }

    fn number(name: &str, suffix: Option<&str>) -> Option<Self> {
        let name = suffix.unwrap_or(name);
        number(name, "0").is_ok().then(|| Self::Number {
            name: name.into(),
            suffix: suffix.unwrap_or_default().into(),
        })
    }

    fn list(item: Self, opening: &'static str, length: Option<usize>) -> Option<Self> {
        let is_flat = !matches!(item, Self::List { .. });
        is_flat.then(|| Self::List {
            item: item.into(),
            opening,
            length,
        })
    }
}

/// `text` as a number of the type called `name`, without a suffix.
fn number(name: &str, text: &str) -> Result<String> {
    let digits = text.replace('_', "");
    macro_rules! parse {
        (whole: $($integer:ident)*; real: $($float:ident)*) => {
            match name {
                $(stringify!($integer) => digits.parse::<$integer>().map(|n| n.to_string()).ok()
                    .with_context(|| format!(
                        "`{text}` is not a value of type {name}, a whole number from {} to {}",
                        $integer::MIN, $integer::MAX
                    )),)*
                $(stringify!($float) => digits.parse::<$float>().ok().filter(|n| n.is_finite())
                    .map(|n| format!("{n:?}"))
                    .with_context(|| format!(
                        "`{text}` is not a value of type {name}, a finite number such as 1.5"
                    )),)*
                _ => bail!("{name} is not a type of number"),
            }
        };
    }
    parse!(whole: i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize; real: f32 f64)
}

/// The items of `1,2`, `[1, 2]` or `["a", "b,c"]`.
fn list_items(text: &str) -> Vec<String> {
    if let Ok(strings) = serde_json::from_str(text) {
        return strings;
    }
    let bare = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let items = bare.unwrap_or(text).split_terminator(',');
    items.map(|item| item.trim().to_owned()).collect()
}

/// The elements of `[a, b]`, `&[a, b]` or `vec![a, b]`.
fn elements(value: &ast::Expr) -> Option<Vec<ast::Expr>> {
    match value {
        ast::Expr::ArrayExpr(array) if array.semicolon_token().is_none() => {
            Some(array.exprs().collect())
        }
        ast::Expr::RefExpr(reference) => elements(&reference.expr()?),
        ast::Expr::MacroExpr(_) => {
            let written = value.to_string();
            let array = ast::Expr::parse(written.strip_prefix("vec!")?, Edition::Edition2024);
            elements(&ast::Expr::cast(array.syntax_node())?)
        }
        _ => None,
    }
}

/// The operand of `String::from(x)`, `x.to_string()`, `x.to_owned()` or `"x".into()`.
fn converted(value: &ast::Expr) -> Option<ast::Expr> {
    match value {
        ast::Expr::CallExpr(call) if call.expr()?.to_string() == "String::from" => {
            call.arg_list()?.args().next()
        }
        ast::Expr::MethodCallExpr(call) => {
            let receiver = call.receiver()?;
            let is_text = matches!(Kind::of_value(&receiver), Some(Kind::Str));
            match call.name_ref()?.to_string().as_str() {
                "to_string" => Some(receiver),
                "to_owned" | "into" if is_text => Some(receiver),
                _ => None,
            }
        }
        _ => None,
    }
}

//! Functions' names as people write them, and which of them a shorter name stands for.

use crate::inspect::binary::{demangle, demangle_without_parameters};
use crate::inspect::brackets::split_outside_brackets;
use crate::toolchain::{Language, Source};

/// What the C++ library's commonest types demangle to, and what their users call them.
const ABBREVIATIONS: [(&str, &str); 8] = [
    ("std::__1::", "std::"),
    ("std::__cxx11::", "std::"),
    (
        "std::basic_string<char, std::char_traits<char>, std::allocator<char> >",
        "std::string",
    ),
    (
        "std::basic_string_view<char, std::char_traits<char> >",
        "std::string_view",
    ),
    (
        "std::basic_ostream<char, std::char_traits<char> >",
        "std::ostream",
    ),
    ("std::string::basic_string", "std::string::string"),
    ("std::string::~basic_string", "std::string::~string"),
    (", (unsigned long)18446744073709551615>", ">"),
];

/// How the type arguments start that users leave to their defaults.
const DEFAULT_ARGUMENTS: [&str; 2] = [", std::allocator<", ", std::default_delete<"];

/// Writes the symbols of one file's build.
#[derive(Clone, Debug)]
pub struct Namer {
    /// For Rust, the path that the file's own items start with.
    own_crate: Option<String>,
}

/// One function, under its several names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    /// With its parameters, if the symbol has them.
    pub name: String,
    /// Without parameters or a return type.
    pub path: String,
    pub mangled: String,
    pub is_library: bool,
}

/// How well a name that was asked for fits a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Library,
    /// It leaves out a scope or some type arguments.
    Partial,
    Whole,
}

impl Namer {
    pub fn new(source: &Source) -> Self {
        let is_rust = source.language() == Language::Rust;
        Self {
            own_crate: is_rust.then(|| format!("{}::", source.crate_name())),
        }
    }

    pub fn is_rust(&self) -> bool {
        self.own_crate.is_some()
    }

    pub fn name(&self, mangled: &str) -> String {
        self.tidy(&demangle(without_cfi_suffix(mangled)))
    }

    /// The function that `mangled` is, or is a clone or a part of.
    pub fn function(&self, mangled: &str) -> Function {
        let mangled = without_clone_suffix(mangled);
        let path = demangle_without_parameters(mangled);
        let first = split_outside_brackets(&path, "::")[0];
        let is_library = match &self.own_crate {
            Some(own) => path != mangled && !format!("{first}::").contains(own),
            None => first == "std" || first.starts_with("__"),
        };
        Function {
            name: self.name(mangled),
            path: self.tidy(&path),
            mangled: mangled.to_owned(),
            is_library,
        }
    }

    /// `name` without the file's own crate, and with the library's long names cut short.
    pub fn tidy(&self, name: &str) -> String {
        let Some(own) = &self.own_crate else {
            let shorten = |name: String, (long, short): &(&str, &str)| name.replace(long, short);
            let name = ABBREVIATIONS.iter().fold(name.to_owned(), shorten);
            return DEFAULT_ARGUMENTS
                .into_iter()
                .fold(name, without_last_argument);
        };
        let mut tidy = String::new();
        for (position, piece) in name.split(own).enumerate() {
            if position > 0 && tidy.ends_with(|c| is_word(c) || c == ':') {
                tidy.push_str(own);
            }
            tidy.push_str(piece);
        }
        // rustc puts the type of an inherent method in brackets.
        match self_type(&tidy) {
            Some(owner) if owner.starts_with(is_word) && !owner.starts_with("dyn ") => tidy
                .strip_prefix(&format!("<{owner}>::"))
                .map_or(tidy.clone(), |method| format!("{owner}::{method}")),
            _ => tidy,
        }
    }
}

impl Function {
    /// The function's own name, with no scope and no type arguments.
    pub fn identifier(&self) -> &str {
        identifier(&self.path)
    }

    pub fn fit(&self, wanted: &str) -> Option<Fit> {
        let wanted = squeeze(wanted);
        if wanted == self.mangled || wanted == squeeze(&self.name) {
            return Some(Fit::Whole);
        }
        let (path, parameters) = split_parameters(&wanted);
        if !squeeze(&self.name).ends_with(parameters) && !self.is_const_with(parameters) {
            return None;
        }
        let own = squeeze(&self.path);
        let fit = match path.strip_prefix("::") {
            Some(rooted) if rooted == own => Fit::Whole,
            None if path == own => Fit::Whole,
            None if ends_with_path(&own, path) => Fit::Partial,
            _ => return None,
        };
        Some(if self.is_library { Fit::Library } else { fit })
    }

    fn is_const_with(&self, parameters: &str) -> bool {
        squeeze(&self.name).ends_with(&format!("{parameters}const"))
    }
}

/// Under CFI a function whose address is taken has two symbols: its code, and a jump to that.
pub fn without_cfi_suffix(mangled: &str) -> &str {
    let mut stems = [".cfi", ".cfi_jt"]
        .into_iter()
        .filter_map(|it| mangled.strip_suffix(it));
    stems.next().unwrap_or(mangled)
}

/// g++ calls its copies of `f` `f.cold`, `f.isra.0` and the like; LLVM adds `.llvm.123`.
pub fn without_clone_suffix(mangled: &str) -> &str {
    match mangled.starts_with("_ZN") && mangled.contains('$') {
        true => mangled,
        false => mangled.split('.').next().unwrap_or(mangled),
    }
}

/// The last part of `name`, with no type arguments and no parameters.
pub fn identifier(name: &str) -> &str {
    let parts = split_outside_brackets(split_parameters(name).0, "::");
    let mut bases = parts.into_iter().rev().map(|part| split_arguments(part).0);
    bases.find(|base| !base.is_empty()).unwrap_or_default()
}

/// The `Circle` of a name that starts `<Circle as Shape>`.
pub fn self_type(name: &str) -> Option<&str> {
    let first = split_outside_brackets(name, "::")[0];
    first
        .starts_with('<')
        .then(|| split_outside_brackets(inside(first), " as ")[0])
}

pub fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// `name` as what comes before its last pair of parentheses, and the rest.
pub fn split_parameters(name: &str) -> (&str, &str) {
    let closed = name.trim_end_matches("const").trim_end();
    let mut depth = 0;
    let opening = closed.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    });
    match opening {
        Some(at) if closed.ends_with(')') && !name[..at].ends_with("operator") => name.split_at(at),
        _ => (name, ""),
    }
}

/// `name` with only the spaces that matter in Rust's `<A as B>`, and with C++'s spelling of type arguments.
fn squeeze(name: &str) -> String {
    let tight = name.replace(" as ", "@").replace(' ', "");
    tight.replace("::<", "<").replace("[abi:cxx11]", "")
}

/// `name` less each type argument that begins with `start` and is the last of its list.
fn without_last_argument(mut name: String, start: &str) -> String {
    let mut searched = name.len();
    while let Some(at) = name[..searched].rfind(start) {
        let (inner, mut depth) = (at + start.len(), 1);
        let length = name[inner..].find(|character| {
            depth += i32::from(character == '<') - i32::from(character == '>');
            depth == 0
        });
        if let Some(end) = length
            .map(|length| inner + length)
            .filter(|end| name[*end..].starts_with("> >"))
        {
            name.replace_range(at..end + "> ".len(), "");
        }
        searched = at;
    }
    name
}

fn split_arguments(part: &str) -> (&str, &str) {
    match part.find('<') {
        Some(at) if !part.starts_with("operator") => part.split_at(at),
        _ => (part, ""),
    }
}

/// Whether `wanted` is the end of the path `own`. Both are squeezed.
fn ends_with_path(own: &str, wanted: &str) -> bool {
    let (own, wanted) = (
        split_outside_brackets(own, "::"),
        split_outside_brackets(wanted, "::"),
    );
    let mut pairs = own.iter().rev().zip(wanted.iter().rev());
    wanted.len() <= own.len() && pairs.all(|(own, wanted)| part_fits(own, wanted))
}

fn part_fits(own: &str, wanted: &str) -> bool {
    let ((own_base, own_arguments), (base, arguments)) =
        (split_arguments(own), split_arguments(wanted));
    let listed = |arguments| split_outside_brackets(inside(arguments), ",");
    match (own_base, base) {
        ("", "") => all_fit(&self_types(own), &self_types(wanted)),
        // A method of `<Circle as Shape>` goes by either name.
        ("", _) => self_types(own)
            .iter()
            .any(|name| ends_with_path(name, wanted)),
        _ => {
            own_base == base
                && (arguments.is_empty() || all_fit(&listed(own_arguments), &listed(arguments)))
        }
    }
}

fn all_fit(own: &[&str], wanted: &[&str]) -> bool {
    let mut pairs = own.iter().zip(wanted);
    wanted.len() <= own.len()
        && pairs
            .all(|(own, wanted)| own == wanted || !own.is_empty() && ends_with_path(own, wanted))
}

fn self_types(part: &str) -> Vec<&str> {
    split_outside_brackets(inside(part), "@")
}

fn inside(bracketed: &str) -> &str {
    let opened = bracketed.strip_prefix('<').unwrap_or(bracketed);
    opened.strip_suffix('>').unwrap_or(opened)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(name: &str, wanted: &str, expected: Option<Fit>) {
        let function = Function {
            name: name.into(),
            path: split_parameters(name).0.into(),
            mangled: "_Z1x".into(),
            is_library: false,
        };
        assert_eq!(
            function.fit(wanted),
            expected,
            "`{wanted}` against `{name}`"
        );
    }

    #[test]
    fn a_name_may_leave_out_scopes_arguments_and_parameters() {
        let warn = "logger<io::file>::warn(std::string const&) const";
        for wanted in [
            "warn",
            "logger::warn",
            "logger<file>::warn",
            "warn(std::string const&)",
        ] {
            check(warn, wanted, Some(Fit::Partial));
        }
        for wanted in [
            "arn",
            "logger<net>::warn",
            "warn(int)",
            "::warn",
            "file::warn",
            "",
        ] {
            check(warn, wanted, None);
        }
        check("f(int)", "f", Some(Fit::Whole));
        check(
            "less::operator()(int, int)",
            "operator()",
            Some(Fit::Partial),
        );
        check("Point::operator<(Point)", "operator<", Some(Fit::Partial));
    }

    #[test]
    fn default_type_arguments_are_left_out() {
        let long = "f(std::vector<A<int>, std::allocator<A<int> > >&, std::allocator<char> const&)";
        let short = Namer { own_crate: None }.tidy(long);
        assert_eq!(
            short,
            "f(std::vector<A<int>>&, std::allocator<char> const&)"
        );
    }

    #[test]
    fn a_rust_method_goes_by_its_type_or_its_trait() {
        let area = "<flat::Circle as Shape>::area";
        for wanted in [
            "area",
            "Circle::area",
            "Shape::area",
            "<Circle as Shape>::area",
        ] {
            check(area, wanted, Some(Fit::Partial));
        }
        check(area, "Square::area", None);
        check(area, "<Shape as Circle>::area", None);
        check("total::<Circle>", "total<Circle>", Some(Fit::Whole));
        check("total::<Circle>", "total::<Square>", None);
    }
}

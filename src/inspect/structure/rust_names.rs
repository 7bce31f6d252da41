//! Taking demangled Rust names apart.

use crate::inspect::brackets::split_outside_brackets;

/// A function that implements a trait's method.
#[derive(Debug, PartialEq)]
pub(super) struct TraitMethod<'a> {
    /// Unknown for a default method under the older mangling.
    pub implementer: Option<&'a str>,
    pub trait_path: &'a str,
    pub name: &'a str,
}

impl<'a> TraitMethod<'a> {
    /// Reads `<T as Trait>::m` or `module::<impl Trait for T>::m`; also `Trait::m`, but only for
    /// `known_trait`, since an inherent method is written the same way.
    pub fn parse(function: &'a str, known_trait: &str) -> Option<Self> {
        let function = function.trim_end_matches("{{vtable.shim}}");
        let function = function.split("::{shim").next()?;
        let (scope, name) = function.rsplit_once("::")?;
        if !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return None;
        }
        let last = split_outside_brackets(scope, "::").pop()?;
        let (implementer, trait_path) = match last.strip_prefix('<') {
            None => (None, Some(scope).filter(|it| *it == known_trait)?),
            Some(inside) => {
                let inside = inside.strip_suffix('>')?;
                let parts = match inside.strip_prefix("impl ") {
                    Some(rest) => {
                        Vec::from_iter(split_outside_brackets(rest, " for ").into_iter().rev())
                    }
                    None => split_outside_brackets(inside, " as "),
                };
                let [implementer, trait_path] = parts.try_into().ok()?;
                (Some(implementer), trait_path)
            }
        };
        Some(Self {
            implementer,
            trait_path,
            name,
        })
    }
}

/// `name` with no crates or modules, and no default allocator.
pub(super) fn shorten(name: &str) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut short = String::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(length.max(first.len_utf8()));
        let is_module = is_word(first) && !first.is_uppercase();
        rest = match after.strip_prefix("::") {
            Some(inner) if is_module && inner.starts_with(is_word) => inner,
            _ => {
                short.push_str(word);
                after
            }
        };
    }
    short.replace(", Global>", ">")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trait_methods_parse() {
        let parts = |function| {
            TraitMethod::parse(function, "a::Shape")
                .map(|it| (it.implementer, it.trait_path, it.name))
        };
        assert_eq!(
            parts("<fn(u8) -> u8 as a::Shape<b::C>>::draw"),
            Some((Some("fn(u8) -> u8"), "a::Shape<b::C>", "draw"))
        );
        assert_eq!(
            parts("m::<impl a::Shape for i32>::draw"),
            Some((Some("i32"), "a::Shape", "draw"))
        );
        assert_eq!(parts("a::Shape::hide"), Some((None, "a::Shape", "hide")));
        assert_eq!(parts("a::Circle::helper"), None);
        assert_eq!(parts("<a::Circle>::helper"), None);
        assert_eq!(parts("<a::Circle as a::Shape>::draw::inner"), None);
        assert_eq!(parts("<a::Circle as a::Shape>::draw::{{closure}}"), None);
    }

    #[test]
    fn modules_are_dropped_and_types_kept() {
        assert_eq!(
            shorten("<alloc::boxed::Box<dyn a::É, alloc::alloc::Global> as a::Shape>::draw"),
            "<Box<dyn É> as Shape>::draw"
        );
        assert_eq!(shorten("a::Shape::hide"), "Shape::hide");
    }
}

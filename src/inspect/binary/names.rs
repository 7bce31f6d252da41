//! Mangled names to the names that people write.

use serde::{Deserialize, Serialize};

/// The C++ or Rust name that `mangled` stands for, with no hash; other names come back unchanged.
/// C++ needs the `tools` feature.
///
/// ```
/// use dispatch_lab::inspect::binary::demangle;
///
/// assert_eq!(demangle("_ZN6shapes4area17h0123456789abcdefE"), "shapes::area");
/// assert_eq!(demangle("_ZN1AC1IiEEPKcT_"), "A::A<int>(char const*, int)");
/// assert_eq!(demangle("main"), "main");
/// ```
pub fn demangle(mangled: &str) -> String {
    (rust(mangled).or_else(|| cpp(mangled, true))).unwrap_or_else(|| mangled.to_owned())
}

/// The same as [`demangle`], less a C++ function's parameters and return type.
pub fn demangle_without_parameters(mangled: &str) -> String {
    (rust(mangled).or_else(|| cpp(mangled, false))).unwrap_or_else(|| mangled.to_owned())
}

fn rust(mangled: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(mangled).ok()?;
    let without_hash = format!("{name:#}");
    // A C++ variable in a namespace is also a valid Rust name, but it has no hash.
    (mangled.starts_with("_R") || without_hash != name.to_string()).then_some(without_hash)
}

#[cfg(not(feature = "tools"))]
fn cpp(_mangled: &str, _with_parameters: bool) -> Option<String> {
    None
}

#[cfg(feature = "tools")]
fn cpp(mangled: &str, with_parameters: bool) -> Option<String> {
    use cpp_demangle::{DemangleOptions, Symbol};
    let encoding = mangled.strip_prefix("_Z")?;
    // These read as the GNU tools print them, which is how textbooks show them.
    if let Some(class) = encoding.strip_prefix("TV") {
        let class = Symbol::new(class).ok()?.demangle().ok()?;
        return Some(format!("vtable for {class}"));
    }
    if let Some(thunk) = Thunk::parse(mangled) {
        let kind = match (thunk.result, thunk.this.through) {
            (Some(_), _) => "covariant return",
            (None, Some(_)) => "virtual",
            (None, None) => "non-virtual",
        };
        let target = cpp(&thunk.target, with_parameters)?;
        return Some(format!("{kind} thunk to {target}"));
    }
    let symbol = Symbol::new(mangled).ok()?;
    let bare = DemangleOptions::new().no_params().no_return_type();
    let name = symbol.demangle_with_options(&bare).ok()?;
    if !with_parameters {
        return Some(name);
    }
    let whole = symbol.demangle().ok()?;
    // A constructor template has no return type, yet the demangler skips one, and so loses the
    // first parameter. It is given one to skip.
    if name.ends_with('>')
        && whole
            .strip_prefix(&name)
            .is_some_and(|it| it.starts_with('('))
    {
        let mut ends = mangled.match_indices('E').map(|(at, _)| at + 1);
        let (name, parameters) =
            mangled.split_at(ends.find(|end| Symbol::new(&mangled[..*end]).is_ok())?);
        return Symbol::new(format!("{name}v{parameters}").as_str())
            .ok()?
            .demangle()
            .ok();
    }
    Some(whole)
}

/// A stub that moves `this`, or the pointer returned, around a call to another function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thunk {
    /// What happens to `this` before the call.
    pub this: Adjustment,
    /// What happens to a covariant result after it.
    pub result: Option<Adjustment>,
    /// The mangled name of the function called.
    pub target: String,
}

/// How a thunk moves a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adjustment {
    /// Bytes that are always added.
    pub fixed: i64,
    /// Across a virtual base: where a further number of bytes is stored, from the table pointer.
    pub through: Option<i64>,
}

impl Thunk {
    /// The thunk that `mangled` names, if it names one: the Itanium ABI spells out the adjustments.
    ///
    /// ```
    /// use dispatch_lab::inspect::binary::Thunk;
    ///
    /// let thunk = Thunk::parse("_ZThn16_N1C3bm1Ev").unwrap();
    /// assert_eq!((thunk.this.fixed, &*thunk.target), (-16, "_ZN1C3bm1Ev"));
    /// ```
    pub fn parse(mangled: &str) -> Option<Self> {
        let rest = mangled.strip_prefix("_ZT")?;
        let (this, result, rest) = match rest.strip_prefix('c') {
            Some(rest) => {
                let (this, rest) = Adjustment::parse(rest)?;
                let (result, rest) = Adjustment::parse(rest)?;
                (this, Some(result), rest)
            }
            None => Adjustment::parse(rest).map(|(this, rest)| (this, None, rest))?,
        };
        Some(Self {
            this,
            result,
            target: format!("_Z{rest}"),
        })
    }
}

impl Adjustment {
    fn parse(text: &str) -> Option<(Self, &str)> {
        fn number(text: &str) -> Option<(i64, &str)> {
            let (digits, rest) = text.split_once('_')?;
            Some((digits.replace('n', "-").parse().ok()?, rest))
        }
        let (fixed, rest) = number(text.strip_prefix(['h', 'v'])?)?;
        let (through, rest) = match text.starts_with('v') {
            true => number(rest).map(|(offset, rest)| (Some(offset), rest))?,
            false => (None, rest),
        };
        Some((Self { fixed, through }, rest))
    }
}

//! What a compiler's flags ask for. Of two that disagree, the later counts.

/// The level of optimisation, such as `0` or `s`.
pub fn opt_level(flags: &[String]) -> Option<&str> {
    let level = |flag| str::strip_prefix(flag, "-O").or_else(|| codegen_option(flag, "opt-level="));
    flags.iter().rev().find_map(|flag| level(flag.as_str()))
}

/// Whether rustc is to optimise at link time. It can only when it is the one that links.
pub fn has_rust_lto(flags: &[String]) -> bool {
    let last = flags
        .iter()
        .rev()
        .find_map(|flag| codegen_option(flag, "lto"));
    last.is_some_and(|value| !["=off", "=no", "=n", "=false"].contains(&value))
}

/// What follows `start` in one of rustc's `-C` options, which may be a word of its own.
fn codegen_option<'a>(flag: &'a str, start: &str) -> Option<&'a str> {
    let option = flag
        .strip_prefix("-C")
        .or_else(|| flag.strip_prefix("--codegen="));
    option.unwrap_or(flag).strip_prefix(start)
}

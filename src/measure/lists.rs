//! Lists of names, for lookups and messages.

/// The names in backquotes, each once, with a count in place of the rest of a long list.
pub(crate) fn quoted<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const MOST_SHOWN: usize = 12;
    let mut names = distinct(names.into_iter().map(|name| format!("`{}`", name.as_ref())));
    if names.len() > MOST_SHOWN {
        let rest = names.split_off(MOST_SHOWN).len();
        return format!("{} and {rest} more", names.join(", "));
    }
    names.join(", ")
}

/// Each value once, in order of first appearance.
pub(crate) fn distinct<T: Clone + Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    let values = values.into_iter();
    values.filter(|value| seen.insert(value.clone())).collect()
}

/// Parameters as `n=1024, order=sorted`.
pub(crate) fn assignments<'a>(
    parameters: impl IntoIterator<Item = &'a (String, String)>,
) -> String {
    let pairs = parameters.into_iter();
    let pairs: Vec<String> = pairs
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    pairs.join(", ")
}

/// A name with its parameters, as `dyn (n=1024)`.
pub(crate) fn with_parameters(name: &str, parameters: &[(String, String)]) -> String {
    match parameters {
        [] => name.to_owned(),
        _ => format!("{name} ({})", assignments(parameters)),
    }
}

/// The values as numbers, if they all are.
pub(crate) fn numbers(values: &[String]) -> Option<Vec<f64>> {
    let number = |value: &String| value.parse().ok().filter(|number: &f64| number.is_finite());
    values.iter().map(number).collect()
}

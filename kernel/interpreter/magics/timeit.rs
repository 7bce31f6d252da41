//! `%timeit`: a `Bench` of one case, run as a Rust cell.

use super::arguments::Call;
use super::bench::Effort;
use super::{Context, Magic};
use crate::interpreter::Failure;
use clap::{CommandFactory, Parser};

pub(super) const MAGIC: Magic = Magic {
    name: "%timeit",
    command: Arguments::command,
    run,
};

/// Time a Rust expression, which may use the variables of earlier cells
#[derive(Parser)]
struct Arguments {
    /// How many items the expression handles, such as 1000 or shapes.len(); times are then per item
    #[arg(long, value_name = "COUNT")]
    items: Option<String>,
    #[command(flatten)]
    effort: Effort,
    /// The rest of the line, after any options
    #[arg(value_name = "EXPR")]
    expression: String,
}

fn run(call: &Call, context: &mut Context) -> Result<(), Failure> {
    let arguments: Arguments = call.parse_words(words(&call.text))?;
    let mut bench = String::from("dispatch_lab::measure::Bench::new()");
    if let Some(items) = arguments.items {
        bench += &format!(".items({items})");
    }
    if let Some(budget) = arguments.effort.budget {
        let (seconds, nanoseconds) = (budget.as_secs(), budget.subsec_nanos());
        bench += &format!(".budget(std::time::Duration::new({seconds}, {nanoseconds}))");
    }
    if let Some(window) = arguments.effort.window {
        bench += &format!(".window({window})");
    }
    // On a line of its own, the expression is all that a diagnostic quotes, and it may end in a comment.
    let expression = arguments.expression;
    let report = format!("{bench}.case({expression:?}, || {{\n{expression}\n}}).run()");
    let code = match &call.variable {
        Some(name) => format!("let {name} = {report};\n{name}.clone()"),
        None => report,
    };
    let first = expression.split_whitespace().next().unwrap_or_default();
    (context.rust.execute(&code, context.workspace, context.outlet)).map_err(|error| {
 let mut failure = Failure::from(error);
        if context.workspace.source(first).is_ok() {
            failure.message += &format!(
                "\n`%timeit` takes a Rust expression and no file. To time code in `{first}`, see `%help bench`."
            );
        }
        failure
    })
}

/// The leading options and their values, and then the expression exactly as it was typed.
fn words(mut text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let awaits_value = |word: &String| word.starts_with("--") && !word.contains('=');
    while !text.is_empty() && (text.starts_with("--") || words.last().is_some_and(awaits_value)) {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        words.push(word.to_owned());
        text = rest.trim_start();
    }
    if !text.is_empty() {
        words.extend(["--", text].map(String::from));
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_expression_is_kept_whole() {
        assert_eq!(
            words("--items v.len() --window=500 -f(\"a  b\")"),
            ["--items", "v.len()", "--window=500", "--", "-f(\"a  b\")"]
        );
    }
}

//! `\newcommand` and `\def`, as JupyterLab's MathJax has them.
//!
//! KaTeX's own refuse a name that is taken, such as `\R`, know no optional argument, and let a macro
//! that doubles its argument fill the memory.

use katex::ParseError;
use katex::macro_expander::MacroMap;
use katex::macros::{MacroContextInterface, MacroDefinition, MacroExpansion, MacroExpansionResult};
use katex::types::{ParseErrorKind, Token};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The most tokens that the macros of one formula may expand to.
const MOST_TOKENS: usize = 20_000;

const LATEX_DEFINERS: [&str; 3] = [r"\newcommand", r"\renewcommand", r"\providecommand"];
const TEX_DEFINERS: [&str; 4] = [r"\def", r"\gdef", r"\edef", r"\xdef"];

/// What MathJax has and KaTeX lacks, in terms of what KaTeX has.
const STAND_INS: [(&str, &str); 10] = [
    (r"\DeclareMathOperator", r"\@ifstar\@limits\@operator"),
    (r"\@operator", r"\def#1{\operatorname{#2}}"),
    (r"\@limits", r"\def#1{\operatorname*{#2}}"),
    (r"\cancelto", r"\cancel{#2}^{#1}"),
    (r"\mbox", r"\text"),
    (r"\label", r"\@firstoftwo{}{#1}"),
    (r"\require", r"\@firstoftwo{}{#1}"),
    (r"\hfill", ""),
    (r"\global", ""),
    (r"\long", ""),
];

type Context<'a, 'b> = &'a mut dyn MacroContextInterface<'b>;

/// How many tokens the present formula's macros have made.
#[derive(Clone, Default)]
pub struct Expanded(Arc<AtomicUsize>);

/// Tokens are in reverse order throughout, as KaTeX keeps them.
struct Macro {
    arguments: usize,
    /// Makes the first argument optional.
    default: Option<Vec<Token>>,
    body: Vec<Token>,
}

/// The macros that every notebook starts with.
pub fn initial(expanded: &Expanded) -> MacroMap {
    let stand_ins = STAND_INS.map(|(name, body)| (name.into(), MacroDefinition::StaticStr(body)));
    let mut macros = MacroMap::from_iter(stand_ins);
    for definer in LATEX_DEFINERS.into_iter().chain(TEX_DEFINERS) {
        let expanded = expanded.clone();
        let define = move |context: Context| {
            let name = context.consume_arg(None)?.tokens.pop();
            let name = name.ok_or(ParseErrorKind::ExpectedControlSequence)?.text;
            let definition = if TEX_DEFINERS.contains(&definer) {
                Macro::read_tex(context)?
            } else {
                Macro::read_latex(context)?
            };
            if definer != r"\providecommand" || !context.is_defined(name.as_str()) {
                let expanded = expanded.clone();
                let expand = move |context: Context| definition.expand(context, &expanded);
                let function = MacroDefinition::Function(Arc::new(expand));
                (context.macros_mut()).set(name.as_str(), Some(function), true);
            }
            Ok(MacroExpansionResult::String(String::new()))
        };
        macros.insert(definer.into(), MacroDefinition::Function(Arc::new(define)));
    }
    macros
}

impl Expanded {
    pub fn reset(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    fn add(&self, tokens: usize) -> Result<(), ParseError> {
        if self.0.fetch_add(tokens, Ordering::Relaxed) + tokens > MOST_TOKENS {
            return Err(ParseErrorKind::MacroTooManyExpansions.into());
        }
        Ok(())
    }
}

impl Macro {
    /// Reads `[2][default]{body}`.
    fn read_latex(context: Context) -> Result<Self, ParseError> {
        let count =
            optional(context)?.and_then(|digits| digits.first()?.text.as_str().parse().ok());
        Ok(Self {
            arguments: count.unwrap_or(0),
            default: optional(context)?,
            body: context.consume_arg(None)?.tokens,
        })
    }

    /// Reads `#1#2{body}`.
    fn read_tex(context: Context) -> Result<Self, ParseError> {
        let mut arguments = 0;
        context.consume_spaces()?;
        while context.future_mut()?.text == "#" {
            context.consume_args(2)?;
            context.consume_spaces()?;
            arguments += 1;
        }
        if context.future_mut()?.text != "{" {
            return Err(ParseErrorKind::MacroDelimiterLengthMismatch.into());
        }
        Ok(Self {
            arguments,
            default: None,
            body: context.consume_arg(None)?.tokens,
        })
    }

    fn expand(
        &self,
        context: Context,
        expanded: &Expanded,
    ) -> Result<MacroExpansionResult, ParseError> {
        let mut arguments = Vec::new();
        if let Some(default) = &self.default {
            arguments.push(optional(context)?.unwrap_or_else(|| default.clone()));
        }
        arguments.extend(context.consume_args(self.arguments.saturating_sub(arguments.len()))?);
        let mut tokens = Vec::new();
        let mut body = self.body.iter().rev().peekable();
        while let Some(token) = body.next() {
            let argument = (body.peek().filter(|_| token.text == "#"))
                .and_then(|digit| digit.text.as_str().parse::<usize>().ok())
                .and_then(|number| arguments.get(number.checked_sub(1)?));
            body.next_if(|_| argument.is_some());
            let pasted = argument.map_or(std::slice::from_ref(token), Vec::as_slice);
            expanded.add(pasted.len())?;
            tokens.extend(pasted.iter().rev().cloned());
        }
        tokens.reverse();
        Ok(MacroExpansionResult::Expansion(MacroExpansion {
            tokens,
            ..Default::default()
        }))
    }
}

/// Reads an argument in square brackets, if one comes next.
fn optional(context: Context) -> Result<Option<Vec<Token>>, ParseError> {
    context.consume_spaces()?;
    if context.future_mut()?.text != "[" {
        return Ok(None);
    }
    context.pop_token()?;
    Ok(Some(context.consume_arg(Some(&vec!["]".into()]))?.tokens))
}

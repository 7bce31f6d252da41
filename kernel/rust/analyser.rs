//! Completion and inspection, from a second evcxr context that sees the standard library's source.

use super::evcxr::{Answer, Evcxr, Question, Role};
use super::program::{PRELUDE, position};
use super::state::{Follow, State, reach};
use super::syntax::Names;
use super::syntax::lexical::blank_commands;
use crate::interpreter::outlet::Outlet;
use crate::interpreter::{Bundle, Completions, Event, Failure, Frontend};
use dispatch_lab::process::{Cancel, POLL_INTERVAL};
use dispatch_lab::toolchain::{Companion, Compiler, WarmUp};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

/// The first cells of a session get the processor to themselves.
const WARM_UP_DELAY: Duration = Duration::from_secs(1);

pub struct Analyser {
    evcxr: Option<Evcxr>,
    warming: Option<JoinHandle<Result<Evcxr, Failure>>>,
    /// Any message ends the delay.
    hurry: mpsc::Sender<()>,
    stop: Cancel,
    /// Why there is no analyser.
    failure: Failure,
}

/// One request's view of the session.
pub struct Request<'a> {
    pub state: &'a State,
    pub dependencies: Vec<String>,
    pub code: &'a str,
    pub cursor: usize,
    pub cancel: &'a Cancel,
}

struct Silence;

impl Frontend for Silence {
    fn emit(&mut self, _: Event) {}
}

impl Analyser {
    /// With `is_eager`, it warms up in the background; otherwise it waits for its first request.
    pub fn new(folder: PathBuf, notebook_folder: PathBuf, is_eager: bool) -> Self {
        let (hurry, hurried) = mpsc::channel();
        let stop = Cancel::default();
        let cancel = stop.clone();
        let warming = std::thread::spawn(move || {
            let delay = if is_eager {
                WARM_UP_DELAY
            } else {
                Duration::MAX
            };
            let is_background = hurried.recv_timeout(delay) == Err(RecvTimeoutError::Timeout);
            cancel.check()?;
            warm_up(&folder, &notebook_folder, is_background, cancel)
        });
        Self {
            evcxr: None,
            warming: Some(warming),
            hurry,
            stop,
            failure: Failure::new("Error", "The analyser did not start."),
        }
    }

    pub fn complete(&mut self, request: &Request) -> Result<Completions, Failure> {
        let (code, shift) = in_context(request);
        let Answer::Completions(mut matches, range) =
            self.ask(request, &Question::Complete(code, request.cursor + shift))?
        else {
            return Err(Failure::new("Error", "The analyser cannot complete here."));
        };
        matches.retain(|(text, _)| {
            !text.starts_with("Evcxr")
                && !text.starts_with("evcxr_variable")
                && !text.starts_with("evcxr_analysis")
        });
        Ok(Completions {
            matches,
            replaces: range.start.saturating_sub(shift)..range.end.saturating_sub(shift),
        })
    }

    pub fn inspect(&mut self, request: &Request) -> Result<Option<Bundle>, Failure> {
        let (code, shift) = in_context(request);
        // evcxr looks at what ends at the cursor, and knows a method only by its opening bracket.
        let after = code[request.cursor + shift..]
            .trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let end = match request.code[..request.cursor].ends_with('(') {
            true => request.cursor + shift,
            false => code.len() - after.len() + usize::from(after.starts_with('(')),
        };
        Ok(match self.ask(request, &Question::Hover(code, end))? {
            Answer::Shown(forms) if !forms.is_empty() => Some(
                forms
                    .into_iter()
                    .map(|(mime, text)| (mime, text.into()))
                    .collect(),
            ),
            _ => None,
        })
    }

    fn ask(&mut self, request: &Request, question: &Question) -> Result<Answer, Failure> {
        let _ = self.hurry.send(());
        while self
            .warming
            .as_ref()
            .is_some_and(|thread| !thread.is_finished())
        {
            request.cancel.check()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        match self.warming.take().and_then(|thread| thread.join().ok()) {
            Some(Ok(evcxr)) => self.evcxr = Some(evcxr),
            Some(Err(failure)) => self.failure = failure,
            None => {}
        }
        let evcxr = self.evcxr.as_mut().ok_or_else(|| self.failure.clone())?;
        let mut silence = Silence;
        let mut outlet = Outlet::new(&mut silence, request.cancel.clone());
        let known = evcxr.dependencies().count() - 1;
        for command in request.dependencies.iter().skip(known) {
            evcxr.run_command(command, &mut outlet)?;
        }
        evcxr.ask(question, &mut outlet)
    }
}

impl Drop for Analyser {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.hurry.send(());
        let _ = self.warming.take().map(JoinHandle::join);
    }
}

fn warm_up(
    folder: &Path,
    notebook_folder: &Path,
    is_background: bool,
    cancel: Cancel,
) -> Result<Evcxr, Failure> {
    let sources = match std::env::var_os("RUST_SRC_PATH") {
        Some(folder) => folder.into(),
        None => Compiler::rustc()?
            .host_folder()?
            .join("../src/rust/library"),
    };
    if !sources.join("core").exists() {
        let fix = "Completion needs the standard library's source: run `rustup component add rust-src`, then restart the kernel.";
        return Err(Failure::new("Error", fix));
    }
    let companion = folder.join("dispatch_lab");
    Companion::write_sources(&companion.join("src"))?;
    // With no dependencies, nothing has to be downloaded, and much less is held in memory.
    std::fs::write(
        companion.join("Cargo.toml"),
        "[package]\nname = \"dispatch_lab\"\nedition = \"2024\"\n",
    )?;
    let mut evcxr = Evcxr::new(Role::Analyser(sources), folder.to_owned(), notebook_folder)?;
    let group = &evcxr.start()?.group;
    group.lower_priority();
    let _paused_for_timings = is_background.then(|| WarmUp::watch(group)).transpose()?;
    let mut silence = Silence;
    let mut outlet = Outlet::new(&mut silence, cancel);
    let path = toml::Value::from(companion.to_string_lossy().as_ref());
    evcxr.run_command(
        &format!(":dep dispatch_lab = {{ path = {path} }}"),
        &mut outlet,
    )?;
    let typical = format!("{PRELUDE}let numbers = vec![1];\nnumbers.le");
    evcxr.ask(
        &Question::Complete(typical.clone(), typical.len()),
        &mut outlet,
    )?;
    Ok(evcxr)
}

/// The cell after the definitions and variables that bear on it, and how far that moves it.
fn in_context(request: &Request) -> (String, usize) {
    let (code, _) = blank_commands(request.code);
    if request.code[..request.cursor]
        .rsplit('\n')
        .next()
        .is_some_and(|line| line.starts_with(':'))
    {
        return (request.code.into(), 0);
    }
    let mut roots = relevant_names(request, &code);
    let mut variables: Vec<_> = request.state.variables.iter().collect();
    variables.retain(|(name, _)| roots.contains(*name));
    roots.extend(
        variables
            .iter()
            .flat_map(|(_, variable)| variable.type_names().iter().cloned()),
    );
    let mut definitions = reach(&request.state.definitions, roots, Follow::Compilation).definitions;
    definitions.sort_by_key(|definition| position(definition));
    let mut context: String = definitions
        .iter()
        .map(|definition| format!("{}\n", definition.plain))
        .collect();
    context += PRELUDE;
    for (name, variable) in variables {
        let mutable = if variable.is_mutable { "mut " } else { "" };
        context += &format!("let {mutable}r#{name}: {};\n", variable.type_text);
    }
    let lines = code
        .split_inclusive('\n')
        .map(|line| match line.strip_prefix("%timeit") {
            Some(rest) => format!("       {rest}"),
            None if line.starts_with('%') => super::syntax::lexical::blank(line),
            None => line.into(),
        });
    let shift = context.len();
    context.extend(lines);
    (context, shift)
}

/// The words of the cell, and the session's names that the word at the cursor could become.
fn relevant_names(request: &Request, code: &str) -> Names {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let before = request.code[..request.cursor].trim_end_matches(is_word);
    let typed = &request.code[before.len()..request.cursor];
    let is_member = before.ends_with("::") || (before.ends_with('.') && !before.ends_with(".."));
    let start = format!("{}{typed}", if is_member { "." } else { "" });
    let definitions = request.state.definitions.iter();
    let defined =
        definitions.flat_map(|definition| definition.names.iter().chain(&definition.members));
    let candidates = defined
        .chain(request.state.variables.keys())
        .filter(|name| name.starts_with(&start));
    code.split(|c| !is_word(c))
        .map(String::from)
        .chain(candidates.cloned())
        .collect()
}

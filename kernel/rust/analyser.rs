//! Completion and inspection, from an evcxr context that sees the standard library's source.

use super::error::{Error, Result};
use super::evcxr::{Answer, Evcxr, Question};
use super::plan::{Follow, PRELUDE, Reach, Session, Value, single_file};
use super::syntax::Mentions;
use super::syntax::lexical::{blank, blank_commands, check_depth, with_static_lifetimes};
use crate::console::{Stream, Terminal};
use dispatch_lab::process::{Cancel, POLL_INTERVAL};
use dispatch_lab::text::{is_word_character, words};
use dispatch_lab::toolchain::{Companion, Compiler, WarmUp, Workspace};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

/// The first cells of a session get the processor to themselves.
const WARM_UP_DELAY: Duration = Duration::from_secs(1);

pub struct Analyser {
    evcxr: Option<Evcxr>,
    warming: Option<JoinHandle<Result<Evcxr>>>,
    /// Any message ends the delay.
    hurry: mpsc::Sender<()>,
    stop: Cancel,
    /// Why there is no analyser.
    failure: Error,
    folder: PathBuf,
}

/// One request's view of the session.
pub struct Request<'a> {
    pub session: &'a Session,
    pub workspace: &'a Workspace,
    pub code: &'a str,
    pub cursor: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Completions {
    /// Each replacement with its kind, such as `function` or `magic`.
    pub matches: Vec<(String, String)>,
    pub replaces: Range<usize>,
}

pub struct Documentation {
    pub text: String,
    pub html: String,
}

struct Silence(Cancel);

impl Terminal for Silence {
    fn print(&mut self, _: Stream, _: &str) {}

    fn cancel(&self) -> &Cancel {
        &self.0
    }
}

impl Analyser {
    /// With `is_eager`, it warms up in the background; otherwise it waits for its first request.
    pub fn new(folder: PathBuf, notebook_folder: PathBuf, is_eager: bool) -> Self {
        let (hurry, hurried) = mpsc::channel();
        let stop = Cancel::default();
        let (cancel, its_folder) = (stop.clone(), folder.clone());
        let warming = std::thread::spawn(move || {
            let delay = if is_eager {
                WARM_UP_DELAY
            } else {
                Duration::MAX
            };
            let is_background = hurried.recv_timeout(delay) == Err(RecvTimeoutError::Timeout);
            cancel.check()?;
            warm_up(&its_folder, &notebook_folder, is_background, cancel)
        });
        Self {
            evcxr: None,
            warming: Some(warming),
            hurry,
            stop,
            folder,
            failure: Error::other("The analyser did not start."),
        }
    }

    pub fn complete(&mut self, request: &Request) -> Result<Completions> {
        let (code, shift) = in_context(request);
        let Answer::Completions(mut matches, range) =
            self.ask(request, &Question::Complete(code, request.cursor + shift))?
        else {
            return Err(Error::other("The analyser cannot complete here."));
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

    pub fn inspect(&mut self, request: &Request) -> Result<Option<Documentation>> {
        let (code, shift) = in_context(request);
        // evcxr looks at what ends at the cursor, and knows a method only by its opening bracket.
        let after = code[request.cursor + shift..].trim_start_matches(is_word_character);
        let end = match request.code[..request.cursor].ends_with('(') {
            true => request.cursor + shift,
            false => code.len() - after.len() + usize::from(after.starts_with('(')),
        };
        Ok(match self.ask(request, &Question::Hover(code, end))? {
            Answer::Documentation(forms) => forms.map(|(text, html)| Documentation { text, html }),
            _ => None,
        })
    }

    fn ask(&mut self, request: &Request, question: &Question) -> Result<Answer> {
        check_depth(request.code).map_err(Error::usage)?;
        let _ = self.hurry.send(());
        while self
            .warming
            .as_ref()
            .is_some_and(|thread| !thread.is_finished())
        {
            request.workspace.cancel().check()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        match self.warming.take().and_then(|thread| thread.join().ok()) {
            Some(Ok(evcxr)) => self.evcxr = Some(evcxr),
            Some(Err(failure)) => self.failure = failure,
            None => {}
        }
        let evcxr = self.evcxr.as_mut().ok_or_else(|| self.failure.clone())?;
        let silence = &mut Silence(request.workspace.cancel().clone());
        add_companion(evcxr, &self.folder, silence)?;
        for (name, requirement) in &request.workspace.settings().dependencies {
            evcxr.ensure(&format!(":dep {name} = {requirement}"), silence)?;
        }
        evcxr.ask(question, silence)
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
) -> Result<Evcxr> {
    let sources = match std::env::var_os("RUST_SRC_PATH") {
        Some(folder) => folder.into(),
        None => Compiler::rustc()?
            .host_folder()?
            .join("../src/rust/library"),
    };
    if !sources.join("core").exists() {
        let fix = "Completion needs the standard library's source: run `rustup component add rust-src`, then restart the kernel.";
        return Err(Error::other(fix));
    }
    let mut evcxr = Evcxr::new(folder.to_owned(), notebook_folder, Some(sources));
    // cargo has downloaded whatever the user asked for.
    evcxr
        .environment
        .push(("CARGO_NET_OFFLINE".into(), "true".into()));
    let group = &evcxr.start()?.group;
    group.lower_priority();
    let _paused_for_timings = is_background.then(|| WarmUp::watch(group)).transpose()?;
    let silence = &mut Silence(cancel);
    add_companion(&mut evcxr, folder, silence)?;
    let typical = format!("{PRELUDE}let numbers = vec![1];\nnumbers.le");
    evcxr.ask(&Question::Complete(typical.clone(), typical.len()), silence)?;
    Ok(evcxr)
}

fn add_companion(evcxr: &mut Evcxr, folder: &Path, silence: &mut Silence) -> Result<()> {
    let companion = folder.join("dispatch_lab");
    if !companion.exists() {
        Companion::write_sources(&companion.join("src"))?;
        // With no dependencies, nothing has to be downloaded, and much less is held in memory.
        let manifest = "[package]\nname = \"dispatch_lab\"\nedition = \"2024\"\n";
        std::fs::write(companion.join("Cargo.toml"), manifest)?;
    }
    let path = toml::Value::from(companion.to_string_lossy().as_ref());
    evcxr.ensure(&format!(":dep dispatch_lab = {{ path = {path} }}"), silence)
}

/// The cell after the definitions and variables that bear on it, and how far that moves it.
fn in_context(request: &Request) -> (String, usize) {
    let (code, session) = (blank_commands(request.code).0, request.session);
    let mut roots = relevant_names(request, &code);
    let mut variables: Vec<_> = session.variables.iter().collect();
    variables.retain(|(name, variable)| roots.names.contains(*name) && variable.has_value());
    for (_, variable) in &variables {
        roots.extend(&Mentions::of(&variable.type_.text));
    }
    let usable = session.usable();
    let reach = Reach::of(&roots, &usable, &session.files.1, Follow::Compilation);
    let mut context = single_file(&reach.definitions.into_iter().cloned().collect::<Vec<_>>());
    // evcxr puts the text inside a function, where the crate's attributes cannot stand.
    context = context
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("#!["))
        .collect();
    for (name, variable) in variables {
        let mutable = if variable.is_mutable { "mut " } else { "" };
        let is_closure = matches!(&variable.value, Value::Borrower(it) if it.binding.is_closure);
        let is_nameless = is_closure || variable.type_.text.contains('{');
        let text = if is_nameless {
            "_".into()
        } else {
            with_static_lifetimes(&variable.type_.text)
        };
        context += &format!("let {mutable}r#{name}: {text};\n");
    }
    let lines = code
        .split_inclusive('\n')
        .map(|line| match line.strip_prefix("%timeit") {
            Some(rest) => format!("       {rest}"),
            None if line.starts_with('%') => blank(line),
            None => line.into(),
        });
    let shift = context.len();
    context.extend(lines);
    (context, shift)
}

/// The words of the cell, and the session's names that the word at the cursor could become.
fn relevant_names(request: &Request, code: &str) -> Mentions {
    let before = request.code[..request.cursor].trim_end_matches(is_word_character);
    let typed = &request.code[before.len()..request.cursor];
    let is_member = before.ends_with("::") || (before.ends_with('.') && !before.ends_with(".."));
    let mut roots = Mentions::of_names(words(code));
    let is_candidate = |name: &&String| name.starts_with(typed);
    let definitions = request.session.definitions.iter();
    if is_member {
        roots.members.extend(
            definitions
                .flat_map(|it| &it.members)
                .filter(is_candidate)
                .cloned(),
        );
    } else {
        let names = definitions
            .flat_map(|it| &it.names)
            .chain(request.session.variables.keys());
        roots.names.extend(names.filter(is_candidate).cloned());
    }
    roots
}

//! Completion and inspection, from an evcxr context that sees the standard library's source.

mod context;

use super::error::{Error, Result};
use super::evcxr::{Answer, Evcxr, Question};
use super::plan::{PRELUDE, Session};
use super::syntax::lexical::check_depth;
use crate::console::{Stream, Terminal};
use dispatch_lab::process::{Cancel, POLL_INTERVAL};
use dispatch_lab::toolchain::{Companion, Compiler, WarmUp, Workspace};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

/// The first cells of a session get the processor to themselves.
const WARM_UP_DELAY: Duration = Duration::from_secs(1);

/// It works on a thread of its own, so that whoever asks can stop waiting.
pub struct Analyser {
    thread: Option<(Sender<Job>, JoinHandle<()>)>,
    stop: Cancel,
}

/// A place in a cell that someone asks about.
pub struct Query<'a> {
    pub code: &'a str,
    pub cursor: usize,
    /// If so, the code is a whole file, which sees nothing of the plain cells.
    pub is_file: bool,
    /// Is called now and then, and says whether something more urgent has come.
    pub is_overtaken: &'a mut dyn FnMut() -> bool,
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

struct Job {
    /// As `:dep` lines.
    dependencies: Vec<String>,
    question: Question,
    answer: Sender<Result<Answer>>,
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
        let (jobs, queue) = mpsc::channel();
        let stop = Cancel::default();
        let mut silence = Silence(stop.clone());
        let delay = if is_eager {
            WARM_UP_DELAY
        } else {
            Duration::MAX
        };
        let thread = std::thread::spawn(move || {
            work(&queue, delay, &folder, &notebook_folder, &mut silence)
        });
        Self {
            thread: Some((jobs, thread)),
            stop,
        }
    }

    pub fn complete(
        &self,
        query: &mut Query,
        session: &Session,
        workspace: &Workspace,
    ) -> Result<Completions> {
        check_depth(query.code).map_err(Error::usage)?;
        let (code, shift) = context::for_completion(query, session);
        let question = Question::Complete(code, query.cursor + shift);
        let Some(Answer::Completions(mut matches, range)) = self.ask(question, query, workspace)?
        else {
            return Ok(Completions::default());
        };
        let own = ["Evcxr", "evcxr_variable", "evcxr_analysis"];
        matches.retain(|(text, _)| !own.iter().any(|start| text.starts_with(start)));
        Ok(Completions {
            matches,
            replaces: range.start.saturating_sub(shift)..range.end.saturating_sub(shift),
        })
    }

    pub fn inspect(
        &self,
        query: &mut Query,
        session: &Session,
        workspace: &Workspace,
    ) -> Result<Option<Documentation>> {
        check_depth(query.code).map_err(Error::usage)?;
        let mut found: Option<Documentation> = None;
        for (code, end) in context::for_inspection(query, session) {
            if let Some(Answer::Documentation(Some((text, html)))) =
                self.ask(Question::Hover(code, end), query, workspace)?
            {
                found = Some(match found {
                    None => Documentation { text, html },
                    Some(first) => Documentation {
                        text: format!("{}\n\n{text}", first.text),
                        html: format!("{}<hr>{html}", first.html),
                    },
                });
            }
        }
        Ok(found)
    }

    /// `None` if the query was overtaken.
    fn ask(
        &self,
        question: Question,
        query: &mut Query,
        workspace: &Workspace,
    ) -> Result<Option<Answer>> {
        let (answer, answered) = mpsc::channel();
        let dependencies = workspace.settings().dependencies.iter();
        let job = Job {
            dependencies: dependencies
                .map(|(name, it)| format!(":dep {name} = {it}"))
                .collect(),
            question,
            answer,
        };
        let _ = self.thread.as_ref().map(|(jobs, _)| jobs.send(job));
        loop {
            match answered.recv_timeout(POLL_INTERVAL) {
                Ok(answer) => return answer.map(Some),
                Err(RecvTimeoutError::Timeout) if (query.is_overtaken)() => return Ok(None),
                Err(RecvTimeoutError::Timeout) => workspace.cancel().check()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::other("The analyser has stopped."));
                }
            }
        }
    }
}

impl Drop for Analyser {
    fn drop(&mut self) {
        self.stop.cancel();
        if let Some((jobs, thread)) = self.thread.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

fn work(
    queue: &Receiver<Job>,
    delay: Duration,
    folder: &Path,
    notebook_folder: &Path,
    silence: &mut Silence,
) {
    let first = match queue.recv_timeout(delay) {
        Err(RecvTimeoutError::Disconnected) => return,
        first => first.ok(),
    };
    let mut evcxr = new_context(folder, notebook_folder);
    if let (Ok(evcxr), None) = (&mut evcxr, &first) {
        // Whatever goes wrong here goes wrong again for the first request, which reports it.
        let _ = warm_up(evcxr, folder, silence);
    }
    for job in first.into_iter().chain(queue) {
        // Nobody waits for any but the newest.
        let job = queue.try_iter().last().unwrap_or(job);
        let answer = evcxr
            .as_mut()
            .map_err(|error| error.clone())
            .and_then(|evcxr| {
                add_companion(evcxr, folder, silence)?;
                job.dependencies
                    .iter()
                    .try_for_each(|line| evcxr.ensure(line, silence))?;
                evcxr.ask(&job.question, silence)
            });
        let _ = job.answer.send(answer);
    }
}

fn new_context(folder: &Path, notebook_folder: &Path) -> Result<Evcxr> {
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
    Ok(evcxr)
}

fn warm_up(evcxr: &mut Evcxr, folder: &Path, silence: &mut Silence) -> Result<()> {
    let group = &evcxr.start()?.group;
    group.lower_priority();
    let _paused_for_timings = WarmUp::watch(group)?;
    add_companion(evcxr, folder, silence)?;
    let typical = format!("{PRELUDE}let numbers = vec![1];\nnumbers.le");
    evcxr
        .ask(&Question::Complete(typical.clone(), typical.len()), silence)
        .map(drop)
}

fn add_companion(evcxr: &mut Evcxr, folder: &Path, silence: &mut Silence) -> Result<()> {
    let companion = folder.join("dispatch_lab");
    if !companion.exists() {
        evcxr.start()?;
        Companion::write_sources(&companion.join("src"))?;
        // With no dependencies, nothing has to be downloaded, and much less is held in memory.
        let manifest = "[package]\nname = \"dispatch_lab\"\nedition = \"2024\"\n";
        std::fs::write(companion.join("Cargo.toml"), manifest)?;
    }
    let path = toml::Value::from(companion.to_string_lossy().as_ref());
    evcxr.ensure(&format!(":dep dispatch_lab = {{ path = {path} }}"), silence)
}

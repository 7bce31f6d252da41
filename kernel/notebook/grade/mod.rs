//! The `grade` command: students' answers, run inside the master's cells.

mod marker;
mod master;
mod plan;
mod report;
mod room;
mod submissions;
pub mod worker;

use super::destination::{Destination, distinct};
use super::document::Notebook;
use super::stop::Stop;
use super::{counted, run};
use anyhow::{Context, Result, bail};
use marker::{Marker, Reference};
use master::{Exercise, Kind, Master};
use rayon::prelude::*;
use report::Graded;
use room::{Room, Settings};
use std::num::NonZero;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use submissions::Submission;

#[derive(clap::Args)]
pub struct Arguments {
    /// The notebook that has the solutions and every check
    master: PathBuf,
    /// Students' notebooks, or folders that hold them at any depth
    #[arg(required = true, value_name = "SUBMISSION")]
    submissions: Vec<PathBuf>,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = "grades")]
    out: PathBuf,
    /// A file or folder that the cells need beside them; may be repeated
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// Stop a cell after this long, on top of twice the time that the master's cells took
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Stop an answer whose processes, compilers included, use more memory than this
    #[arg(long, value_name = "MB", default_value_t = 2000)]
    memory: u64,
    /// How many answers to run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Let the submissions read and write your files and use the network
    #[arg(long)]
    no_sandbox: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let notebook = Notebook::read(&self.master)?;
        let master = Master::of(&notebook)?;
        if !self.no_sandbox {
            crate::sandbox::check_support().context(
                "submissions are other people's code, and this machine cannot confine them. Grade \
                 on another, or accept the risk with --no-sandbox",
            )?;
            if let Some(cell) = master.first_dependency() {
                bail!(
                    "{}: cell {} has `:dep`, and the sandbox has neither cargo's files nor a network. \
                     If no exercise needs that cell, tag it `skip-execution`. Else pass --no-sandbox, \
                     which lets submissions use your files and network.",
                    self.master.display(),
                    cell.number
                );
            }
        }
        let submissions = submissions::find(&self.submissions, &[&self.master, &self.out]);
        let pages = page_names(&submissions);
        let destination = Destination::guarded(&self.out)?;
        destination.check(pages.iter().cloned().chain([report::CSV_FILE.into()]), &[])?;

        let stop = Stop::on_signals()?;
        let threads = rayon::ThreadPoolBuilder::new().num_threads(self.jobs.map_or(0, usize::from));
        let graded =
            (threads.build()?).install(|| self.grade(&notebook, &master, &submissions, &stop));
        if let Some(signal) = stop.signal() {
            eprintln!("Interrupted. Nothing was written.");
            return Ok(ExitCode::from(128 + signal as u8));
        }
        let graded = graded?;
        let table = destination.write(report::CSV_FILE, report::table(&master, &graded)?)?;
        for (graded, file) in graded.iter().zip(&pages) {
            destination.write(file, graded.page(&master)?)?;
        }
        let count = counted(graded.len(), "submission");
        println!("The grades of {count} are in {}", table.display());
        Ok(ExitCode::SUCCESS)
    }

    fn grade<'a>(
        &self,
        notebook: &Notebook,
        master: &Master,
        submissions: &'a [Submission],
        stop: &Stop,
    ) -> Result<Vec<Graded<'a>>> {
        let mut secrets = vec![self.master.as_path(), &self.out];
        secrets.extend(submissions.iter().map(|it| it.path.as_path()));
        let settings = Settings {
            provided: self.with.clone(),
            memory_megabytes: self.memory,
            is_confined: !self.no_sandbox,
        };
        let room = Room::new(settings, &secrets, stop)?;
        if run::prebuild(std::slice::from_ref(notebook), stop)? {
            room.provide_runtime()?;
        }
        let exercises: Vec<&Exercise> = master.marked().collect();
        eprintln!(
            "Trying the master's {} ...",
            counted(exercises.len(), "exercise")
        );
        let reference = |it: &&Exercise| Ok((it.number, Reference::of(master, it, &room)?));
        let marker = Marker {
            master,
            room: &room,
            references: exercises.par_iter().map(reference).collect::<Result<_>>()?,
            patience: Duration::from_secs(self.timeout.into()),
            runs: Default::default(),
        };
        exercises.par_iter().try_for_each(|it| marker.warm_up(it))?;
        let _in_use = room.seal()?;
        for exercise in &master.exercises {
            let (number, cell) = (exercise.number, master.stub(exercise).number);
            if exercise.kind() == Kind::Unmarked {
                eprintln!(
                    "note: exercise {number} (cell {cell}) has no check or prediction, and is not marked."
                );
            } else if exercise.kind() == Kind::Code && exercise.solutions.is_empty() {
                eprintln!(
                    "warning: exercise {number} (cell {cell}) has no solution to try its checks on."
                );
            } else if marker.is_free(exercise)? {
                eprintln!(
                    "warning: exercise {number} (cell {cell}) passes its checks as it is handed out."
                );
            }
        }

        let grade = |submission: &'a Submission| {
            let path = submission.path.as_path();
            let marks = match submission.read() {
                Ok(notebook) => Ok(marker.mark(&notebook)?),
                Err(error) => Err(format!("{error:#}")),
            };
            let graded = Graded { path, marks };
            let mut line = format!("{}: {}", path.display(), graded.score(master));
            line.extend(
                graded
                    .marks
                    .as_ref()
                    .err()
                    .map(|problem| format!(" ({problem})")),
            );
            // A student's file name must not drive the terminal.
            eprintln!("{}", line.replace(char::is_control, " "));
            Ok(graded)
        };
        submissions.par_iter().with_max_len(1).map(grade).collect()
    }
}

/// Each submission's path below the folder that they all share, as the name of a page.
fn page_names(submissions: &[Submission]) -> Vec<String> {
    const LONGEST: usize = 200;
    let paths: Vec<PathBuf> = (submissions.iter())
        .map(|it| std::path::absolute(&it.path).unwrap_or_default())
        .collect();
    let is_shared = |folder: &&Path| {
        paths
            .iter()
            .all(|path| path.starts_with(folder) && path != folder)
    };
    let shared = paths
        .first()
        .and_then(|first| first.ancestors().find(is_shared));
    let stem = |path: &PathBuf| {
        let own = shared
            .and_then(|shared| path.strip_prefix(shared).ok())
            .unwrap_or(path);
        let own = if super::is_notebook(own) {
            own.with_extension("")
        } else {
            own.to_owned()
        };
        let parts = own
            .components()
            .filter(|part| matches!(part, Component::Normal(_)));
        let name = Vec::from_iter(parts.map(|part| part.as_os_str().to_string_lossy())).join("-");
        name[..name.floor_char_boundary(LONGEST)].replace(char::is_control, " ")
    };
    let names = distinct(&Vec::from_iter(paths.iter().map(stem)), &[]);
    names.into_iter().map(|name| name + ".html").collect()
}

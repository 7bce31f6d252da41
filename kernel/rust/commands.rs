//! `:commands` and `!shell` lines. Each command does what it does in evcxr, or says that it does not.

use super::compiler::diagnostics::tidy;
use super::error::{Error, Result};
use super::evcxr::Evcxr;
use super::plan::{Formats, Session, Value};
use super::{Completions, Engine, Listener, Query, Reply, reports};
use crate::console;
use dispatch_lab::process::describe_exit;
use dispatch_lab::toolchain::{BuildSettings, Key, Made, Workspace};
use std::process::Command;

const COMMANDS: &[(&str, &str)] = &[
    (
        ":build_env",
        "Set a variable for compilers, such as RUSTFLAGS (NAME=VALUE)",
    ),
    (":checks", "Set overflow checks and debug assertions (0/1)"),
    (
        ":clear",
        "Remove all variables, definitions and dependencies",
    ),
    (":dep", "Add a dependency, such as :dep regex = \"1.0\""),
    (":doc", "Show the documentation of a name"),
    (
        ":efmt",
        "Set the format of the error that ? stops at: {}, {:?} or {:#?}",
    ),
    (
        ":env",
        "Set a variable for cells, programs and compilers (NAME=VALUE)",
    ),
    (":explain", "Explain the last compile error"),
    (":fmt", "Set the format of a cell's value (default: {:?})"),
    (
        ":forget",
        "Remove a definition, such as Dog::legs or impl Drop for Dog",
    ),
    (":help", "List the commands"),
    (
        ":last_compile_dir",
        "Write the last cell's program to a folder, and name that",
    ),
    (":last_error_json", "Show the last compile errors as JSON"),
    (":linker", "Set or show the linker: system, lld or mold"),
    (":load_config", "Read evcxr.toml and init.evcxr again"),
    (":offline", "Keep cargo off the network (0/1)"),
    (
        ":opt",
        "Set the optimisation level (0/1/2/3/s/z), or turn it off or on",
    ),
    (
        ":program",
        "Show the program that was generated for the last cell",
    ),
    (
        ":restart",
        "Restart the process that runs cells, which loses all variables",
    ),
    (":show_deps", "List the dependencies"),
    (":t", "Short for :type"),
    (
        ":timing",
        "Turn on or off a report of how long each cell takes",
    ),
    (":toolchain", "Set or show the toolchain, such as nightly"),
    (":type", "Show the type of a variable"),
    (":types", "Turn on or off the type before a cell's value"),
    (":vars", "List the variables and their types"),
    (":version", "Show evcxr's version"),
];

const CACHED: &str = "cells and dependencies are always kept in the kernel's own cache";
/// evcxr's commands that do nothing here, each with the reason.
const WITHOUT_EFFECT: &[(&str, &str)] = &[
    (
        ":allow_static_linking",
        "dependencies are always in shared libraries, so that their statics last",
    ),
    (":cache", CACHED),
    (":clear_cache", CACHED),
    (":sccache", CACHED),
    (
        ":codegen_backend",
        "pass -Zcodegen-backend in `:build_env RUSTFLAGS=`",
    ),
    (
        ":time_passes",
        "pass -Ztime-passes in `:build_env RUSTFLAGS=`",
    ),
    (":internal_debug", "`:program` shows the generated code"),
    (
        ":preserve_vars_on_panic",
        "variables always survive a panic",
    ),
    (":quit", "shut the kernel down from its client"),
];

/// Changes how the workspace builds, unless a toolchain or a dependency then fails.
pub fn configure(
    workspace: &mut Workspace,
    listener: &mut dyn Listener,
    change: impl FnOnce(&mut BuildSettings),
) -> Result<()> {
    let mut settings = workspace.settings().clone();
    change(&mut settings);
    Ok(workspace.configure(settings, &mut |name| {
        listener.note(&format!("Compiled {name}"))
    })?)
}

/// The commands that the line at the cursor could become, if it is one.
pub fn complete(code: &str, cursor: usize) -> Option<Completions> {
    let typed = code[..cursor]
        .rsplit('\n')
        .next()
        .filter(|line| line.starts_with(':') && !line.starts_with("::"))?;
    let names = COMMANDS
        .iter()
        .map(|(name, _)| *name)
        .filter(|name| name.starts_with(typed));
    Some(Completions {
        matches: names.map(|name| (name.into(), "magic".into())).collect(),
        replaces: cursor - typed.len()..cursor,
    })
}

pub fn split(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace)
        .map_or((line, ""), |(name, rest)| (name, rest.trim()))
}

/// Carries out a command that only changes `settings`, and gives its reply. `None` for any other.
pub fn apply(line: &str, settings: &mut BuildSettings) -> Option<Result<String>> {
    let (name, argument) = split(line);
    let usage = |forms: &str| Some(Err(Error::usage(format!("`{name}` takes {forms}."))));
    Some(Ok(match (name, argument) {
        (":opt", "" | "0" | "1" | "2" | "3" | "s" | "z") => {
            let toggled = if settings.opt_level == "0" { "3" } else { "0" };
            settings.opt_level = (if argument.is_empty() {
                toggled
            } else {
                argument
            })
            .into();
            format!("Optimization: {}", settings.opt_level)
        }
        (":opt", _) => return usage("0, 1, 2, 3, s or z"),
        (":checks", "0" | "1") => {
            settings.checks = argument == "1";
            format!("Overflow checks and debug assertions: {}", settings.checks)
        }
        (":checks", _) => {
            return usage("1 for overflow checks and debug assertions, or 0 for none");
        }
        (":offline", _) => {
            settings.offline = argument == "1";
            format!("Offline mode: {}", settings.offline)
        }
        (":toolchain", _) => {
            settings.toolchain = Some(argument.to_owned())
                .filter(|it| !it.is_empty())
                .or(settings.toolchain.take());
            format!(
                "Toolchain: {}",
                settings.toolchain.as_deref().unwrap_or("the default")
            )
        }
        (":linker", "mold") if which::which("ld.mold").is_err() => {
            return Some(Err(dispatch_lab::process::missing_program("mold").into()));
        }
        (":linker", "" | "system" | "lld" | "mold") => {
            if !argument.is_empty() {
                settings.linker = Some(argument.to_owned()).filter(|it| it != "system");
            }
            format!("linker: {}", settings.linker.as_deref().unwrap_or("system"))
        }
        (":linker", _) => return usage("system, lld or mold"),
        (":env" | ":build_env", _) => {
            let pair = argument
                .split_once('=')
                .filter(|(key, _)| !key.is_empty() && !argument.contains('\0'));
            let Some((key, value)) = pair else {
                return usage("NAME=VALUE");
            };
            if key.starts_with("CARGO_PROFILE_") {
                return Some(Ok(format!(
                    "{key} has no effect here: use `:opt` and `:checks`."
                )));
            }
            if key == "RUSTFLAGS" && value.contains("panic=abort") {
                let reason = "Cells share the standard library's shared object, which unwinds. Give -Cpanic=abort to a `%%rust` cell.";
                return Some(Err(Error::usage(reason)));
            }
            if name == ":env" {
                settings.environment.insert(key.into(), value.into());
                format!("Set {argument}")
            } else {
                settings.build_environment.insert(key.into(), value.into());
                format!("Set {argument} for build")
            }
        }
        _ => return None,
    }))
}

impl Engine {
    pub(super) fn run_commands(
        &mut self,
        lines: &[&str],
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        let is_dependency = |line: &str| split(line).0 == ":dep";
        // One run of cargo builds a run of dependencies side by side.
        for run in lines.chunk_by(|one, other| is_dependency(one) && is_dependency(other)) {
            if is_dependency(run[0]) {
                self.add_dependencies(run, workspace, listener)?;
            } else if let Some(reply) = self.run_command(run[0], workspace, listener)? {
                listener.reply(reply);
            }
        }
        Ok(())
    }

    fn run_command(
        &mut self,
        line: &str,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<Option<Reply>> {
        if let Some(script) = line.strip_prefix('!') {
            return run_to_success(
                Command::new("sh").arg("-c").arg(script),
                workspace,
                listener,
            );
        }
        let mut settings = workspace.settings().clone();
        if let Some(reply) = apply(line, &mut settings).transpose()? {
            configure(workspace, listener, |old| *old = settings)?;
            return Ok(Some(Reply::Text(reply)));
        }
        let (name, argument) = split(line);
        let text = match name {
            ":vars" => {
                let names = self.session.variables.keys();
                let rows = names.filter_map(|name| Some([name.clone(), self.type_of(name)?]));
                return Ok(Some(Reply::Variables(rows.collect())));
            }
            ":type" | ":t" => {
                let missing = || Error::usage(format!("There is no variable `{argument}`."));
                format!(
                    "{argument}: {}",
                    self.type_of(argument).ok_or_else(missing)?
                )
            }
            ":restart" => {
                self.lose_values("of `:restart`");
                "All variables are gone.".into()
            }
            ":clear" => {
                configure(workspace, listener, |settings| {
                    settings.dependencies.clear()
                })?;
                self.session = Session::default();
                self.lose_values("of `:clear`");
                "All variables, definitions and dependencies are gone.".into()
            }
            ":forget" => {
                let labels = || self.session.definitions.iter().map(|it| &it.label);
                if !labels().any(|label| label == argument) {
                    let near = dispatch_lab::suggest(argument, labels());
                    return Err(Error::usage(format!(
                        "There is no definition `{argument}`.{near}"
                    )));
                }
                self.run_cell(String::new(), [argument.into()].into(), workspace, listener)?;
                return Ok(None);
            }
            ":fmt" => {
                self.formats.value = (if argument.is_empty() {
                    "{:?}"
                } else {
                    argument
                })
                .into();
                format!("Output format: {}", self.formats.value)
            }
            ":efmt" => {
                match Formats::ERRORS
                    .iter()
                    .position(|format| *format == argument)
                {
                    Some(index) => self.formats.error = index,
                    None if argument.is_empty() => {}
                    None => {
                        return Err(Error::usage(format!(
                            "`:efmt` takes {}.",
                            reports::list(&Formats::ERRORS)
                        )));
                    }
                }
                let bound = if self.formats.error == 0 {
                    "Display"
                } else {
                    "Debug"
                };
                format!(
                    "Error format: {} (errors must implement std::fmt::{bound})",
                    Formats::ERRORS[self.formats.error]
                )
            }
            ":types" => {
                self.shows_types ^= true;
                format!("Types: {}", self.shows_types)
            }
            ":timing" => {
                self.shows_timing ^= true;
                format!("Timing: {}", self.shows_timing)
            }
            ":explain" => {
                let mut codes = self.last_errors.iter().map(|error| error.code());
                let none = || Error::usage("The last cell had no error with an explanation.");
                let code = codes.find(|code| code.starts_with('E')).ok_or_else(none)?;
                let mut rustc = workspace.rustc()?.command();
                return run_to_success(
                    rustc.args(["--explain", code, "--color=never"]),
                    workspace,
                    listener,
                );
            }
            ":last_error_json" => serde_json::json!(self.last_errors).to_string(),
            ":program" | ":last_compile_dir" => {
                let none = || Error::usage("No cell has been compiled yet.");
                let program = self.last_program.as_ref().ok_or_else(none)?;
                if name == ":program" {
                    program.listing()
                } else {
                    let folder = self.work.join("last-program");
                    let _ = std::fs::remove_dir_all(&folder);
                    dispatch_lab::settings::private_folder(folder.clone())?;
                    (program.files.iter()).try_for_each(|(name, file)| {
                        std::fs::write(folder.join(name), &file.text)
                    })?;
                    folder.display().to_string()
                }
            }
            ":doc" => {
                let none = || Error::usage(format!("There is no documentation for `{argument}`."));
                let mut query = Query {
                    code: argument,
                    cursor: argument.len(),
                    is_file: false,
                    is_overtaken: &mut || false,
                };
                let found = self.inspect(&mut query, workspace)?;
                return Ok(Some(Reply::Documentation(found.ok_or_else(none)?)));
            }
            ":show_deps" => {
                let lines = settings
                    .dependencies
                    .iter()
                    .map(|(name, it)| format!("{name} = {it}\n"));
                lines.collect()
            }
            ":load_config" => {
                self.load_configuration(workspace, listener)?;
                return Ok(None);
            }
            ":version" => self.evcxr(workspace).execute(line, listener)?,
            ":help" => {
                let idle = WITHOUT_EFFECT
                    .iter()
                    .map(|(name, why)| format!("{name:<24} No effect: {why}\n"));
                COMMANDS
                    .iter()
                    .map(|(name, help)| format!("{name:<24} {help}\n"))
                    .chain(idle)
                    .collect()
            }
            _ => match WITHOUT_EFFECT.iter().find(|(known, _)| *known == name) {
                Some((_, why)) => format!("`{name}` has no effect here: {why}."),
                None => {
                    let near = dispatch_lab::suggest(name, COMMANDS.iter().map(|(name, _)| name));
                    return Err(Error::usage(format!(
                        "There is no command `{name}`.{near} `:help` lists them all."
                    )));
                }
            },
        };
        Ok(Some(text.trim_end())
            .filter(|it| !it.is_empty())
            .map(|it| Reply::Text(it.into())))
    }

    /// evcxr's reading of each line is kept, so that a notebook that runs again does not wait for it.
    pub(super) fn add_dependencies(
        &mut self,
        lines: &[&str],
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        let mut evcxr = self.evcxr(workspace);
        let mut added = Vec::new();
        for line in lines {
            let key = Key::new("dependency").with(line);
            let local_key = key
                .clone()
                .with(workspace.folder().as_os_str().as_encoded_bytes());
            let cache = workspace.cache();
            let text = match cache.get(&key).or_else(|| cache.get(&local_key)) {
                Some(entry) => entry.diagnostics().to_owned(),
                None => {
                    let text =
                        evcxr.read_dependency(line, workspace.settings().offline, listener)?;
                    let table: toml::Table = text
                        .parse()
                        .map_err(|cause| Error::usage(format!("{cause}")))?;
                    let paths = table.values().filter_map(|it| it.get("path")?.as_str());
                    let made = Made {
                        inputs: paths
                            .map(|path| [path, "Cargo.toml"].iter().collect())
                            .collect(),
                        diagnostics: text.clone(),
                        ..Made::default()
                    };
                    cache.get_or_make(
                        if made.inputs.is_empty() {
                            &key
                        } else {
                            &local_key
                        },
                        |_| Ok(made),
                    )?;
                    text
                }
            };
            added.extend(
                text.split_once(" = ")
                    .map(|(name, it)| (name.to_owned(), it.to_owned())),
            );
        }
        drop(evcxr);
        configure(workspace, listener, |settings| {
            settings.dependencies.extend(added)
        })
    }

    /// A context for commands alone, which starts when it is first asked.
    fn evcxr(&self, workspace: &Workspace) -> Evcxr {
        let mut evcxr = Evcxr::new(self.work.join("commands"), workspace.folder(), None);
        let settings = workspace.settings().clone();
        evcxr.environment.extend(
            settings
                .environment
                .into_iter()
                .chain(settings.build_environment),
        );
        evcxr
    }

    fn type_of(&self, name: &str) -> Option<String> {
        let variable = self
            .session
            .variables
            .get(name)
            .filter(|it| it.has_value())?;
        Some(match &variable.value {
            Value::Borrower(borrower) if borrower.binding.is_closure => "{closure}".into(),
            _ => tidy(variable.type_.text.trim_start_matches("::")),
        })
    }
}

fn run_to_success(
    command: &mut Command,
    workspace: &Workspace,
    listener: &mut dyn Listener,
) -> Result<Option<Reply>> {
    match console::run(workspace.prepare(command), listener)? {
        status if status.success() => Ok(None),
        status => Err(Error::new(
            super::ErrorKind::Exit,
            format!("The command {}.", describe_exit(status)),
        )),
    }
}

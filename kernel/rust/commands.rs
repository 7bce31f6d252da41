//! evcxr's `:commands`. Those about variables and values are answered here, since the kernel holds
//! that state; those about building go to evcxr.

use super::Engine;
use super::diagnostics::without_prelude_paths;
use crate::interpreter::outlet::Outlet;
use crate::interpreter::{Event, Failure, Output, console};
use dispatch_lab::process::describe_exit;
use dispatch_lab::render::table::TextTable;
use std::process::Command;

const OWN_HELP: &str = "\
:checks           Set overflow checks and debug assertions (0/1)
:forget           Remove a definition, such as Dog::legs or impl Drop for Dog";

pub struct Formats {
    pub value: String,
    /// Of the error that `?` stops at.
    pub error: String,
    pub shows_types: bool,
    pub shows_timing: bool,
}

impl Default for Formats {
    fn default() -> Self {
        Self {
            value: "{:?}".into(),
            error: "{}".into(),
            shows_types: false,
            shows_timing: false,
        }
    }
}

impl Engine {
    pub(super) fn run_command(&mut self, line: &str, outlet: &mut Outlet) -> Result<(), Failure> {
        if let Some(script) = line.strip_prefix('!') {
            return self.run_to_success(Command::new("sh").arg("-c").arg(script), outlet);
        }
        let (name, argument) = line
            .split_once(' ')
            .map_or((line, ""), |(name, rest)| (name, rest.trim()));
        let formats = &mut self.formats;
        let text = match name {
            ":vars" => {
                outlet.emit(Event::Display(self.list_variables(), None));
                return Ok(());
            }
            ":type" | ":t" => {
                let variable = self.state.variables.get(argument);
                let variable = variable
                    .ok_or_else(|| Failure::usage(format!("There is no variable `{argument}`.")))?;
                format!("{argument}: {}", without_prelude_paths(&variable.type_text))
            }
            ":clear" | ":restart" => {
                self.runner = None;
                self.state.lose_all("");
                self.state.definitions.retain(|_| name == ":restart");
                (if name == ":clear" {
                    "All variables and definitions are gone."
                } else {
                    "All variables are gone."
                })
                .into()
            }
            ":forget" => {
                let labels = || {
                    self.state
                        .definitions
                        .iter()
                        .map(|definition| &definition.label)
                };
                if !labels().any(|label| label == argument) {
                    let near = dispatch_lab::suggest(argument, labels());
                    return Err(Failure::usage(format!(
                        "There is no definition `{argument}`.{near}"
                    )));
                }
                let mut cell = self.parse(String::new());
                cell.forgets.insert(argument.into());
                return self.run_cell(&cell, outlet);
            }
            ":fmt" => {
                formats.value = (if argument.is_empty() {
                    "{:?}"
                } else {
                    argument
                })
                .into();
                format!("Output format: {}", formats.value)
            }
            ":efmt" if ["", "{}", "{:?}", "{:#?}"].contains(&argument) => {
                if !argument.is_empty() {
                    formats.error = argument.into();
                }
                format!("Error format: {}", formats.error)
            }
            ":types" => {
                formats.shows_types ^= true;
                format!("Types: {}", formats.shows_types)
            }
            ":timing" => {
                formats.shows_timing ^= true;
                format!("Timing: {}", formats.shows_timing)
            }
            ":env" if argument.contains('=') => {
                self.options.environment.extend(
                    argument
                        .split_once('=')
                        .map(|(name, value)| (name.into(), value.into())),
                );
                format!("Set {argument}; it reaches cells after `:restart`.")
            }
            ":explain" => {
                let code = self
                    .last_errors
                    .iter()
                    .map(|error| error.code())
                    .find(|code| code.starts_with('E'));
                let code = code.ok_or_else(|| {
                    Failure::usage("The last cell had no error with an explanation.")
                })?;
                return self.run_to_success(
                    Command::new("rustc").args(["--explain", code, "--color=never"]),
                    outlet,
                );
            }
            ":last_error_json" => serde_json::json!(self.last_errors).to_string(),
            ":doc" => {
                let data = self.inspect(argument, argument.len())?;
                let data = data.ok_or_else(|| {
                    Failure::usage(format!("There is no documentation for `{argument}`."))
                })?;
                outlet.emit(Event::Display(
                    Output {
                        data,
                        ..Output::default()
                    },
                    None,
                ));
                return Ok(());
            }
            ":checks" if ["0", "1"].contains(&argument) => {
                let on = argument == "1";
                for check in ["OVERFLOW_CHECKS", "DEBUG_ASSERTIONS"] {
                    self.builder.evcxr.run_command(
                        &format!(":build_env CARGO_PROFILE_DEV_{check}={on}"),
                        outlet,
                    )?;
                }
                format!("Overflow checks and debug assertions: {on}")
            }
            ":checks" => {
                return Err(Failure::usage(
                    "`:checks 1` turns on overflow checks and debug assertions, and `:checks 0` turns them off.",
                ));
            }
            ":quit" => return Err(Failure::usage("Shut the kernel down from its client.")),
            _ => {
                let contents = self.builder.evcxr.run_command(line, outlet)?;
                let text = contents
                    .into_iter()
                    .find(|(mime, _)| mime == "text/plain")
                    .unwrap_or_default()
                    .1;
                match name {
                    ":help" => format!("{text}{OWN_HELP}"),
                    _ => text.trim_end().into(),
                }
            }
        };
        if !text.is_empty() {
            outlet.emit(Event::Display(Output::text(text), None));
        }
        Ok(())
    }

    fn list_variables(&self) -> Output {
        let variables = self.state.variables.iter();
        let rows: Vec<Vec<String>> = variables
            .map(|(name, variable)| vec![name.clone(), without_prelude_paths(&variable.type_text)])
            .collect();
        let mut output = Output::text(
            rows.iter()
                .map(|row| row.join(": "))
                .collect::<Vec<_>>()
                .join("\n"),
        );
        let table = TextTable {
            header: vec!["Variable".into(), "Type".into()],
            rows,
            ..TextTable::default()
        };
        output
            .data
            .insert("text/html".into(), table.render().html.into());
        output
    }

    fn run_to_success(&self, command: &mut Command, outlet: &mut Outlet) -> Result<(), Failure> {
        match console::run(self.options.apply_to(command), outlet)? {
            status if status.success() => Ok(()),
            status => Err(Failure::new(
                "Exit",
                format!("The command {}.", describe_exit(status)),
            )),
        }
    }
}

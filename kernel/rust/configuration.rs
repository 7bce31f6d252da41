//! evcxr's configuration files. They can add dependencies, but a notebook's own cells are all that
//! decides what its code means and how it is compiled.

use super::commands::apply;
use super::error::{Error, ErrorKind, Result};
use super::syntax::lexical::{blank_commands, tokens};
use super::{Engine, Listener};
use dispatch_lab::toolchain::Workspace;
use std::fs;

impl Engine {
    /// A fault in the files is only noted, so that it cannot stop every cell.
    pub(super) fn load_configuration_once(
        &mut self,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        if !self.is_configured {
            match self.load_configuration(workspace, listener) {
                Err(error) if error.kind == ErrorKind::Interrupted => {
                    self.is_configured = false;
                    return Err(error);
                }
                Err(error) => listener.note(&format!(
                    "evcxr's configuration was not applied: {}",
                    error.message
                )),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    pub(super) fn load_configuration(
        &mut self,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        self.is_configured = true;
        let read_users = |name: &str| fs::read_to_string(evcxr::config_dir()?.join(name)).ok();
        let text = fs::read_to_string(workspace.folder().join("evcxr.toml"))
            .ok()
            .or_else(|| read_users("evcxr.toml"));
        let file: toml::Table = (text.unwrap_or_default().parse())
            .map_err(|cause| Error::other(format!("evcxr.toml: {cause}")))?;
        let table = |name: &str| {
            file.get(name)
                .and_then(toml::Value::as_table)
                .into_iter()
                .flatten()
        };

        let mut ignored = Vec::new();
        let mut lines = Vec::new();
        for (key, value) in table("evcxr") {
            match (key.as_str(), value.as_bool()) {
                ("offline_mode", Some(is_on)) => {
                    lines.push(format!(":offline {}", u8::from(is_on)))
                }
                _ => ignored.push(format!("`{key}` in evcxr.toml")),
            }
        }
        lines.extend(table("dependencies").map(|(name, value)| format!(":dep {name} = {value}")));
        // As in evcxr, dependencies in the one file keep the other from being read.
        if let Some(script) =
            read_users("init.evcxr").filter(|_| table("dependencies").next().is_none())
        {
            let (code, commands) = blank_commands(&script);
            ignored.extend((!tokens(&code).is_empty()).then(|| "the code in init.evcxr".into()));
            for line in commands
                .into_iter()
                .filter(|line| !line.starts_with(":load_config"))
            {
                let mut settings = workspace.settings().clone();
                apply(line, &mut settings);
                settings.linker.clone_from(&workspace.settings().linker);
                if settings.rust_flags() == workspace.settings().rust_flags() {
                    lines.push(line.into());
                } else {
                    ignored.push(format!("`{line}` in init.evcxr"));
                }
            }
        }
        ignored.extend(read_users("prelude.rs").map(|_| "prelude.rs".into()));
        if !ignored.is_empty() {
            listener.note(&format!(
                "Not used from evcxr's configuration: {}.",
                ignored.join(", ")
            ));
        }
        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        self.run_commands(&lines, workspace, listener)
    }
}

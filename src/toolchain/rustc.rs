//! One run of rustc, through the cache. Files, cells and probes all come this way.

use super::workspace::{read_dependencies, verdict};
use super::{Built, Key, Made, Workspace};
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

/// A crate to compile with a workspace's compiler, environment and dependencies.
#[doc(hidden)]
#[derive(Debug)]
pub struct Compilation<'a> {
    /// The texts by their names, of which `root` is one.
    pub files: BTreeMap<&'a str, &'a str>,
    pub root: &'a str,
    /// Whether the text may name other files, which are then found in the workspace's folder.
    pub reads_files: bool,
    /// Any file that these name must be in the cache, where it cannot change.
    pub arguments: Vec<String>,
    pub environment: &'a [(&'a str, &'a str)],
    /// What `--emit` is to make, and the name of that file.
    pub output: (&'a str, &'a str),
    /// Whether another will soon follow, so that its rustc is worth starting now.
    pub is_one_of_many: bool,
    /// Whether a failure with these messages would recur, and so is worth keeping.
    pub recurs: fn(&str) -> bool,
}

impl Workspace {
    /// If rustc refuses the crate, the error is [`Error::Compile`], with all that it said.
    #[doc(hidden)]
    pub fn compile_crate(&self, job: &Compilation) -> Result<Built> {
        let rustc = self.rustc()?;
        let arguments = [job.arguments.clone(), self.dependencies().rustc_arguments()].concat();
        let (kind, name) = job.output;
        let key = Key::new("rustc")
            .with_all([&rustc.version, kind, name, job.root])
            .with_all(&arguments)
            .with_all(
                job.environment
                    .iter()
                    .flat_map(|(name, value)| [name, value]),
            );
        let key = self.key_of(key, &job.files);
        let entry = self.cache().get_or_make(&key, |folder| {
            let scratch = self.scratch()?;
            let sources = self.lay_out(job, scratch.path())?;
            let list = scratch.path().join(".dependencies");
            let mut all = arguments.clone();
            all.extend([
                sources.join(job.root).display().to_string(),
                format!("--out-dir={}", scratch.path().display()),
                format!("--emit={kind}={}", folder.join(name).display()),
                format!("--emit=dep-info={}", list.display()),
                format!("--remap-path-prefix={}/=", sources.display()),
            ]);
            let mut command = rustc.command();
            self.as_tool(&mut command)
                .envs(job.environment.iter().copied());
            let output = if job.is_one_of_many {
                self.standby.run(&mut command, &all, self.cancel())?
            } else {
                self.cancel().output(command.args(all))?
            };
            let (succeeded, diagnostics) = verdict(output, &sources)?;
            if !succeeded {
                // The file that was missing may be there next time.
                if job.reads_files || !list.exists() || !(job.recurs)(&diagnostics) {
                    return Err(Error::Compile(diagnostics));
                }
                let _ = std::fs::remove_file(folder.join(name));
            }
            let inputs = read_dependencies(&list)?.into_iter().filter_map(|path| {
                let path = path.strip_prefix(&sources).unwrap_or(&path);
                let is_ours = path.to_str().is_some_and(|it| job.files.contains_key(it));
                (!is_ours).then(|| self.folder().join(path))
            });
            let text = std::fs::read_to_string(&list)?;
            let variables = text.lines().filter_map(|line| {
                Some(
                    line.strip_prefix("# env-dep:")?
                        .split('=')
                        .next()?
                        .to_owned(),
                )
            });
            Ok(Made {
                diagnostics,
                inputs: inputs.collect(),
                variables: variables.collect(),
            })
        })?;
        let built = Built::new(entry, name);
        if !built.path.exists() {
            return Err(Error::Compile(built.warnings().into()));
        }
        Ok(built)
    }

    /// Writes the files into a likeness of the workspace's folder, since rustc looks for a module
    /// beside the file that declares it. Gives that folder.
    fn lay_out(&self, job: &Compilation, scratch: &Path) -> Result<PathBuf> {
        let folder = std::path::absolute(self.folder())?;
        let climbs = job.reads_files && job.files.values().any(|text| text.contains("../"));
        let sources = if climbs {
            let names = folder.components();
            let names = names.filter(|part| matches!(part, Component::Normal(_)));
            scratch.join("root").join(names.collect::<PathBuf>())
        } else {
            scratch.join("sources")
        };
        let write = || -> std::io::Result<()> {
            std::fs::create_dir_all(&sources)?;
            let mut files = job.files.iter();
            files.try_for_each(|(name, text)| std::fs::write(sources.join(name), text))
        };
        write().map_err(|cause| Error::unwritable(scratch, &cause))?;
        let levels = if climbs {
            usize::MAX
        } else {
            usize::from(job.reads_files)
        };
        for (real, likeness) in folder.ancestors().zip(sources.ancestors()).take(levels) {
            for file in std::fs::read_dir(real).into_iter().flatten().flatten() {
                // This fails for the names that are taken already.
                let _ = std::os::unix::fs::symlink(file.path(), likeness.join(file.file_name()));
            }
        }
        Ok(sources)
    }
}

//! A set of named files that can include and link one another.

use super::precompiled::Precompiler;
use super::rust::Product;
use super::standby::Standby;
use super::{BuildSettings, Cache, Compiler, Dependencies, Entry, Key, Language, Made, Source};
use super::{Stamps, cpp, rust};
use crate::process::{Cancel, describe_exit};
use crate::{Error, Result, settings, suggest};
use object::{Object, ObjectSymbol};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

/// Named source files, and the objects that they made when they were added.
#[derive(Debug)]
pub struct Workspace {
    files: BTreeMap<String, (Source, Option<Built>)>,
    folder: PathBuf,
    scratch: PathBuf,
    cpp_compiler: String,
    settings: BuildSettings,
    /// The compiler of the chosen toolchain, if one is chosen.
    rustc: Option<Compiler>,
    dependencies: Dependencies,
    environment: Vec<(String, String)>,
    cache: Cache,
    cancel: Cancel,
    pub(super) precompiler: Precompiler,
    pub(super) standby: Standby,
}

/// An object file, a Rust library or a program. The file stays while any clone of this lives.
#[derive(Clone, Debug)]
pub struct Built {
    /// Where the file is.
    pub path: PathBuf,
    entry: Entry,
}

/// What became of a file that was added to a workspace.
#[derive(Clone, Debug)]
pub struct Added {
    /// The compiler's and the linker's warnings.
    pub warnings: String,
    /// The program, if the file has a `main`.
    pub program: Option<Built>,
}

impl Workspace {
    /// An empty workspace that uses g++, the current folder and this user's cache.
    pub fn new() -> Result<Self> {
        Ok(Self {
            files: BTreeMap::new(),
            folder: std::env::current_dir()?,
            scratch: std::env::temp_dir(),
            cpp_compiler: "g++".into(),
            settings: BuildSettings::default(),
            rustc: None,
            dependencies: Dependencies::default(),
            environment: Vec::new(),
            cache: Cache::user()?,
            cancel: Cancel::default(),
            precompiler: Precompiler::default(),
            standby: Standby::default(),
        })
    }

    /// Compilers run in `folder`, and find headers there.
    pub fn in_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = folder.into();
        self
    }

    /// Temporary files go under `folder`.
    pub fn with_scratch(mut self, folder: impl Into<PathBuf>) -> Self {
        self.scratch = folder.into();
        self
    }

    /// `name` compiles the C and C++ files that name no compiler of their own.
    pub fn with_cpp_compiler(mut self, name: impl Into<String>) -> Self {
        self.cpp_compiler = name.into();
        self
    }

    /// Results are kept in `cache`.
    pub fn with_cache(mut self, cache: Cache) -> Self {
        self.cache = cache;
        self
    }

    /// `cancel` stops whatever the workspace runs.
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.cancel = cancel;
        self
    }

    /// Programs get these variables too. Unlike those of the settings, they do not reach compilers.
    pub fn with_environment(mut self, variables: Vec<(String, String)>) -> Self {
        self.environment = variables;
        self
    }

    /// How code is built.
    pub fn settings(&self) -> &BuildSettings {
        &self.settings
    }

    /// Builds with `settings` from now on, unless their toolchain or dependencies fail.
    /// `progress` is told the name of each crate that cargo compiles.
    pub fn configure(
        &mut self,
        settings: BuildSettings,
        progress: &mut dyn FnMut(&str),
    ) -> Result<()> {
        if settings == self.settings && self.dependencies.are_fresh() {
            return Ok(());
        }
        let chosen = settings.find_rustc(&self.cancel)?;
        let rustc = chosen.clone().map_or_else(Compiler::rustc, Ok)?;
        self.dependencies =
            (self.dependencies).update(&self.cache, &rustc, &settings, &self.cancel, progress)?;
        (self.settings, self.rustc) = (settings, chosen);
        Ok(())
    }

    /// The Rust compiler.
    pub fn rustc(&self) -> Result<Compiler> {
        self.rustc.clone().map_or_else(Compiler::rustc, Ok)
    }

    /// The crates that Rust code can use, as they were when the workspace was last configured.
    pub fn dependencies(&self) -> &Dependencies {
        &self.dependencies
    }

    /// The variables that programs get. Of two with one name, the later counts.
    pub fn environment(&self) -> Vec<(String, String)> {
        let chosen = self.settings.environment.clone();
        self.environment.iter().cloned().chain(chosen).collect()
    }

    /// Makes `command` run in the workspace's folder, with its [`environment`](Self::environment).
    pub fn prepare<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.current_dir(&self.folder).envs(self.environment())
    }

    /// Compiles `source`, links it if it has a `main`, and keeps it under its name.
    ///
    /// It replaces any file of that name even if it fails, so that nothing uses the old one unawares.
    pub fn add(&mut self, source: Source) -> Result<Added> {
        self.insert(source.clone());
        if let Some(target) = self.foreign_target(&source)? {
            let object = self.compile(&source)?;
            let note = format!("This is compiled for {target}, so it is not linked or run.");
            let warnings = format!("{}\n{note}", object.warnings()).trim().to_owned();
            self.files
                .insert(source.name().to_owned(), (source, Some(object)));
            return Ok(Added {
                warnings,
                program: None,
            });
        }
        if source.language() == Language::Rust && rust::seems_to_have_main(&source) {
            match self.build(&source) {
                Err(error) if error.is_missing_main() => {}
                program => {
                    return program.map(|program| Added {
                        warnings: program.warnings().to_owned(),
                        program: Some(program),
                    });
                }
            }
        }
        let object = self.compile(&source)?;
        let kept = (source.clone(), Some(object.clone()));
        self.files.insert(source.name().to_owned(), kept);
        let program = object
            .defines_main()?
            .then(|| self.link_with(&source, object.clone()))
            .transpose()?;
        let warnings = [
            object.warnings(),
            program.as_ref().map_or("", Built::warnings),
        ];
        Ok(Added {
            warnings: warnings.join("\n").trim().to_owned(),
            program,
        })
    }

    /// Keeps `source` for other files to include, without compiling it.
    pub fn insert(&mut self, source: Source) {
        self.files.insert(source.name().to_owned(), (source, None));
    }

    /// The file called `name`.
    pub fn source(&self, name: &str) -> Result<&Source> {
        self.files
            .get(name)
            .map(|(source, _)| source)
            .ok_or_else(|| {
                let magic = if name.ends_with(".rs") {
                    "%%rust"
                } else {
                    "%%cpp"
                };
                let near = suggest(name, self.files.keys());
                Error::Message(format!(
                    "There is no file `{name}`; a cell that starts `{magic} {name}` makes it.{near}"
                ))
            })
    }

    /// Every file, by name.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.files.values().map(|(source, _)| source)
    }

    /// Compiles `source` to an object file, or for Rust to an rlib (a `--crate-type` flag overrides
    /// that). It need not be one of the workspace's files, and it sees those as they are now.
    pub fn compile(&self, source: &Source) -> Result<Built> {
        match source.language() {
            Language::Rust => rust::compile(self, source, Product::Library),
            _ => cpp::compile(self, source),
        }
    }

    /// Compiles `source` and links it, with the objects that it names, into a program.
    pub fn build(&self, source: &Source) -> Result<Built> {
        match source.language() {
            Language::Rust => rust::compile(self, source, Product::Program),
            _ => self.link_with(source, self.compile(source)?),
        }
    }

    /// Links `objects` in that order, with a C++ compiler. Pass `-shared` for a library.
    pub fn link(&self, compiler: &Compiler, objects: &[Built], flags: &[String]) -> Result<Built> {
        cpp::link(self, compiler, objects, flags)
    }

    /// The objects that `source` names, as they were compiled when their files were added.
    pub fn objects_with(&self, source: &Source) -> Result<Vec<Built>> {
        let object = |name: &String| {
            self.source(name)?;
            self.files[name].1.clone().ok_or_else(|| {
                Error::Message(format!(
                    "`{name}` has no object file to link: it failed to compile, or it is a Rust program."
                ))
            })
        };
        source.with.iter().map(object).collect()
    }

    /// The compiler that compiles `source`.
    pub fn compiler_of(&self, source: &Source) -> Result<Compiler> {
        match source.language() {
            Language::Rust => self.rustc(),
            _ => Compiler::find(source.compiler.as_ref().unwrap_or(&self.cpp_compiler)),
        }
    }

    /// The flags that `source` is compiled with, defaults included.
    pub fn flags_of(&self, source: &Source) -> Vec<String> {
        match source.language() {
            Language::Rust => rust::flags(self, source),
            _ => cpp::flags(source),
        }
    }

    /// The folder in which compilers and programs run.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The cache of build results.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Stops whatever this workspace is running.
    pub fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    /// A new private folder, removed when it is dropped.
    pub fn scratch(&self) -> Result<TempDir> {
        // A cleaner of temporary files may have removed the parent.
        let folder = settings::create_private(&self.scratch)
            .and_then(|()| tempfile::tempdir_in(&self.scratch));
        folder.map_err(|cause| Error::unwritable(&self.scratch, &cause))
    }

    /// Waits for the header that is being precompiled in the background, if there is one.
    pub fn finish_warm_up(&self) {
        self.precompiler.wait();
    }

    fn link_with(&self, source: &Source, object: Built) -> Result<Built> {
        let objects = [vec![object], self.objects_with(source)?].concat();
        self.link(&self.compiler_of(source)?, &objects, &source.flags)
    }

    /// `key`, made to depend on `files` and on all that a compiler finds around it.
    pub(super) fn key_of(&self, key: Key, files: &BTreeMap<&str, &str>) -> Key {
        (self.settings.extend(key))
            .with(self.folder.as_os_str().as_encoded_bytes())
            .with_all(files.iter().flat_map(|(name, text)| [name, text]))
    }

    /// Whether the tool succeeded, and what it said, with the files in `scratch` under their own names.
    pub(super) fn run_tool(&self, command: &mut Command, scratch: &Path) -> Result<(bool, String)> {
        let output = self
            .cancel
            .output(self.as_tool(command).env("TMPDIR", scratch))?;
        verdict(output, scratch)
    }

    /// Makes `command` run where and how compilers do.
    pub(super) fn as_tool<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .envs(self.settings.variables())
            .env("TMPDIR", &self.scratch);
        command.current_dir(&self.folder)
    }
}

/// As for [`Workspace::run_tool`].
pub(super) fn verdict(output: Output, scratch: &Path) -> Result<(bool, String)> {
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .replace(&format!("{}/", scratch.display()), "");
    if output.status.code().is_none() {
        let ending = describe_exit(output.status);
        return Err(Error::Message(format!("The compiler {ending}.\n{text}")));
    }
    Ok((output.status.success(), text.trim_end().to_owned()))
}

impl Built {
    pub(super) fn new(entry: Entry, name: impl AsRef<Path>) -> Self {
        Self {
            path: entry.folder().join(name),
            entry,
        }
    }

    /// What the compiler or linker warned of.
    pub fn warnings(&self) -> &str {
        self.entry.diagnostics()
    }

    /// The files that were read to make it, apart from the workspace's own.
    pub fn inputs(&self) -> &Stamps {
        self.entry.inputs()
    }

    /// A hash of the file's contents.
    pub fn checksum(&self) -> String {
        self.entry.checksum()
    }

    /// The folder that holds the file.
    pub fn folder(&self) -> &Path {
        self.entry.folder()
    }

    pub(super) fn without_folder(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.folder().display()), "")
    }

    pub(super) fn rust_crate_name(&self) -> Option<&str> {
        let name = self.path.file_name()?.to_str()?;
        name.strip_prefix("lib")?.strip_suffix(".rlib")
    }

    pub(super) fn is_rust_library(&self) -> bool {
        self.rust_crate_name().is_some()
    }

    fn defines_main(&self) -> Result<bool> {
        if self.is_rust_library() {
            return Ok(false);
        }
        let bytes = std::fs::read(&self.path)?;
        let mentions_main = || bytes.windows(4).any(|window| window == b"main");
        Ok(match object::File::parse(&*bytes) {
            Ok(file) if file.symbol_by_name("__gnu_lto_slim").is_none() => file
                .symbol_by_name("main")
                .is_some_and(|main| main.is_definition()),
            // An object for link-time optimisation has its symbols in the compiler's own format.
            _ => mentions_main(),
        })
    }
}

/// One compilation's view of the workspace: its source, and the files that it can reach by name.
pub(super) struct Job<'a> {
    pub workspace: &'a Workspace,
    pub source: &'a Source,
    pub files: BTreeMap<&'a str, &'a str>,
}

impl<'a> Job<'a> {
    pub fn new(workspace: &'a Workspace, source: &'a Source) -> Self {
        let mut files = BTreeMap::from([(source.name(), source.text.as_str())]);
        let mut unread: Vec<&str> = source.flags.iter().map(String::as_str).collect();
        unread.push(&source.text);
        while let Some(text) = unread.pop() {
            for other in workspace.sources() {
                let module = other
                    .name()
                    .strip_suffix(".rs")
                    .filter(|_| text.contains("mod"));
                if !files.contains_key(other.name())
                    && text.contains(module.unwrap_or(other.name()))
                {
                    files.insert(other.name(), &other.text);
                    unread.push(&other.text);
                }
            }
        }
        Self {
            workspace,
            source,
            files,
        }
    }

    pub fn extend(&self, key: Key) -> Key {
        self.workspace
            .key_of(key.with(self.source.name()), &self.files)
    }

    pub fn write(&self) -> Result<TempDir> {
        let scratch = self.workspace.scratch()?;
        for (name, text) in &self.files {
            std::fs::write(scratch.path().join(name), text)?;
        }
        Ok(scratch)
    }

    /// The key covers the files in `scratch`; the cache must watch the rest.
    pub fn made(&self, diagnostics: String, inputs: Vec<PathBuf>, scratch: &Path) -> Made {
        let outside = inputs
            .iter()
            .filter(|path| !path.starts_with(scratch) && !path.starts_with("/dev"));
        Made {
            diagnostics,
            inputs: outside
                .map(|path| self.workspace.folder.join(path))
                .collect(),
            ..Made::default()
        }
    }
}

/// The prerequisites of the first rule of a Makefile fragment, as compilers and linkers write them.
pub(super) fn read_dependencies(path: &Path) -> Result<Vec<PathBuf>> {
    let text = String::from_utf8_lossy(&std::fs::read(path)?).replace("\\\n", " ");
    let rule = text.lines().next().unwrap_or_default();
    let list = rule.split_once(": ").map_or("", |(_, list)| list);
    let list = list
        .replace("\\ ", "\0")
        .replace("\\#", "#")
        .replace("$$", "$");
    Ok(list
        .split_whitespace()
        .map(|name| name.replace('\0', " ").into())
        .collect())
}

//! What a run depended on. It names neither the user nor the host.

use super::document::Notebook;
use dispatch_lab::measure::ProcessorFacts;
use dispatch_lab::settings;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};

/// The version of the record in a notebook, and of `results.json`.
pub const FORMAT_VERSION: u64 = 1;

const METADATA_KEY: &str = "dispatch_lab";

/// What an executed notebook keeps in its metadata.
#[derive(Serialize, Deserialize)]
pub struct Record {
    format_version: u64,
    environment: Environment,
    #[serde(flatten)]
    pub inputs: Inputs,
}

/// What all the notebooks of a run share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Environment {
    pub version: String,
    pub processor: String,
    #[serde(flatten)]
    pub design: ProcessorFacts,
    pub cores: usize,
    pub system: String,
    pub seed: u64,
    pub quick: bool,
}

/// What went into one notebook's results.
#[derive(Clone, Serialize, Deserialize)]
pub struct Inputs {
    /// Each compiler's version, with every set of flags that it was given.
    pub compilers: BTreeMap<String, BTreeSet<String>>,
    pub parameters: Map<String, Value>,
    pub sources_sha256: String,
}

impl Record {
    pub fn new(environment: Environment, inputs: Inputs) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            environment,
            inputs,
        }
    }

    /// The record of the run that wrote `notebook`, if it has one in this format.
    pub fn of(notebook: &Notebook) -> Option<Self> {
        let record = Self::deserialize(notebook.metadata().get(METADATA_KEY)?).ok()?;
        (record.format_version == FORMAT_VERSION).then_some(record)
    }

    pub fn store_in(&self, notebook: &mut Notebook) -> serde_json::Result<()> {
        notebook.metadata_mut()[METADATA_KEY] = without_home(self)?;
        Ok(())
    }

    /// Labelled facts for a reader.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let compilers: Vec<&str> = self.inputs.compilers.keys().map(String::as_str).collect();
        let parameters: Vec<String> = (self.inputs.parameters.iter())
            .map(|(name, value)| format!("{name} = {value}"))
            .collect();
        let mut facts = self.environment.summary();
        facts.push(("Compilers", compilers.join("\n")));
        facts.push(("Parameters", parameters.join(", ")));
        facts.push(("Sources", self.inputs.short_hash()));
        facts.retain(|(_, value)| !value.is_empty());
        facts
    }
}

impl Inputs {
    pub fn short_hash(&self) -> String {
        format!("SHA-256 {:.16}…", self.sources_sha256)
    }
}

impl Environment {
    /// This machine, with this process's settings.
    pub fn current() -> Self {
        let read = |file| std::fs::read_to_string(file).unwrap_or_default();
        let field = |file, key: &str, separator: char| {
            read(file).lines().find_map(|line| {
                let (name, value) = line.split_once(separator)?;
                (name.trim() == key).then(|| value.trim().trim_matches('"').to_owned())
            })
        };
        let (architecture, family) = (std::env::consts::ARCH, std::env::consts::OS);
        let distribution = field("/etc/os-release", "PRETTY_NAME", '=');
        let release = read("/proc/sys/kernel/osrelease");
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            processor: field("/proc/cpuinfo", "model name", ':').unwrap_or(architecture.into()),
            design: ProcessorFacts::current(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            system: format!(
                "{}, kernel {}, {architecture}",
                distribution.as_deref().unwrap_or(family),
                release.trim()
            ),
            seed: settings::seed(),
            quick: settings::quick(),
        }
    }

    /// Labelled facts for a reader.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let precision = if self.quick { "quick" } else { "full" };
        let cores = super::counted(self.cores, "core");
        let mitigations = self.design.branch_mitigations.iter();
        let mitigations =
            Vec::from_iter(mitigations.map(|(name, state)| format!("{name}: {state}")));
        let mut facts = vec![
            ("Version", self.version.clone()),
            ("Processor", format!("{}, {cores}", self.processor)),
            ("Processor model", self.design.model.clone()),
            ("Branch mitigations", mitigations.join("\n")),
            ("System", self.system.clone()),
            ("Seed", self.seed.to_string()),
            ("Precision", precision.into()),
        ];
        facts.retain(|(_, value)| !value.is_empty());
        facts
    }
}

/// A hash of the code cells in order. Prose, outputs and line ends do not count.
pub fn hash_sources(notebook: &Notebook) -> String {
    let mut hash = Sha256::new();
    for cell in notebook.cells.iter().filter(|cell| cell.is_code()) {
        hash.update(Sha256::digest(cell.source()));
    }
    hex::encode(hash.finalize())
}

/// `data` as JSON, with `~` in place of the home folder, which a flag or a message may name.
pub fn without_home(data: &impl Serialize) -> serde_json::Result<Value> {
    let json = serde_json::to_string(data)?;
    let home = std::env::home_dir().unwrap_or_default();
    let quoted = Value::from(home.to_string_lossy().trim_end_matches('/')).to_string();
    let home = &quoted[1..quoted.len() - 1];
    match regex::Regex::new(&format!(r"{}\b", regex::escape(home))) {
        Ok(pattern) if !home.is_empty() => serde_json::from_str(&pattern.replace_all(&json, "~")),
        _ => serde_json::from_str(&json),
    }
}

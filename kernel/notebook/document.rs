//! A notebook file. It stays JSON throughout, so that whatever we do not know about is kept.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Larger files are refused unread.
const MAX_MEGABYTES: u64 = 100;

/// A notebook of nbformat 4, whose cells are known to be well formed.
#[derive(Clone)]
pub struct Notebook {
    pub path: PathBuf,
    pub cells: Vec<Cell>,
    /// The rest of the file, with `cells` left empty.
    rest: Value,
    /// The ids that the file lacked.
    made_up_ids: HashSet<String>,
}

/// One cell, as the file has it.
#[derive(Clone)]
pub struct Cell(pub Value);

/// The notebooks that a command was given, less those that could not be read.
pub struct Batch {
    pub notebooks: Vec<Notebook>,
    /// Whether any was left out. Each has been reported on standard error.
    pub has_failed: bool,
}

impl Notebook {
    /// Reads each file, and each notebook directly inside each folder. A repeat is read once.
    /// It is an error only if none can be read.
    pub fn read_all(paths: &[PathBuf]) -> Result<Batch> {
        let (mut notebooks, mut errors) = (Vec::new(), Vec::new());
        let mut seen = HashSet::new();
        for path in paths {
            let files = if path.is_dir() {
                notebooks_in(path)
                    .map_err(|error| errors.push(error))
                    .unwrap_or_default()
            } else {
                vec![path.clone()]
            };
            for file in files {
                if seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                    notebooks.extend(Self::read(&file).map_err(|error| errors.push(error)));
                }
            }
        }
        let has_failed = !errors.is_empty();
        let fatal = errors.pop_if(|_| notebooks.is_empty());
        errors.iter().for_each(super::report);
        fatal.map_or(
            Ok(Batch {
                notebooks,
                has_failed,
            }),
            Err,
        )
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_limited(path, MAX_MEGABYTES)?)
    }

    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let (cells, rest) = split(bytes).with_context(|| {
            format!(
                "{} is not a usable notebook (give an .ipynb file as Jupyter saves it)",
                path.display()
            )
        })?;
        let mut notebook = Self {
            path: path.to_owned(),
            cells,
            rest,
            made_up_ids: HashSet::new(),
        };
        notebook.complete_ids();
        Ok(notebook)
    }

    /// The file's name without its extension.
    pub fn stem(&self) -> String {
        let stem = self.path.file_stem().unwrap_or_default();
        stem.to_string_lossy().into_owned()
    }

    /// The folder that the notebook's relative paths start from.
    pub fn folder(&self) -> Result<PathBuf> {
        let mut folder = std::path::absolute(&self.path)?;
        folder.pop();
        Ok(folder)
    }

    pub fn metadata(&self) -> &Value {
        &self.rest["metadata"]
    }

    pub fn metadata_mut(&mut self) -> &mut Value {
        &mut self.rest["metadata"]
    }

    /// The id that the file gave `cell`, which another notebook's cell can be matched by.
    pub fn own_id<'a>(&self, cell: &'a Cell) -> Option<&'a str> {
        cell.id().filter(|id| !self.made_up_ids.contains(*id))
    }

    /// Gives each cell a distinct id, in the versions of the format that have ids.
    fn complete_ids(&mut self) {
        if self.rest["nbformat_minor"].as_u64() < Some(5) {
            return;
        }
        let ids = self.cells.iter().filter_map(Cell::id);
        let declared: HashSet<String> = ids.map(str::to_owned).collect();
        let mut unused = (1..)
            .map(|number| format!("c{number}"))
            .filter(|id| !declared.contains(id));
        let mut seen = HashSet::new();
        for cell in &mut self.cells {
            if !cell.id().is_some_and(|id| seen.insert(id.to_owned())) {
                let id = unused.next().expect("the numbers never end");
                cell.0["id"] = id.as_str().into();
                self.made_up_ids.insert(id);
            }
        }
    }

    /// The file's bytes, indented as Jupyter indents them.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut whole = self.rest.clone();
        whole["cells"] = self.cells.iter().map(|cell| cell.0.clone()).collect();
        let mut bytes = Vec::new();
        let indent = serde_json::ser::PrettyFormatter::with_indent(b" ");
        whole.serialize(&mut serde_json::Serializer::with_formatter(
            &mut bytes, indent,
        ))?;
        bytes.push(b'\n');
        Ok(bytes)
    }
}

impl Cell {
    /// `code`, `markdown`, `raw`, or a kind from a later version of the format.
    pub fn kind(&self) -> &str {
        self.0["cell_type"].as_str().unwrap_or_default()
    }

    pub fn is_code(&self) -> bool {
        self.kind() == "code"
    }

    pub fn id(&self) -> Option<&str> {
        self.0["id"].as_str().filter(|id| !id.is_empty())
    }

    /// The cell's text, with Unix line ends.
    pub fn source(&self) -> String {
        joined(&self.0["source"]).replace("\r\n", "\n")
    }

    pub fn set_source(&mut self, source: &str) {
        self.0["source"] = source.split_inclusive('\n').collect();
    }

    /// The cell's tags, in lower case and with `-` for `_`.
    pub fn tags(&self) -> impl Iterator<Item = String> {
        let tags = items(&self.0["metadata"]["tags"]).iter().map(joined);
        tags.map(|tag| tag.trim().replace('_', "-").to_lowercase())
    }

    /// Whether the cell has `tag`, in any case and with `-` or `_` between its words.
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags().any(|own| own == tag)
    }

    pub fn add_tag(&mut self, tag: &str) {
        let tags = &mut self.0["metadata"]["tags"];
        if !items(tags).contains(&tag.into()) {
            *tags = items(tags).iter().cloned().chain([tag.into()]).collect();
        }
    }

    pub fn outputs(&self) -> &[Value] {
        items(&self.0["outputs"])
    }

    pub fn set_outputs(&mut self, count: Option<u32>, outputs: Vec<Value>) {
        self.0["execution_count"] = count.into();
        self.0["outputs"] = outputs.into();
    }
}

/// Text that the format lets a file store either whole or as a list of lines.
pub fn joined(text: &Value) -> String {
    match text {
        Value::String(whole) => whole.clone(),
        lines => items(lines).iter().filter_map(Value::as_str).collect(),
    }
}

/// The items of a list; none if `list` is anything else.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The bytes of a file of at most `megabytes`.
pub fn read_limited(path: &Path, megabytes: u64) -> Result<Vec<u8>> {
    let limit = megabytes * 1_000_000;
    let read = || {
        let file = std::fs::File::open(path)?;
        let mut bytes = Vec::new();
        let size = file.metadata()?.len();
        // A pipe has no size, so the read is bounded too.
        ensure!(
            size <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit,
            "it is larger than the limit of {megabytes} MB. Split the notebook, or clear its outputs."
        );
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn is_notebook(path: &Path) -> bool {
    (path.extension()).is_some_and(|ending| ending.eq_ignore_ascii_case("ipynb"))
}

/// Such as `.ipynb_checkpoints`, or the `._a.ipynb` and `__MACOSX` that macOS adds to a copy.
pub fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
}

fn notebooks_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder
        .read_dir()
        .with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files: Vec<PathBuf> = (entries.flatten().map(|entry| entry.path()))
        .filter(|file| is_notebook(file) && !is_hidden(file))
        .collect();
    ensure!(
        !files.is_empty(),
        "{} is a folder with no .ipynb file in it. Name a notebook.",
        folder.display()
    );
    files.sort();
    Ok(files)
}

fn split(bytes: &[u8]) -> Result<(Vec<Cell>, Value)> {
    let text = str::from_utf8(bytes).context("it is not UTF-8 text")?;
    ensure!(!text.trim().is_empty(), "it is empty");
    let mut whole: Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).context("its JSON breaks")?;
    match whole["nbformat"].as_u64() {
        Some(4) => {}
        Some(version) => bail!(
            "it is nbformat {version}, not 4. Convert it with `jupyter nbconvert --to notebook`."
        ),
        None => bail!("it has no `nbformat` number"),
    }
    complete_metadata(&mut whole)?;
    let Value::Array(cells) = whole["cells"].take() else {
        bail!("it has no list of `cells`");
    };
    let cells = (cells.into_iter().zip(1..))
        .map(|(cell, number)| checked(cell).with_context(|| format!("cell {number}")))
        .collect::<Result<_>>()?;
    Ok((cells, whole))
}

fn checked(mut cell: Value) -> Result<Cell> {
    let is_strings = |list: &Value| list.is_array() && items(list).iter().all(Value::is_string);
    ensure!(cell["cell_type"].is_string(), "it has no `cell_type`");
    ensure!(
        cell["source"].is_string() || is_strings(&cell["source"]),
        "its `source` must be a string or a list of strings"
    );
    complete_metadata(&mut cell)?;
    // A misread tag could put a solution into the student edition.
    ensure!(
        cell["metadata"].get("tags").is_none_or(is_strings),
        "its `tags` must be a list of strings"
    );
    ensure!(
        cell.get("outputs").is_none_or(Value::is_array),
        "its `outputs` must be a list"
    );
    Ok(Cell(cell))
}

fn complete_metadata(owner: &mut Value) -> Result<()> {
    match &mut owner["metadata"] {
        Value::Object(_) => {}
        missing @ Value::Null => *missing = json!({}),
        _ => bail!("its `metadata` must be an object"),
    }
    Ok(())
}

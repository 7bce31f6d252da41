//! Compiled files, kept by the hash of what made them.
//!
//! Files are written once into a folder of their own under `data/`, and a record under `index/` is
//! then renamed into place. So a kill in mid-write leaves only an orphan folder, and nobody's files
//! change under them. A folder in use is locked, and eviction passes over it.

use crate::{Error, Result, settings};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

/// The variable that names a read-only cache, filled by a system-wide install.
pub const PREBUILT_VARIABLE: &str = "DISPATCH_LAB_PREBUILT";

const SIZE_LIMIT: u64 = 2 << 30;

/// A store of build results that many processes can share.
#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
    prebuilt: Option<PathBuf>,
    copies: Option<PathBuf>,
    limit: u64,
}

/// A hash of everything that decides a build's result.
#[derive(Clone, Debug)]
pub struct Key(Sha256);

/// What a build reports besides its files.
#[derive(Debug, Default)]
pub struct Made {
    /// Warnings, which a later hit repeats.
    pub diagnostics: String,
    /// Files that the build read and the key does not cover. If one changes, the entry is stale.
    pub inputs: Vec<PathBuf>,
    /// The same for this process's environment variables.
    pub variables: Vec<String>,
}

/// The files of one build. They stay on disk while any clone of this lives.
#[derive(Clone, Debug)]
pub struct Entry {
    folder: PathBuf,
    record: Arc<Record>,
    _in_use: Arc<File>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    folder: String,
    diagnostics: String,
    checksums: BTreeMap<String, String>,
    inputs: Stamps,
    /// Each with a hash of its value, which may be a secret.
    variables: Vec<(String, String)>,
}

/// Some files as they were at one time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

/// A folder of the cache that is not tied to one build. It stays while any clone of this lives.
#[derive(Clone, Debug)]
pub(super) struct SharedFolder {
    pub path: PathBuf,
    _in_use: Arc<File>,
}

/// Size and change time. Unlike the modification time, no tool can set the change time back.
type Stamp = (u64, i64, i64);

impl Key {
    /// A key for one kind of build.
    pub fn new(kind: &str) -> Self {
        Self(Sha256::new())
            .with(env!("CARGO_PKG_VERSION"))
            .with(kind)
    }

    /// This key, made to depend on `part` too.
    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.update(part.as_ref().len().to_le_bytes());
        self.0.update(part);
        self
    }

    /// This key, made to depend on each of `parts` in order.
    pub fn with_all(self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        parts.into_iter().fold(self, Self::with).with([0])
    }

    /// The hash in hexadecimal.
    pub fn hex(&self) -> String {
        hex::encode(&self.0.clone().finalize()[..16])
    }
}

impl Stamps {
    /// The files as they are now.
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(
            paths
                .into_iter()
                .map(|path| (path.clone(), stamp(&path)))
                .collect(),
        )
    }

    /// Whether none has been changed, made or removed since.
    pub fn are_fresh(&self) -> bool {
        self.0.iter().all(|(path, was)| stamp(path) == *was)
    }

    /// The files.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }
}

impl Entry {
    /// The folder that holds the files.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What the build warned of.
    pub fn diagnostics(&self) -> &str {
        &self.record.diagnostics
    }

    /// A hash of the files' contents.
    pub fn checksum(&self) -> String {
        Key::new("entry")
            .with_all(self.record.checksums.values())
            .hex()
    }

    /// The files that the build read, and that its key does not cover.
    pub fn inputs(&self) -> &Stamps {
        &self.record.inputs
    }
}

impl Cache {
    /// This user's cache, which also reads the one that [`PREBUILT_VARIABLE`] names.
    pub fn user() -> Result<Self> {
        let mut cache = Self::at(settings::private_folder(settings::cache_folder())?)?;
        cache.prebuilt = std::env::var_os(PREBUILT_VARIABLE).map(PathBuf::from);
        Ok(cache)
    }

    /// A cache in `root`, readable by whoever can enter that folder.
    pub fn at(root: impl AsRef<Path>) -> Result<Self> {
        let root = std::path::absolute(root)?;
        fs::create_dir_all(&root).map_err(|cause| Error::unwritable(&root, &cause))?;
        Ok(Self {
            root,
            prebuilt: None,
            copies: None,
            limit: SIZE_LIMIT,
        })
    }

    /// This cache, which also puts each entry that it finds into the cache at `root`.
    pub fn copying_to(mut self, root: PathBuf) -> Self {
        self.copies = Some(root);
        self
    }

    /// The folder that is written to.
    pub fn folder(&self) -> &Path {
        &self.root
    }

    /// The entry for `key`, if it is whole and its inputs are unchanged.
    pub fn get(&self, key: &Key) -> Option<Entry> {
        let mut roots = [&self.root].into_iter().chain(&self.prebuilt);
        let entry = roots.find_map(|root| open(root, key))?;
        if let Some(root) = &self.copies {
            copy(&entry, key, root).ok()?;
        }
        Some(entry)
    }

    /// The entry for `key`; on a miss, `make` writes its files into the folder that it is given.
    pub fn get_or_make(
        &self,
        key: &Key,
        make: impl FnOnce(&Path) -> Result<Made>,
    ) -> Result<Entry> {
        if let Some(entry) = self.get(key) {
            return Ok(entry);
        }
        let (data, index) = (self.root.join("data"), self.root.join("index"));
        let unwritable = |cause| Error::unwritable(&self.root, &cause);
        fs::create_dir_all(&data).map_err(unwritable)?;
        fs::create_dir_all(&index).map_err(unwritable)?;
        let folder = tempfile::Builder::new()
            .prefix(&format!("{}-", key.hex()))
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir_in(data)
            .map_err(unwritable)?;
        let in_use = File::open(folder.path())?;
        in_use.lock_shared()?;
        let made = make(folder.path())?;

        let mut checksums = BTreeMap::new();
        for file in fs::read_dir(folder.path())? {
            let file = file?.path();
            checksums.insert(file_name(&file), checksum(&file)?);
        }
        let variables = made.variables.into_iter();
        let record = Record {
            folder: file_name(folder.path()),
            diagnostics: made.diagnostics,
            checksums,
            inputs: Stamps::of(made.inputs),
            variables: variables
                .map(|name| (name.clone(), value_hash(&name)))
                .collect(),
        };
        let draft = folder.path().join(".record");
        fs::write(
            &draft,
            serde_json::to_vec(&record).map_err(io::Error::from)?,
        )?;
        fs::rename(draft, index.join(key.hex()))?;

        let folder = folder.keep();
        self.trim_when_due(folder_size(&folder));
        Ok(Entry {
            folder,
            record: Arc::new(record),
            _in_use: Arc::new(in_use),
        })
    }

    /// The folder for `key` that builds work in and leave their intermediate files in.
    pub(super) fn shared_folder(&self, key: &Key) -> Result<SharedFolder> {
        let path = self.root.join(format!("data/{}-shared", key.hex()));
        let claim = || -> io::Result<File> {
            fs::create_dir_all(&path)?;
            let in_use = File::open(&path)?;
            in_use.lock_shared()?;
            in_use.set_modified(SystemTime::now())?;
            Ok(in_use)
        };
        let in_use = claim().map_err(|cause| Error::unwritable(&self.root, &cause))?;
        Ok(SharedFolder {
            path,
            _in_use: Arc::new(in_use),
        })
    }

    /// Trimming reads the whole cache, so it waits until enough has been written. The length of one
    /// file, to which every process appends, counts that in pages.
    fn trim_when_due(&self, written: u64) {
        const PAGE: u64 = 4096;
        let count = || -> io::Result<()> {
            let mut options = File::options();
            let mut tally = options
                .create(true)
                .append(true)
                .open(self.root.join("written"))?;
            tally.write_all(&vec![0; (written / PAGE) as usize])?;
            if tally.metadata()?.len() * PAGE > self.limit / 16 {
                tally.set_len(0)?;
                self.trim()?;
            }
            Ok(())
        };
        let _ = count();
    }

    /// Removes the least recently used entries that are over the limit.
    fn trim(&self) -> io::Result<()> {
        let mut folders: Vec<(SystemTime, PathBuf)> = fs::read_dir(self.root.join("data"))?
            .flatten()
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .collect();
        folders.sort();
        let mut total = 0;
        for (_, folder) in folders.iter().rev() {
            total += folder_size(folder);
            if total > self.limit
                && let Ok(lock) = File::open(folder)
                && lock.try_lock().is_ok()
            {
                let name = file_name(folder);
                let key = name.split('-').next().unwrap_or_default();
                if read_record(&self.root, key).is_some_and(|record| record.folder == name) {
                    let _ = fs::remove_file(self.root.join("index").join(key));
                }
                let _ = fs::remove_dir_all(folder);
            }
        }
        Ok(())
    }
}

fn copy(entry: &Entry, key: &Key, root: &Path) -> io::Result<()> {
    let folder = root.join("data").join(&entry.record.folder);
    fs::create_dir_all(&folder)?;
    fs::create_dir_all(root.join("index"))?;
    for name in entry.record.checksums.keys() {
        fs::copy(entry.folder.join(name), folder.join(name))?;
    }
    let record = serde_json::to_vec(&*entry.record)?;
    fs::write(root.join("index").join(key.hex()), record)
}

fn read_record(root: &Path, key: &str) -> Option<Record> {
    serde_json::from_slice(&fs::read(root.join("index").join(key)).ok()?).ok()
}

fn open(root: &Path, key: &Key) -> Option<Entry> {
    let record = read_record(root, &key.hex())?;
    let folder = root.join("data").join(&record.folder);
    let in_use = File::open(&folder).ok()?;
    in_use.try_lock_shared().ok()?;
    let fresh = record.inputs.are_fresh()
        && (record.variables.iter()).all(|(name, was)| value_hash(name) == *was);
    let whole =
        |(name, was): (&String, &String)| checksum(&folder.join(name)).is_ok_and(|now| now == *was);
    if !fresh || !record.checksums.iter().all(whole) {
        return None;
    }
    // The time orders eviction; it cannot be set in a read-only cache, which is never trimmed.
    let _ = in_use.set_modified(SystemTime::now());
    Some(Entry {
        folder,
        record: Arc::new(record),
        _in_use: Arc::new(in_use),
    })
}

fn value_hash(name: &str) -> String {
    let value = std::env::var_os(name).map(|value| value.into_encoded_bytes());
    Key::new(name).with_all(value).hex()
}

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
}

/// Large files, such as precompiled headers, are hashed once a process unless they change.
fn checksum(path: &Path) -> io::Result<String> {
    const LARGE: u64 = 1 << 20;
    static KNOWN: Mutex<BTreeMap<(PathBuf, Stamp), String>> = Mutex::new(BTreeMap::new());
    let known = || {
        KNOWN
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    };
    let version = (path.to_owned(), stamp(path).unwrap_or_default());
    if let Some(sum) = known().get(&version) {
        return Ok(sum.clone());
    }
    let sum = hex::encode(Sha256::digest(fs::read(path)?));
    if version.1.0 > LARGE {
        known().insert(version, sum.clone());
    }
    Ok(sum)
}

fn folder_size(folder: &Path) -> u64 {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let sizes = files.filter_map(|file| match file.metadata().ok()? {
        found if found.is_dir() => Some(folder_size(&file.path())),
        found => Some(found.len()),
    });
    sizes.sum::<u64>() + 4096
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(cache: &Cache, name: &str, inputs: &[PathBuf]) -> Entry {
        let make = |folder: &Path| {
            fs::write(folder.join("out"), vec![7; 10_000])?;
            Ok(Made {
                diagnostics: name.into(),
                inputs: inputs.to_vec(),
                ..Made::default()
            })
        };
        cache.get_or_make(&Key::new(name), make).unwrap()
    }

    #[test]
    fn damage_or_a_changed_input_is_a_miss() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path()).unwrap();
        let input = root.path().join("input");
        fs::write(&input, "1").unwrap();
        let key = Key::new("a");

        let entry = store(&cache, "a", &[]);
        assert_eq!(cache.get(&key).unwrap().folder(), entry.folder());
        fs::write(entry.folder().join("out"), vec![0; 10_000]).unwrap();
        assert!(cache.get(&key).is_none());

        store(&cache, "a", &[]);
        fs::write(root.path().join("index").join(key.hex()), "{\"fol").unwrap();
        assert!(cache.get(&key).is_none());

        store(&cache, "a", std::slice::from_ref(&input));
        assert!(cache.get(&key).is_some());
        fs::write(&input, "22").unwrap();
        assert!(cache.get(&key).is_none());
    }

    #[test]
    fn the_size_is_bounded_but_entries_in_use_stay() {
        let root = tempfile::tempdir().unwrap();
        let mut cache = Cache::at(root.path()).unwrap();
        cache.limit = 50_000;
        let held = store(&cache, "held", &[]);
        for number in 0..20 {
            store(&cache, &number.to_string(), &[]);
        }
        assert!(held.folder().join("out").exists());
        for part in ["data", "index"] {
            assert!(fs::read_dir(root.path().join(part)).unwrap().count() <= 6);
        }
    }

    #[test]
    fn concurrent_writers_each_get_whole_files() {
        let root = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let entry = store(&Cache::at(root.path()).unwrap(), "same", &[]);
                    assert_eq!(fs::read(entry.folder().join("out")).unwrap().len(), 10_000);
                });
            }
        });
    }
}

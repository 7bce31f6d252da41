//! The output folder: which files go there, and writing them without harm.

use super::document::Notebook;
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// In a guarded folder: a hash of the name and contents of each file that was written there.
const LEDGER: &str = ".dispatch-lab-written";

/// A folder that exists and can be written to.
pub struct Destination {
    folder: PathBuf,
    /// The lock on a guarded folder.
    guard: Option<File>,
}

impl Destination {
    /// Creates `folder`, for files that can always be made again.
    pub fn open(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder))
            .with_context(|| {
                let folder = folder.display();
                format!("cannot write to the folder {folder} (choose another with --out)")
            })?;
        Ok(Self {
            folder: std::path::absolute(folder)?,
            guard: None,
        })
    }

    /// Creates `folder`, where a file is replaced only if it is as this program wrote it. Other
    /// commands that guard the folder wait until this is dropped.
    pub fn guarded(folder: &Path) -> Result<Self> {
        let mut destination = Self::open(folder)?;
        let lock = File::open(folder)?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            eprintln!(
                "Waiting for another command to finish with {} ...",
                folder.display()
            );
            lock.lock()?;
        }
        destination.guard = Some(lock);
        Ok(destination)
    }

    /// Refuses, before any work is done, if one of `files` must not be replaced.
    pub fn check(
        &self,
        files: impl IntoIterator<Item = String>,
        inputs: &[Notebook],
    ) -> Result<()> {
        let inputs: HashSet<PathBuf> = (inputs.iter())
            .filter_map(|notebook| notebook.path.canonicalize().ok())
            .collect();
        for file in files {
            let path = self.folder.join(&file);
            ensure!(
                !path.canonicalize().is_ok_and(|real| inputs.contains(&real)),
                "{} is an input, and the output would replace it. Choose another folder with --out.",
                path.display()
            );
            self.check_ledger(&file)?;
        }
        Ok(())
    }

    pub fn has_ledger(&self) -> bool {
        self.folder.join(LEDGER).exists()
    }

    /// Lets `file` be replaced for as long as it has these `contents`.
    pub fn enter(&self, file: &str, contents: &[u8]) -> std::io::Result<()> {
        let mut ledger = File::options()
            .create(true)
            .append(true)
            .open(self.folder.join(LEDGER))?;
        ledger.write_all(format!("{}\n", fingerprint(file, contents)).as_bytes())
    }

    fn check_ledger(&self, file: &str) -> Result<()> {
        let path = self.folder.join(file);
        let (Some(_), Ok(found)) = (&self.guard, path.symlink_metadata()) else {
            return Ok(());
        };
        let ledger = fs::read_to_string(self.folder.join(LEDGER)).unwrap_or_default();
        let is_entered = |contents: Vec<u8>| ledger.contains(&fingerprint(file, &contents));
        ensure!(
            found.is_file() && fs::read(&path).is_ok_and(is_entered),
            "{} would be replaced, but this command did not write it, or it has been changed since. \
             Move it, or choose another folder with --out.",
            path.display()
        );
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Replaces `file` in one step, so that nobody ever reads half of it.
    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.folder.join(file);
        self.check_ledger(file)?;
        let write = || -> std::io::Result<()> {
            if self.guard.is_some() {
                self.enter(file, contents.as_ref())?;
            }
            // The umask applies, as it does to any new file.
            let mut draft = tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o666))
                .tempfile_in(&self.folder)?;
            draft.write_all(contents.as_ref())?;
            draft.as_file().sync_data()?;
            draft.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

fn fingerprint(file: &str, contents: &[u8]) -> String {
    hex::encode(
        Sha256::new()
            .chain_update(file)
            .chain_update([0])
            .chain_update(contents)
            .finalize(),
    )
}

/// A different name for each notebook's files.
pub fn distinct_names(notebooks: &[Notebook], reserved: &[&str]) -> Vec<String> {
    distinct(
        &Vec::from_iter(notebooks.iter().map(Notebook::stem)),
        reserved,
    )
}

/// Each of `stems`, or if that is taken the same with `-2`, `-3` and so on.
pub fn distinct(stems: &[String], reserved: &[&str]) -> Vec<String> {
    // Case is ignored because the folder may be copied to a system that ignores it.
    let wanted: HashSet<String> = stems.iter().map(|stem| stem.to_lowercase()).collect();
    let mut taken: HashSet<String> = reserved.iter().map(|name| name.to_lowercase()).collect();
    let name = |stem: &String| {
        let numbered = (2..)
            .map(|number| format!("{stem}-{number}"))
            .filter(|name| !wanted.contains(&name.to_lowercase()));
        let mut candidates = std::iter::once(stem.clone()).chain(numbered);
        let free = candidates.find(|name| taken.insert(name.to_lowercase()));
        free.expect("the candidates never end")
    };
    stems.iter().map(name).collect()
}

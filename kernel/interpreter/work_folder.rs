//! The private folder of one session.

use dispatch_lab::{Error, Result};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use tempfile::TempDir;

const PREFIX: &str = "dispatch-lab-work-";
/// Made once the folder is locked, so that a sweep cannot take a folder that is just being set up.
const CLAIMED: &str = "claimed";

/// Locked while it is in use and removed when dropped. The lock dies with the process, which is how
/// the next session tells the folder of a killed one.
pub struct WorkFolder {
    folder: TempDir,
    _lock: File,
}

impl WorkFolder {
    pub fn new() -> Result<Self> {
        let parent = std::path::absolute(std::env::temp_dir())?;
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(&parent)
            .map_err(|cause| Error::unwritable(&parent, &cause))?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        File::create(folder.path().join(CLAIMED))?;
        sweep(&parent, lock.metadata()?.uid());
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn sweep(parent: &Path, user: u32) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry
                .metadata()
                .is_ok_and(|found| found.is_dir() && found.uid() == user)
            && entry.path().join(CLAIMED).exists()
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

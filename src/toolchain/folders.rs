//! What can be wrong with a folder that builds go into.

use crate::{Error, Result};
use nix::sys::statvfs::{FsFlags, statvfs};
use std::io::Write;
use std::path::Path;

/// Less room than a small build needs.
const LEAST_ROOM: usize = 1 << 20;

/// Says, with its path, why programs cannot be written to `folder` and run from it.
pub fn check_folder(folder: &Path) -> Result<()> {
    let fill = || tempfile::tempfile_in(folder)?.write_all(&vec![1; LEAST_ROOM]);
    fill().map_err(|cause| Error::unwritable(folder, &cause))?;
    if statvfs(folder).is_ok_and(|found| found.flags().contains(FsFlags::ST_NOEXEC)) {
        return Err(Error::folder(
            "run programs from",
            folder,
            "it is mounted noexec",
        ));
    }
    Ok(())
}

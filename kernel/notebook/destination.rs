//! The output folder: which files go there, and writing them without harm.

use super::document::Notebook;
use anyhow::{Context, Result, bail};
use std::collections::HashSet;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A folder that exists and can be written to.
pub struct Destination {
    folder: PathBuf,
}

impl Destination {
    /// Creates `folder`, unless one of `files` there would replace an input.
    pub fn prepare(
        folder: &Path,
        files: impl IntoIterator<Item = String>,
        inputs: &[Notebook],
    ) -> Result<Self> {
        std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder))
            .with_context(|| {
                let folder = folder.display();
                format!("cannot write to the folder {folder} (choose another with --out)")
            })?;
        let inputs: HashSet<PathBuf> = (inputs.iter())
            .filter_map(|notebook| notebook.path.canonicalize().ok())
            .collect();
        for file in files.into_iter().map(|file| folder.join(file)) {
            if file.canonicalize().is_ok_and(|real| inputs.contains(&real)) {
                bail!(
                    "{} is an input, and the output would replace it. Choose another folder with --out.",
                    file.display()
                );
            }
        }
        Ok(Self {
            folder: std::path::absolute(folder)?,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Replaces `file` in one step, so that nobody ever reads half of it.
    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.folder.join(file);
        let write = || -> std::io::Result<()> {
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

/// A different name for each notebook's files: its own, or else that with `-2`, `-3` and so on.
pub fn distinct_names(notebooks: &[Notebook], reserved: &[&str]) -> Vec<String> {
    let stems: Vec<String> = notebooks.iter().map(Notebook::stem).collect();
    // Case is ignored because the folder may be copied to a system that ignores it.
    let wanted: HashSet<String> = stems.iter().map(|stem| stem.to_lowercase()).collect();
    let mut taken: HashSet<String> = reserved.iter().map(|&name| name.into()).collect();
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

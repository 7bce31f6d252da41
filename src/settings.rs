//! Settings of a whole run, handed to cells and programs through the environment.

use std::path::PathBuf;

/// The variable that sets [`seed`].
pub const SEED_VARIABLE: &str = "DISPATCH_LAB_SEED";
/// The variable that sets [`quick`].
pub const QUICK_VARIABLE: &str = "DISPATCH_LAB_QUICK";
/// The variable that sets [`cache_folder`].
pub const CACHE_VARIABLE: &str = "DISPATCH_LAB_CACHE";
/// The seed of a run that names none.
pub const DEFAULT_SEED: u64 = 1;

/// The seed of every workload and shuffle.
///
/// # Panics
/// If the variable is set to anything but a whole number.
pub fn seed() -> u64 {
    std::env::var(SEED_VARIABLE).map_or(DEFAULT_SEED, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{SEED_VARIABLE} must be a whole number, not `{text}`"))
    })
}

/// Whether this run trades precision for speed, as a smoke test does.
pub fn quick() -> bool {
    std::env::var_os(QUICK_VARIABLE).is_some_and(|value| value == "1")
}

/// This user's folder for compiled code and locks. It may not exist yet.
pub fn cache_folder() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    if let Some(folder) = variable(CACHE_VARIABLE) {
        return folder.into();
    }
    variable("XDG_CACHE_HOME")
        .map_or_else(
            || std::env::home_dir().unwrap_or_default().join(".cache"),
            PathBuf::from,
        )
        .join("dispatch-lab")
}

/// The file that a process locks exclusively while it takes timings, so that this user's other
/// timings wait and background work pauses.
pub fn timing_lock() -> std::io::Result<std::fs::File> {
    std::fs::File::options()
        .create(true)
        .append(true)
        .open(private_folder(cache_folder())?.join("timing.lock"))
}

pub(crate) fn create_private(folder: &std::path::Path) -> std::io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    let mut builder = std::fs::DirBuilder::new();
    builder.recursive(true).mode(0o700).create(folder)
}

/// Creates `folder`, for this user alone, unless it exists.
pub fn private_folder(folder: PathBuf) -> std::io::Result<PathBuf> {
    match create_private(&folder) {
        Ok(()) => Ok(folder),
        Err(error) => Err(std::io::Error::new(
            error.kind(),
            format!(
                "cannot create {}: {error}. Set {CACHE_VARIABLE} to a folder that you can write to.",
                folder.display()
            ),
        )),
    }
}

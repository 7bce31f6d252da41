//! Which files a confined program can open, by Landlock.

use super::Policy;
use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};
use std::path::{Path, PathBuf};

/// Linux 6.2. Before it, Landlock lets any file be truncated.
const OLDEST: ABI = ABI::V3;
const NEWEST: ABI = ABI::V6;

/// Fails, with the cause, where programs cannot be confined.
pub fn check_support() -> Result<()> {
    let confine = || {
        (ruleset().and_then(|ruleset| Ok(ruleset.create()?.restrict_self()?)))
            .context("Landlock is missing or turned off (it needs Linux 6.2 or later)")?;
        super::filter::install().context("seccomp filters do not work here")?;
        Ok(())
    };
    // Both bind only the thread that asks for them.
    std::thread::spawn(confine)
        .join()
        .expect("it does not panic")
}

/// What `programs`, and those of the system, need to read. None of it is anybody's document.
pub fn system_paths(programs: &[PathBuf]) -> Vec<PathBuf> {
    const IN_A_PREFIX: [&str; 6] = ["bin", "include", "lib", "lib32", "lib64", "libexec"];
    const OTHERS: [&str; 9] = [
        "/dev/random",
        "/dev/urandom",
        "/dev/zero",
        "/etc/ld.so.cache",
        "/etc/localtime",
        "/etc/os-release",
        "/nix/store",
        "/proc",
        "/sys/devices/system/cpu",
    ];
    let real = |path: &PathBuf| path.canonicalize().ok();
    let programs: Vec<PathBuf> = programs.iter().filter_map(real).collect();
    let home = std::env::home_dir().as_ref().and_then(real);
    let prefixes = (programs
        .iter()
        .filter_map(|program| program.ancestors().nth(2)))
    .filter(|prefix| Some(*prefix) != home.as_deref())
    .chain(["/", "/usr", "/usr/local"].map(Path::new));
    let mut paths: Vec<PathBuf> = (prefixes
        .flat_map(|prefix| IN_A_PREFIX.map(|it| prefix.join(it))))
    .chain(OTHERS.map(PathBuf::from))
    .chain(programs.iter().cloned())
    .filter_map(|path| real(&path))
    .collect();
    paths.sort();
    paths.dedup();
    paths
}

/// Confines this thread, and whatever it starts.
pub fn confine(policy: &Policy) -> Result<()> {
    let writable = (policy.writable.iter().map(PathBuf::as_path))
        .chain([&policy.folder, Path::new("/dev/null")]);
    let devices = AccessFs::MakeBlock | AccessFs::MakeChar;
    ruleset()?
        .create()?
        .add_rules(path_beneath_rules(
            &policy.readable,
            AccessFs::from_read(NEWEST),
        ))?
        .add_rules(path_beneath_rules(
            writable,
            AccessFs::from_all(NEWEST) & !devices,
        ))?
        .restrict_self()?;
    Ok(())
}

/// The filter stands in for whatever a Linux between the two versions lacks.
fn ruleset() -> Result<Ruleset> {
    Ok(Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?)
}

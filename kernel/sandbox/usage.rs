//! What the processes under this one use, taken together.

use super::Policy;
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

pub const DISK_BYTES: u64 = 512_000_000;
const FILES: usize = 10_000;
/// Threads and processes.
const TASKS: u64 = 512;

pub fn processes() -> Vec<i32> {
    dispatch_lab::process::descendants(std::process::id() as i32)
}

pub fn check_processes(policy: &Policy) -> Result<()> {
    let (mut tasks, mut kibibytes) = (0, 0);
    for process in processes() {
        // A process that has begun to end may leave its memory to any of its other threads.
        let threads = fs::read_dir(format!("/proc/{process}/task"))
            .into_iter()
            .flatten()
            .flatten();
        let mut resident = None;
        for thread in threads {
            tasks += 1;
            resident = resident
                .or_else(|| memory(&fs::read_to_string(thread.path().join("status")).ok()?));
        }
        kibibytes += resident.unwrap_or_default();
    }
    let limit = policy.memory_megabytes;
    ensure!(
        tasks <= TASKS,
        "It started more than {TASKS} threads and processes."
    );
    ensure!(
        kibibytes * 1024 / 1_000_000 <= limit,
        "It used more than {limit} MB of memory."
    );
    Ok(())
}

/// In KiB, without what is only a view of a file.
fn memory(status: &str) -> Option<u64> {
    let field = |name: &str| -> Option<u64> {
        let line = status.lines().find_map(|line| line.strip_prefix(name))?;
        line.split_whitespace().next()?.parse().ok()
    };
    Some(field("RssAnon:")? + field("RssShmem:")? + field("VmSwap:")?)
}

pub fn check_disk(policy: &Policy) -> Result<()> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(&policy.folder) {
        match entry.and_then(|entry| entry.metadata()) {
            Ok(metadata) => files.push(metadata),
            Err(error) => {
                let is_gone = error
                    .io_error()
                    .is_some_and(|it| it.kind() == std::io::ErrorKind::NotFound);
                ensure!(is_gone, "It made a folder that cannot be measured.");
            }
        }
        ensure!(files.len() <= FILES, "It made more than {FILES} files.");
    }
    // A file with no name takes room for as long as it is open.
    for process in processes() {
        let open = fs::read_dir(format!("/proc/{process}/fd"))
            .into_iter()
            .flatten()
            .flatten();
        let open = open.filter_map(|descriptor| fs::metadata(descriptor.path()).ok());
        files.extend(open.filter(|file| file.nlink() == 0));
    }
    let sizes: BTreeMap<_, _> = files
        .iter()
        .map(|it| ((it.dev(), it.ino()), it.blocks() * 512))
        .collect();
    let limit = DISK_BYTES / 1_000_000;
    ensure!(
        sizes.values().sum::<u64>() <= DISK_BYTES,
        "It wrote more than {limit} MB of files."
    );
    Ok(())
}

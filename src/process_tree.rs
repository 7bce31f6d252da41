//! The processes under a process. The runner of cells needs this too, so it is not among the tools.

use std::fs;

/// The children of `root`, their children, and so on.
pub fn descendants(root: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{root}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: String = threads
        .flat_map(|thread| fs::read_to_string(thread.path().join("children")))
        .collect();
    let children = lists.split_whitespace().flat_map(str::parse);
    children
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

/// Kills each of `processes`.
pub fn kill_all(processes: &[i32]) {
    for &process in processes {
        // SAFETY: kill takes no pointers.
        unsafe { libc::kill(process, libc::SIGKILL) };
    }
}

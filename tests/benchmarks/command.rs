//! Timing the command line.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

/// How long `dispatch-lab LINE` takes to succeed in `folder`.
pub fn seconds(folder: &Path, line: &str) -> f64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_dispatch-lab"));
    let start = Instant::now();
    let output = command
        .args(line.split(' '))
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    start.elapsed().as_secs_f64()
}

//! How fast the core itself is running.
//!
//! A lower clock, or a neighbour on the same physical core, can slow a whole timing evenly, which no
//! spread of its samples reveals. A fixed loop that is timed beside them does.

use super::Measurement;
use crate::inspect::cpu;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

/// The loop's best time is forgotten if no timing has come near it for this long.
const MEMORY: Duration = Duration::from_secs(600);
/// The loop's time varies by less than this share on a steady machine.
const STEADY: f64 = 0.1;

/// The nanoseconds that the fixed loop takes now; `None` on a processor that has none.
pub(super) fn gauge() -> Option<f64> {
    let fixed_loop = cpu::FIXED_LOOP?;
    // The case may have pushed it out of the caches.
    fixed_loop();
    let start = Instant::now();
    fixed_loop();
    Some(start.elapsed().as_nanos() as f64).filter(|ns| *ns > 0.0)
}

/// Sets how far each case was slowed, against the best of this user's recent timings, which are
/// remembered in `folder`. The caller holds the timing lock.
pub(super) fn mark_slowed(measurements: &mut [Measurement], folder: &Path) {
    let readings = measurements.iter().filter_map(|case| case.noise.gauge_ns);
    let Some(least) = readings.reduce(f64::min) else {
        return;
    };
    let best = recall_and_remember(least, &folder.join("best-speed"));
    for noise in measurements.iter_mut().map(|case| &mut case.noise) {
        let slowed = noise.gauge_ns.map(|ns| ns / best - 1.0);
        noise.slowed = slowed.filter(|share| *share > STEADY).unwrap_or(0.0);
    }
}

/// The best recent reading, with this one. A record that cannot be read or written is none.
fn recall_and_remember(reading: f64, file: &Path) -> f64 {
    // Machines may share a home folder.
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let recall = || {
        let age = fs::metadata(file).ok()?.modified().ok()?.elapsed().ok()?;
        let best: f64 = fs::read_to_string(file)
            .ok()?
            .strip_prefix(&boot)?
            .parse()
            .ok()?;
        (age < MEMORY && best > 0.0).then_some(best)
    };
    let best = recall().map_or(reading, |best| best.min(reading));
    if reading <= best * (1.0 + STEADY) {
        let _ = fs::write(file, format!("{boot}{best}"));
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::SystemTime;

    #[test]
    fn the_best_speed_is_remembered_only_while_it_is_recent_and_from_this_machine() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("best");
        let best = |reading| recall_and_remember(reading, &file);
        assert_eq!(
            [900.0, 1500.0, 800.0, 1500.0].map(best),
            [900.0, 900.0, 800.0, 800.0]
        );
        let record = fs::File::options().write(true).open(&file).unwrap();
        record.set_modified(SystemTime::now() - MEMORY).unwrap();
        assert_eq!(best(1500.0), 1500.0);
        fs::write(&file, "another machine\n100").unwrap();
        assert_eq!(best(1400.0), 1400.0);
    }
}

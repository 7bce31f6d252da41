//! Keeping the rest of the machine out of a timing.

use super::Measurement;
use super::cores::Core;
use super::error::{Error, Result};
use std::cell::Cell;
use std::fs::{File, TryLockError};
use std::time::Duration;

thread_local! {
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

/// This thread's turn to time: it holds the user's timing lock.
pub(super) struct Turn {
    _lock: File,
}

impl Turn {
    pub const WAITING: &str = "Waiting for another timing to end";

    /// Calls `waiting` now and then until other timings have ended.
    pub fn take(waiting: &mut dyn FnMut() -> Result<()>) -> Result<Self> {
        if HAS_TURN.get() {
            let message =
                "A case cannot run a timing of its own. Move that timing out of the case.";
            return Err(Error::Refused(message.into()));
        }
        let lock = crate::settings::timing_lock()?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => waiting()?,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        HAS_TURN.set(true);
        Ok(Self { _lock: lock })
    }

    /// Does `timing`, and marks its results if `core` was slow or the others were busy meanwhile.
    pub fn watch(
        &self,
        core: Core,
        timing: impl FnOnce() -> Result<Vec<Measurement>>,
    ) -> Result<Vec<Measurement>> {
        let before = Load::beside(core);
        let mut measurements = timing()?;
        let is_busy = Load::beside(core).is_busy_since(before);
        for measurement in &mut measurements {
            measurement.noise.busy |= is_busy;
        }
        super::speed::mark_slowed(&mut measurements, &crate::settings::cache_folder());
        Ok(measurements)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        HAS_TURN.set(false);
    }
}

/// Clock ticks of the other cores since the machine started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Load {
    busy: u64,
    total: u64,
}

impl Load {
    fn beside(core: Core) -> Self {
        Self::parse(
            &std::fs::read_to_string("/proc/stat").unwrap_or_default(),
            core,
        )
    }

    /// Whether the other cores have been working for most of the time since `earlier`.
    fn is_busy_since(self, earlier: Self) -> bool {
        let busy = self.busy.saturating_sub(earlier.busy);
        busy > 1 && busy * 2 > self.total.saturating_sub(earlier.total)
    }

    fn parse(stat: &str, own_core: Core) -> Self {
        let mut load = Self::default();
        for mut fields in stat.lines().map(str::split_whitespace) {
            let core = (fields.next()).and_then(|name| name.strip_prefix("cpu")?.parse().ok());
            let ticks: Vec<u64> = fields.take(8).flat_map(str::parse).collect();
            if let [_user, _nice, _system, idle, waiting, ..] = ticks[..]
                && core.is_some_and(|core| Core(core) != own_core)
            {
                let total: u64 = ticks.iter().sum();
                load.total += total;
                load.busy += total - idle - waiting;
            }
        }
        load
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_other_cores_make_a_machine_busy() {
        let stat = "cpu  90 0 20 85 5 0 0 0 0 0\ncpu0 85 0 15 0 0 0 0 0 0 0\n\
                    cpu1 5 0 5 85 5 0 0 0 0 0\nintr 1 2 3 4 5 6 7 8";
        let busy = |core| Load::parse(stat, Core(core)).is_busy_since(Load::default());
        assert_eq!([busy(0), busy(1)], [false, true]);
    }
}

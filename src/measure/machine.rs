//! The clock, and keeping the rest of the machine out of a timing.

use super::Measurement;
use super::counters::{Counters, Events};
use super::error::{Error, Result};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

/// One visit to a case: untimed calls that warm it up, then timed ones.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Visit {
    pub warm_up: u64,
    pub calls: u64,
}

/// What one visit found.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Sample {
    pub ns_per_call: f64,
    /// The share of the visit for which the thread was ready to run, but something else ran.
    pub lost: f64,
    pub counters: Option<Counters>,
}

/// Times visits on the thread that made it.
pub(super) struct Stopwatch {
    events: Option<Events>,
}

impl Stopwatch {
    pub fn new() -> Self {
        Self {
            events: Events::open(),
        }
    }

    /// `run` makes that many calls. System calls stay outside, since they would undo the warm-up.
    pub fn time(&self, visit: Visit, run: &mut dyn FnMut(u64)) -> Sample {
        let totals = || self.events.as_ref().and_then(Events::read);
        let (totals_before, waits_before, used_before) = (totals(), waits(), thread_time());
        let arrival = Instant::now();
        run(visit.warm_up);
        let start = Instant::now();
        run(visit.calls);
        let end = Instant::now();
        let used = thread_time().saturating_sub(used_before);
        // Time that a case spends asleep or blocked is its own cost.
        let lost = match waits() == waits_before {
            true => (1.0 - used.div_duration_f64(end - arrival)).max(0.0),
            false => 0.0,
        };
        let counters = totals_before.zip(totals()).map(|(before, after)| {
            let calls = (visit.warm_up + visit.calls) as f64;
            Counters {
                cycles: (after[0] - before[0]) as f64 / calls,
                branch_misses: (after[1] - before[1]) as f64 / calls,
            }
        });
        Sample {
            ns_per_call: (end - start).as_nanos().max(1) as f64 / visit.calls as f64,
            lost,
            counters,
        }
    }
}

thread_local! {
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

/// This thread's turn to time: it holds the user's timing lock and stays on one core, as do the
/// threads and processes that it starts meanwhile.
pub(super) struct Turn {
    _lock: File,
    /// The core, and the cores that the thread could use before.
    pinned: Option<(usize, libc::cpu_set_t)>,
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
        Ok(Self {
            _lock: lock,
            pinned: pin(),
        })
    }

    /// Does `timing`, and marks its results if the other cores were busy meanwhile.
    pub fn watch(
        &self,
        timing: impl FnOnce() -> Result<Vec<Measurement>>,
    ) -> Result<Vec<Measurement>> {
        let before = self.load();
        let mut measurements = timing()?;
        let is_busy = self.load().is_busy_since(before);
        for measurement in &mut measurements {
            measurement.noise.busy |= is_busy;
        }
        Ok(measurements)
    }

    fn load(&self) -> Load {
        let core = self.pinned.map(|(core, _)| core);
        Load::parse(
            &std::fs::read_to_string("/proc/stat").unwrap_or_default(),
            core,
        )
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        HAS_TURN.set(false);
        if let Some((_, cores)) = &self.pinned {
            set_affinity(cores);
        }
    }
}

/// Clock ticks of the other cores since the machine started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Load {
    busy: u64,
    total: u64,
}

impl Load {
    /// Whether the other cores have been working for most of the time since `earlier`.
    fn is_busy_since(self, earlier: Self) -> bool {
        let busy = self.busy.saturating_sub(earlier.busy);
        busy > 1 && busy * 2 > self.total.saturating_sub(earlier.total)
    }

    fn parse(stat: &str, own_core: Option<usize>) -> Self {
        let mut load = Self::default();
        for mut fields in stat.lines().map(str::split_whitespace) {
            let core = (fields.next()).and_then(|name| name.strip_prefix("cpu")?.parse().ok());
            let ticks: Vec<u64> = fields.take(8).flat_map(str::parse).collect();
            if let [_user, _nice, _system, idle, waiting, ..] = ticks[..]
                && core.is_some()
                && core != own_core
            {
                let total: u64 = ticks.iter().sum();
                load.total += total;
                load.busy += total - idle - waiting;
            }
        }
        load
    }
}

fn pin() -> Option<(usize, libc::cpu_set_t)> {
    // SAFETY: all zeros is the empty set, and each call is given a whole set of the size stated.
    unsafe {
        let [mut before, mut only]: [libc::cpu_set_t; 2] = std::mem::zeroed();
        let core = usize::try_from(libc::sched_getcpu()).ok()?;
        if libc::sched_getaffinity(0, size_of_val(&before), &mut before) != 0 {
            return None;
        }
        libc::CPU_SET(core, &mut only);
        set_affinity(&only).then_some((core, before))
    }
}

fn set_affinity(cores: &libc::cpu_set_t) -> bool {
    // SAFETY: the set is of the size stated.
    unsafe { libc::sched_setaffinity(0, size_of_val(cores), cores) == 0 }
}

fn thread_time() -> Duration {
    // SAFETY: all zeros is a valid time, and the call only overwrites it.
    let time = unsafe {
        let mut time = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// How often this thread has given up its core of its own accord.
fn waits() -> libc::c_long {
    // SAFETY: all zeros is a valid record, and the call only overwrites it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_other_cores_make_a_machine_busy() {
        let stat = "cpu  90 0 20 85 5 0 0 0 0 0\ncpu0 85 0 15 0 0 0 0 0 0 0\n\
                    cpu1 5 0 5 85 5 0 0 0 0 0\nintr 1 2 3 4 5 6 7 8";
        let busy = |core| Load::parse(stat, Some(core)).is_busy_since(Load::default());
        assert_eq!([busy(0), busy(1)], [false, true]);
    }
}

//! The processor's own counts of cycles and branch misses, where Linux offers them.

use perf_event::events::Hardware;
use perf_event::{Builder, CountAndTime, Counter};
use serde::{Deserialize, Serialize};

/// Hardware counts for one call, on the calling thread and outside the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// Processor cycles.
    pub cycles: f64,
    /// Branches that were predicted wrongly.
    pub branch_misses: f64,
}

/// The calling thread's counters of cycles and of branch misses.
pub(super) struct Events([Counter; 2]);

impl Events {
    /// `None` on most virtual machines, and wherever `perf_event_paranoid` forbids it.
    pub fn open() -> Option<Self> {
        Self::of([Hardware::CPU_CYCLES, Hardware::BRANCH_MISSES].map(Builder::new))
    }

    pub fn of(events: [Builder; 2]) -> Option<Self> {
        let [cycles, misses] = events.map(|mut event| event.enabled(true).build().ok());
        Some(Self([cycles?, misses?]))
    }

    /// The counts for each of `calls` calls, which `run` makes. `None` unless both counters ran
    /// throughout: another user may displace them, and an efficiency core never schedules them.
    pub fn count(&mut self, calls: u64, run: &mut dyn FnMut(u64)) -> Option<Counters> {
        let before = self.read()?;
        run(calls);
        let after = self.read()?;
        let per_call = |event: usize| {
            let (before, after) = (&before[event], &after[event]);
            let running = after.time_running - before.time_running;
            (running > 0 && running == after.time_enabled - before.time_enabled)
                .then(|| (after.count - before.count) as f64 / calls as f64)
        };
        Some(Counters {
            cycles: per_call(0)?,
            branch_misses: per_call(1)?,
        })
    }

    fn read(&mut self) -> Option<[CountAndTime; 2]> {
        let [cycles, misses] = self.0.each_mut().map(|it| it.read_count_and_time().ok());
        Some([cycles?, misses?])
    }
}

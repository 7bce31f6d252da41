//! The clocks, and one timed visit to a case.

use super::cores::Core;
use super::counters::{Counters, Events};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// How often a visit is made again because Linux moved it to another core.
const RETRIES: usize = 2;

/// One visit to a case: untimed calls that warm it up, then timed ones.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Visit {
    pub warm_up: u64,
    pub calls: u64,
    /// Whether as many calls again follow under the hardware counters, if there are any.
    pub is_counted: bool,
}

/// What one visit found.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sample {
    pub ns_per_call: f64,
    /// The share of the visit for which the thread was ready to run, but something else ran.
    pub lost: f64,
    pub gauge_ns: Option<f64>,
    pub counters: Option<Counters>,
}

/// Times visits on the thread that made it.
pub(super) struct Stopwatch {
    pub core: Core,
    events: Option<Events>,
    has_fine_thread_clock: bool,
}

impl Stopwatch {
    pub fn new(core: Core) -> Self {
        // A clock that moves in ticks, as gVisor's does, would call most visits wholly lost.
        let readings = [(); 3].map(|()| thread_time());
        Self {
            core,
            events: Events::open(),
            has_fine_thread_clock: readings.is_sorted_by(|earlier, later| earlier < later),
        }
    }

    /// `run` makes that many calls.
    pub fn time(&mut self, visit: Visit, run: &mut dyn FnMut(u64)) -> Sample {
        let mut retries = RETRIES;
        let mut sample = loop {
            let is_on_core = self.core.enter();
            let (sample, has_waited) = self.time_once(visit, run);
            // A case that waits may wake anywhere, and a long one would only be moved again.
            let can_stay = is_on_core && !has_waited && visit.warm_up > 0;
            if !can_stay || retries == 0 || Core::current() == self.core {
                break sample;
            }
            retries -= 1;
        };
        if let Some(events) = self.events.as_mut().filter(|_| visit.is_counted) {
            sample.counters = events.count(visit.calls, run);
        }
        sample
    }

    /// The sample, and whether the case may have waited. System calls stay outside the visit, since
    /// they would undo the warm-up.
    fn time_once(&self, visit: Visit, run: &mut dyn FnMut(u64)) -> (Sample, bool) {
        let (waits_before, used_before) = (waits(), thread_time());
        let arrival = Instant::now();
        run(visit.warm_up);
        let start = Instant::now();
        run(visit.calls);
        let end = Instant::now();
        let used = thread_time().saturating_sub(used_before);
        let has_waited = waits_before.is_none() || waits() != waits_before;
        let mut sample = Sample {
            ns_per_call: (end - start).as_nanos().max(1) as f64 / visit.calls as f64,
            ..Sample::default()
        };
        // Time that a case spends asleep or blocked is its own cost, and so is a core that idled.
        if !has_waited {
            sample.gauge_ns = super::speed::gauge();
        }
        if self.has_fine_thread_clock && !has_waited {
            sample.lost = (1.0 - used.div_duration_f64(end - arrival)).max(0.0);
        }
        (sample, has_waited)
    }
}

/// Zero on a system without that clock.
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
fn waits() -> Option<libc::c_long> {
    // SAFETY: all zeros is a valid record, and the call only overwrites it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_THREAD, &mut usage) == 0).then_some(usage.ru_nvcsw)
    }
}

/// Linux's software events stand in for the processor's, which few test machines offer.
#[cfg(test)]
mod tests {
    use super::*;
    use perf_event::Builder;
    use perf_event::events::Software;

    /// Counts page faults, if only on `counted_core`, for calls that each cause one. The warm-up's
    /// calls cause more. The outer `None` is a system that forbids all events.
    fn faults(core: Core, counted_core: Core) -> Option<Option<Counters>> {
        const PAGE: usize = 64 << 10;
        let mut event = Builder::new(Software::PAGE_FAULTS);
        event.one_cpu(counted_core.0);
        let mut stopwatch = Stopwatch {
            events: Some(Events::of([event.clone(), event])?),
            ..Stopwatch::new(core)
        };
        let visit = Visit {
            warm_up: 7,
            calls: 100,
            is_counted: true,
        };
        let fault = || {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: the page is new, and only this closure uses it.
            unsafe {
                let page = libc::mmap(std::ptr::null_mut(), PAGE, libc::PROT_WRITE, flags, -1, 0);
                page.cast::<u8>().write_volatile(1);
                libc::munmap(page, PAGE);
            }
        };
        let mut run = |calls| {
            let faults = if calls == visit.warm_up { 500 } else { calls };
            (0..faults).for_each(|_| fault());
        };
        let _pinned = core.pin()?;
        Some(stopwatch.time(visit, &mut run).counters)
    }

    #[test]
    fn counts_leave_out_the_warm_up() {
        let core = Core::current();
        if let Some(counters) = faults(core, core) {
            assert_eq!(counters.unwrap().cycles.round(), 1.0);
        }
    }

    #[test]
    fn counters_that_never_ran_are_absent() {
        let core = Core::current();
        if let Some(counters) = faults(core, Core(core.0 ^ 1)) {
            assert_eq!(counters, None);
        }
    }
}

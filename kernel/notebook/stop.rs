//! Stopping work on Ctrl-C or at a time limit, in good enough order to write what was done.

use dispatch_lab::process::Cancel;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Listens for the signals that ask a program to end. Nothing polls, since cells may be timing.
pub struct Stop {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    signal: Option<i32>,
    current: Cancel,
}

impl Stop {
    pub fn on_signals() -> std::io::Result<Self> {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        let stop = Self {
            state: Arc::default(),
        };
        let state = stop.state.clone();
        std::thread::spawn(move || {
            for signal in signals.forever() {
                let mut state = lock(&state);
                state.signal = Some(signal);
                state.current.cancel();
            }
        });
        Ok(stop)
    }

    /// The signal that has arrived, if one has.
    pub fn signal(&self) -> Option<i32> {
        lock(&self.state).signal
    }

    /// Does `work`, using `cancel` on a signal or after `limit`. Also tells whether time ran out.
    pub fn watch<T>(
        &self,
        cancel: &Cancel,
        limit: Option<Duration>,
        work: impl FnOnce() -> T,
    ) -> (T, bool) {
        let mut state = lock(&self.state);
        state.current = cancel.clone();
        match state.signal {
            Some(_) => cancel.cancel(),
            None => cancel.reset(),
        }
        drop(state);
        let Some(limit) = limit else {
            return (work(), false);
        };
        std::thread::scope(|scope| {
            let (finished, wait) = mpsc::channel::<()>();
            let timer = scope.spawn(move || {
                let timed_out = wait.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
                if timed_out {
                    cancel.cancel();
                }
                timed_out
            });
            let result = work();
            drop(finished);
            (result, timer.join().unwrap_or(false))
        })
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

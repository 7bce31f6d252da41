//! Keeping background work out of the way of timings.

use crate::process::Group;
use crate::{Result, settings};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(5);

/// While this lives, a process group is stopped whenever this user is taking timings.
#[derive(Debug)]
pub struct WarmUp {
    finished: mpsc::Sender<()>,
    watcher: Option<JoinHandle<()>>,
}

impl WarmUp {
    /// Starts to watch over `group`.
    pub fn watch(group: &Group) -> Result<Self> {
        use nix::sys::signal::{Signal, killpg};
        let id = nix::unistd::Pid::from_raw(group.id());
        let timing = settings::timing_lock()?;
        let (finished, watch) = mpsc::channel();
        let watcher = std::thread::spawn(move || {
            let mut stopped = false;
            loop {
                let busy = timing.try_lock_shared().is_err();
                let _ = timing.unlock();
                if busy != stopped {
                    let _ = killpg(
                        id,
                        if busy {
                            Signal::SIGSTOP
                        } else {
                            Signal::SIGCONT
                        },
                    );
                    stopped = busy;
                }
                if watch.recv_timeout(LOOK_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
            let _ = killpg(id, Signal::SIGCONT);
        });
        Ok(Self {
            finished,
            watcher: Some(watcher),
        })
    }
}

impl Drop for WarmUp {
    fn drop(&mut self) {
        let _ = self.finished.send(());
        let _ = self.watcher.take().map(JoinHandle::join);
    }
}

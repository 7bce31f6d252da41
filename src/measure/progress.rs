//! How far a long timing has got.

use super::View;
use crate::display::{Artifact, Show};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// A timing that ends sooner than this shows no progress.
const FIRST_AFTER: Duration = Duration::from_secs(1);
/// Drawing disturbs the timing a little, so it is rare.
const REDRAW_AFTER: Duration = Duration::from_millis(500);

/// The state of a long timing. It shows as a bar.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The share that is done, from 0 to 1.
    pub done: f64,
    /// What is being done; empty once the timing is over.
    pub doing: String,
}

impl Show for Progress {
    fn artifact(&self) -> Artifact {
        Artifact::Timing(View::Progress(self.clone()))
    }
}

/// Passes progress on now and then, and the end if it has passed on anything.
pub(super) struct Tracker<'a> {
    listener: Box<dyn FnMut(Progress) + 'a>,
    next: Instant,
    has_shown: bool,
}

impl<'a> Tracker<'a> {
    pub fn new(listener: impl FnMut(Progress) + 'a) -> Self {
        Self {
            listener: Box::new(listener),
            next: Instant::now() + FIRST_AFTER,
            has_shown: false,
        }
    }

    pub fn update(&mut self, done: f64, doing: &str) {
        if Instant::now() >= self.next {
            self.tell(done, doing);
        }
    }

    pub fn tell(&mut self, done: f64, doing: &str) {
        let doing = doing.to_owned();
        (self.listener)(Progress { done, doing });
        self.next = Instant::now() + REDRAW_AFTER;
        self.has_shown = true;
    }

    pub fn finish(&mut self) {
        if self.has_shown {
            self.tell(1.0, "");
        }
    }
}

//! Why a timing gave no report.

/// Why a timing gave no report. Every message is written for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cases, the sweep or the settings cannot be timed as they were declared.
    #[error("{0}")]
    Refused(String),
    /// Two cases that claim to do the same work returned different results.
    #[error(
        "`{}` returned {} but `{}` returned {}, so they do not do the same work. \
         If they are not meant to, give each its own `work` label.",
        .0[0].0, .0[0].1, .0[1].0, .0[1].1
    )]
    Mismatch(Box<[(String, super::Checksum); 2]>),
    /// A case that must dispatch made no indirect call.
    #[error("`{case}` must dispatch, but {reason}")]
    NoDispatch {
        /// The case.
        case: String,
        /// What stepping it showed, and what to do.
        reason: String,
    },
    /// A case, or its set-up, panicked or crashed.
    #[error("{what} {ending}")]
    Failed {
        /// What was running.
        what: String,
        /// How it ended.
        ending: String,
    },
    /// The timing was stopped on request.
    #[error("interrupted")]
    Interrupted,
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub(super) type Result<T> = std::result::Result<T, Error>;

#[cfg(feature = "tools")]
impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted => Self::Interrupted,
            other => Self::Message(other.to_string()),
        }
    }
}

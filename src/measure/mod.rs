//! Cases to samples to statistics.

use serde::{Deserialize, Serialize};

/// What this module can show.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {}

/// This module's part of the crate's prelude.
pub mod prelude {}

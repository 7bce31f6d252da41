//! `results.csv`.

use super::results::Results;

pub fn timings(_results: &Results) -> anyhow::Result<Vec<u8>> {
    Ok(Vec::new())
}

//! What a case returned, in a form that compares across languages.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The result of a checked case. Integers, floats, `bool` and strings convert to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checksum {
    /// Compared exactly.
    Whole(i128),
    /// The bits of an `f64`. Sums in another order round differently, so one part in 10⁹ may differ.
    Double(u64),
    /// The bits of an `f32`. One part in 10⁴ may differ.
    Single(u32),
    /// Compared exactly.
    Text(String),
}

impl Checksum {
    /// Whether the two are the same result. A NaN agrees with nothing.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Whole(one), Self::Whole(other)) => one == other,
            (Self::Text(one), Self::Text(other)) => one == other,
            _ => (self.number().zip(other.number())).is_some_and(|(one, other)| {
                let allowed = one.1.max(other.1) * one.0.abs().min(other.0.abs());
                one.0 == other.0 || (one.0 - other.0).abs() < allowed
            }),
        }
    }

    /// The value and its relative tolerance.
    fn number(&self) -> Option<(f64, f64)> {
        match *self {
            Self::Whole(value) => Some((value as f64, 0.0)),
            Self::Double(bits) => Some((f64::from_bits(bits), 1e-9)),
            Self::Single(bits) => Some((f32::from_bits(bits).into(), 1e-4)),
            Self::Text(_) => None,
        }
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Whole(value) => write!(formatter, "{value}"),
            Self::Double(bits) => write!(formatter, "{:?}", f64::from_bits(*bits)),
            Self::Single(bits) => write!(formatter, "{:?}", f32::from_bits(*bits)),
            Self::Text(text) => write!(formatter, "\"{text:.200}\""),
        }
    }
}

macro_rules! from_whole {
    ($($whole:ty)*) => {$(
        impl From<$whole> for Checksum {
            fn from(value: $whole) -> Self {
                Self::Whole(value as i128)
            }
        }
    )*};
}
from_whole!(bool u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

impl From<f64> for Checksum {
    fn from(value: f64) -> Self {
        Self::Double(value.to_bits())
    }
}

impl From<f32> for Checksum {
    fn from(value: f32) -> Self {
        Self::Single(value.to_bits())
    }
}

impl From<String> for Checksum {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Checksum {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(one: impl Into<Checksum>, other: impl Into<Checksum>) -> bool {
        one.into().agrees_with(&other.into())
    }

    #[test]
    fn integers_are_exact_and_floats_may_round() {
        assert!(agree(7u8, 7i64) && agree(7, 7.0) && agree(0.1 + 0.2, 0.3) && agree(0.1f32, 0.1));
        assert!(!agree(u64::MAX, u64::MAX - 1) && !agree(u64::MAX, -1) && !agree(1.0, 1.000_001));
        assert!(!agree(f64::NAN, f64::NAN) && !agree(f64::INFINITY, 1.0) && !agree("7", 7));
        assert!(!agree(f64::INFINITY, f64::NEG_INFINITY));
    }
}

//! Values to pixels, round numbers for ticks, and units of time.

use crate::measure::statistics::three_figures;

/// Values that differ by more than this factor get a logarithmic axis unless the user chose.
const WIDE_RANGE: f64 = 30.0;

/// One axis.
#[derive(Clone, Debug)]
pub(super) struct Scale {
    pub is_logarithmic: bool,
    /// The values at the two ends.
    pub range: [f64; 2],
    /// Where the two ends are drawn.
    pub pixels: [i32; 2],
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    /// An axis with round ticks that holds `extent`, and zero too if it is linear and `from_zero`.
    pub fn around(
        [low, high]: [f64; 2],
        logarithmic: Option<bool>,
        from_zero: bool,
        pixels: [i32; 2],
    ) -> Self {
        let is_logarithmic = logarithmic.unwrap_or(high / low > WIDE_RANGE);
        let range = if is_logarithmic {
            let room = (high / low).powf(0.04).max(1.02);
            [low / room, high * room]
        } else {
            let low = if from_zero { 0.0 } else { low };
            let room = ((high - low) * 0.04).max(high * 0.005);
            [(low - room).max(0.0), high + room]
        };
        let ticks = match is_logarithmic && range[1] / range[0] > 5.0 {
            true => logarithmic_ticks(range),
            false => linear_ticks(range),
        };
        Self {
            is_logarithmic,
            range,
            pixels,
            ticks,
        }
    }

    /// How far along the axis `value` is, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let [low, high, value] = [self.range[0], self.range[1], value].map(|value| {
            if self.is_logarithmic {
                value.ln()
            } else {
                value
            }
        });
        if high > low {
            ((value - low) / (high - low)).clamp(0.0, 1.0)
        } else {
            0.5
        }
    }

    pub fn pixel(&self, value: f64) -> i32 {
        let [start, end] = self.pixels;
        start + (self.share(value) * f64::from(end - start)).round() as i32
    }

    /// The ticks' places and labels, less those that would touch one before. `room` is what a label needs.
    pub fn spaced_ticks(&self, room: impl Fn(&str) -> i32) -> Vec<(i32, &str)> {
        let mut kept: Vec<(i32, &str)> = Vec::new();
        for (value, label) in &self.ticks {
            let pixel = self.pixel(*value);
            let is_clear = |(last, before): &(i32, &str)| {
                (pixel - last).abs() * 2 >= room(before) + room(label)
            };
            if kept.last().is_none_or(is_clear) {
                kept.push((pixel, label));
            }
        }
        kept
    }

    /// `title`, with a word about the scale if it is not linear.
    pub fn title(&self, title: &str) -> String {
        format!("{title}{}", if self.is_logarithmic { " (log)" } else { "" })
    }
}

/// The unit that suits a time in nanoseconds: its size in nanoseconds, and its symbol.
pub(super) fn unit(ns: f64) -> (f64, &'static str) {
    let larger = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    larger
        .into_iter()
        .find(|(size, _)| ns >= *size)
        .unwrap_or((1.0, "ns"))
}

/// A time with its unit, as `1.25 µs`.
pub(super) fn duration(ns: f64) -> String {
    let (size, symbol) = unit(ns);
    format!("{} {symbol}", three_figures(ns / size))
}

fn linear_ticks([low, high]: [f64; 2]) -> Vec<(f64, String)> {
    let least_step = (high - low) / 7.0;
    let decade = 10f64.powf(least_step.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * decade);
    let step = steps
        .find(|step| *step >= least_step)
        .unwrap_or(10.0 * decade);
    ((low / step).ceil() as i64..=(high / step).floor() as i64)
        .map(|count| tick(count as f64 * step, step))
        .collect()
}

fn logarithmic_ticks([low, high]: [f64; 2]) -> Vec<(f64, String)> {
    let factors: &[f64] = if high / low > 1000.0 {
        &[1.0]
    } else {
        &[1.0, 2.0, 5.0]
    };
    (low.log10().floor() as i32..=high.log10().ceil() as i32)
        .flat_map(|power| factors.iter().map(move |factor| factor * 10f64.powi(power)))
        .filter(|value| (low..=high).contains(value))
        .map(|value| tick(value, value))
        .collect()
}

/// A tick with as many decimals as `step` has.
fn tick(value: f64, step: f64) -> (f64, String) {
    let decimals = -(step * 1.001).log10().floor().min(0.0) as usize;
    (value, format!("{value:.decimals$}"))
}

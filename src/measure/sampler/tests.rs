//! The sampler and its statistics, on a simulated machine with a fake clock.

use super::*;
use crate::measure::Ratio;

const TRIALS: u64 = 200;
const CLOCK_COST_NS: f64 = 25.0;

/// Cases whose true costs are known, on a machine with the usual faults.
#[derive(Default)]
struct Machine {
    /// Nanoseconds for one call, by case and placement.
    costs: Vec<[f64; 4]>,
    /// Each sample is multiplied by up to this much more or less than 1.
    jitter: f64,
    /// How much slower the machine gets in each millisecond.
    drift: f64,
    /// The chance that 3 ms of other work interrupts a sample.
    interruptions: f64,
    /// The share of every sample that other work takes.
    stolen: f64,
    now_ns: f64,
    seed: u64,
    visited: Vec<(usize, usize)>,
}

impl Machine {
    fn with_costs(costs: &[f64], seed: u64) -> Self {
        Self {
            costs: costs.iter().map(|cost| [*cost; 4]).collect(),
            seed,
            ..Self::default()
        }
    }

    fn chance(&mut self) -> f64 {
        self.seed = Random(self.seed).next();
        self.seed as f64 / u64::MAX as f64
    }

    fn measure(&mut self) -> Vec<Measurement> {
        let case = |index: usize| Case {
            name: index.to_string(),
            ..Case::default()
        };
        let cases: Vec<Case> = (0..self.costs.len()).map(case).collect();
        measure(self, &cases, Effort::usual(false), &mut |_| ()).unwrap()
    }

    fn ratio(mut self) -> Ratio {
        let measurements = self.measure();
        measurements[1].ratio_to(&measurements[0])
    }
}

impl Rig for Machine {
    const PLACEMENTS_AT_ONCE: usize = 4;

    fn examine(&mut self, _: usize, _: usize) -> Result<Examination> {
        Ok(Examination::default())
    }

    fn sample(&mut self, case: usize, placement: usize, visit: Visit) -> Result<Sample> {
        self.visited.push((case, placement));
        let noise = 1.0 + self.jitter * (2.0 * self.chance() - 1.0);
        let slowing = 1.0 + self.drift * self.now_ns / 1e6;
        let cost = self.costs[case][placement] * noise * slowing / (1.0 - self.stolen);
        let pause = if self.chance() < self.interruptions {
            3e6
        } else {
            0.0
        };
        let timed = cost * visit.calls as f64 + pause + CLOCK_COST_NS;
        self.now_ns += timed + cost * visit.warm_up as f64;
        Ok(Sample {
            ns_per_call: timed / visit.calls as f64,
            lost: self.stolen,
            counters: Some(Counters {
                cycles: cost * 3.0,
                branch_misses: 0.0,
            }),
        })
    }
}

fn noisy(costs: &[f64], seed: u64) -> Machine {
    Machine {
        jitter: 0.04,
        drift: 0.005,
        interruptions: 0.02,
        ..Machine::with_costs(costs, seed)
    }
}

fn share_of_trials(test: impl Fn(u64) -> bool) -> f64 {
    (0..TRIALS).filter(|seed| test(*seed)).count() as f64 / TRIALS as f64
}

#[test]
fn equal_cases_tie_despite_drift_and_interruptions() {
    assert!(share_of_trials(|seed| noisy(&[2.0, 2.0], seed).ratio().is_tie()) >= 0.95);
}

#[test]
fn five_percent_more_work_is_found() {
    assert!(share_of_trials(|seed| noisy(&[2.0, 2.1], seed).ratio().is_slower()) >= 0.95);
}

#[test]
fn intervals_cover_the_true_ratio_for_fast_and_slow_cases() {
    for cost in [1.0, 1e6, 1e9] {
        let covers = |seed| {
            let ratio = Machine {
                jitter: 0.3,
                ..Machine::with_costs(&[cost, 2.0 * cost], seed)
            }
            .ratio();
            (ratio.low..=ratio.high).contains(&2.0)
        };
        assert!(
            share_of_trials(covers) >= 0.93,
            "{cost} ns: {}",
            share_of_trials(covers)
        );
    }
}

#[test]
fn cases_from_different_runs_get_a_wider_interval_that_still_covers() {
    let run = |cost, seed| {
        Machine {
            jitter: 0.3,
            ..Machine::with_costs(&[cost], seed)
        }
        .measure()
        .remove(0)
    };
    let covers = |seed| {
        let ratio = run(3.0, seed).ratio_to(&run(1.0, !seed));
        (ratio.low..=ratio.high).contains(&3.0)
    };
    assert!(share_of_trials(covers) >= 0.95);
}

#[test]
fn the_estimate_averages_placements_and_the_interval_leaves_them_out() {
    let mut machine = Machine {
        costs: vec![[1.0, 1.0, 1.0, 1.4]],
        ..Machine::default()
    };
    let measurement = machine.measure().remove(0);
    let (time, (least, most)) = (measurement.time(), measurement.placement_range());
    let near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 0.001;
    assert!(near(time.estimate, 1.1) && near(least, 1.0) && near(most, 1.4));
    assert!(time.high / time.estimate < 1.01);
    assert_eq!(measurement.counters.unwrap().cycles, 3.0);
}

#[test]
fn an_interrupted_probe_does_not_let_the_clock_into_the_result() {
    let is_right = |seed| {
        let mut machine = Machine {
            interruptions: 0.02,
            ..Machine::with_costs(&[1.0], seed)
        };
        machine.measure()[0].median_ns() < 1.01
    };
    assert_eq!(share_of_trials(is_right), 1.0);
}

#[test]
fn time_lost_to_other_work_widens_the_interval_to_the_true_cost() {
    let measurement = Machine {
        stolen: 0.5,
        ..Machine::with_costs(&[1e7], 0)
    }
    .measure()
    .remove(0);
    assert!(measurement.noise.busy && measurement.time().low <= 1e7);
}

#[test]
fn each_round_visits_everything_once_in_a_new_order_within_the_budget() {
    let mut machine = Machine::with_costs(&[1.0, 50.0, 3000.0], 0);
    let rounds = machine.measure()[0].samples[0].len();
    let orders: Vec<_> = machine.visited.rchunks(12).take(rounds).collect();
    assert!(orders.iter().all(|order| distinct(*order).len() == 12));
    assert_eq!(distinct(orders).len(), rounds);
    assert!(machine.now_ns < 3.0 * 1.1 * Effort::usual(false).budget.as_nanos() as f64);
}

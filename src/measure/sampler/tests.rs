//! The sampler and its statistics, on a simulated machine with a fake clock.

use super::*;
use crate::measure::{Interval, Ratio, speed};
use std::collections::BTreeMap;

const TRIALS: u64 = 200;
const CLOCK_COST_NS: f64 = 25.0;

/// Cases whose true costs are known, on a machine with the usual faults.
#[derive(Default)]
struct Machine<const RELINKED: bool = false> {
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
    /// The standard deviation of the samples at the last placement alone.
    last_placement_noise: f64,
    /// The same for a noise that all placements share, and that keeps `persistence` of itself from
    /// one round to the next. Each case has its own.
    wandering: f64,
    persistence: f64,
    /// The same for what is constant in each process, or in each copy of a loop.
    luck: f64,
    /// By case.
    wandered: BTreeMap<usize, f64>,
    /// By case and placement.
    lucks: BTreeMap<(usize, usize), f64>,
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
}

impl<const RELINKED: bool> Machine<RELINKED> {
    fn normal(&mut self) -> f64 {
        (-2.0 * self.chance().ln()).sqrt() * (std::f64::consts::TAU * self.chance()).cos()
    }

    /// What the noises that defeat a median multiply the next sample by.
    fn stubborn_noise(&mut self, case: usize, placement: usize) -> f64 {
        if RELINKED && self.visited.last().is_some_and(|last| last.1 != placement) {
            self.lucks.clear();
        }
        let [luck, start, step, own] = [(); 4].map(|()| self.normal());
        let luck = *self.lucks.entry((case, placement)).or_insert(luck);
        let wandered = self.wandered.entry(case).or_insert(start);
        if RELINKED || placement == 0 {
            *wandered =
                *wandered * self.persistence + step * (1.0 - self.persistence.powi(2)).sqrt();
        }
        let own = if placement == 3 { own } else { 0.0 };
        (luck * self.luck + *wandered * self.wandering + own * self.last_placement_noise).exp()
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

impl<const RELINKED: bool> Rig for Machine<RELINKED> {
    const PLACEMENTS_AT_ONCE: usize = if RELINKED { 1 } else { 4 };
    const MOST_PROCESSES: usize = if RELINKED { 2 } else { 1 };

    fn placements(&self, _: usize, _: &Examination) -> usize {
        OFFSETS.len()
    }

    fn examine(&mut self, _: usize, _: usize) -> Result<Examination> {
        Ok(Examination::default())
    }

    fn sample(&mut self, case: usize, placement: usize, visit: Visit) -> Result<Sample> {
        let noise = (1.0 + self.jitter * (2.0 * self.chance() - 1.0))
            * self.stubborn_noise(case, placement);
        self.visited.push((case, placement));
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
            gauge_ns: Some(1000.0 * slowing),
            counters: visit.is_counted.then_some(Counters {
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

/// How often, in a thousand trials, the intervals of a time and of a ratio hold the truth.
fn coverage<const RELINKED: bool>(spoil: fn(&mut Machine<RELINKED>)) -> [usize; 2] {
    let holds = |interval: Interval, truth| (interval.low..=interval.high).contains(&truth);
    let mut counts = [0; 2];
    for seed in 0..1000 {
        let mut machine = Machine::<RELINKED> {
            costs: vec![[100.0; 4], [200.0; 4]],
            jitter: 0.01,
            seed,
            ..Machine::default()
        };
        spoil(&mut machine);
        let cases = machine.measure();
        counts[0] += usize::from(holds(cases[0].time(), 100.0));
        counts[1] += usize::from(holds(cases[1].ratio_to(&cases[0]).into(), 2.0));
    }
    counts
}

macro_rules! assert_covers {
    ($($field:ident = $value:expr),+) => {
        let in_one_process = coverage::<false>(|machine| { $(machine.$field = $value;)+ });
        let relinked = coverage::<true>(|machine| { $(machine.$field = $value;)+ });
        let counts = [in_one_process, relinked].concat();
        println!("{}: {counts:?}", stringify!($($field = $value),+));
        assert!(counts.iter().all(|count| *count >= 900));
    };
}

#[test]
fn intervals_cover_with_one_noisy_placement() {
    assert_covers!(last_placement_noise = 0.3);
}

#[test]
fn intervals_cover_with_noise_that_persists_between_rounds() {
    assert_covers!(wandering = 0.05, persistence = 0.0);
    assert_covers!(wandering = 0.05, persistence = 0.5);
    assert_covers!(wandering = 0.05, persistence = 0.8);
}

#[test]
fn intervals_cover_with_a_constant_offset_in_each_process() {
    assert_covers!(luck = 0.04);
    assert_covers!(luck = 0.2);
}

#[test]
fn a_steady_machine_gets_intervals_within_one_percent() {
    let is_narrow = |seed| {
        let mut machine = Machine {
            jitter: 0.01,
            interruptions: 0.02,
            ..Machine::with_costs(&[2.0], seed)
        };
        let time = machine.measure()[0].time();
        time.high / time.low < 1.02
    };
    assert!(share_of_trials(is_narrow) >= 0.9);
}

#[test]
fn a_placement_is_taken_for_luck_unless_a_second_process_repeats_it() {
    fn measured<const RELINKED: bool>() -> Measurement {
        let mut machine = Machine::<RELINKED> {
            costs: vec![[1.0, 1.0, 1.0, 1.4]],
            ..Machine::default()
        };
        machine.measure().remove(0)
    }
    let (once, twice) = (measured::<false>(), measured::<true>());
    let near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 0.001;
    for case in [&once, &twice] {
        let (least, most) = case.placement_range();
        assert!(near(case.time().estimate, 1.1) && near(least, 1.0) && near(most, 1.4));
        assert!(near(case.counters.unwrap().cycles, 3.3));
    }
    assert!(once.time().low < 1.0);
    assert!(twice.time().high / twice.time().estimate < 1.01);
}

#[test]
fn a_run_that_was_slow_throughout_reaches_down_to_the_usual_time() {
    let folder = tempfile::tempdir().unwrap();
    let run = |slowing: f64| {
        let mut cases = Machine::with_costs(&[2.0 * slowing, 4.0 * slowing], 0).measure();
        (cases.iter_mut()).for_each(|case| case.noise.gauge_ns = Some(1000.0 * slowing));
        speed::mark_slowed(&mut cases, folder.path());
        cases
    };
    let (usual, slow) = (run(1.0), run(1.55));
    assert!(usual[0].time().low > 1.98);
    assert!((1.98..2.0).contains(&slow[0].time().low));
    assert!(slow[0].ratio_to(&usual[0]).is_tie() && usual[0].ratio_to(&slow[0]).is_tie());
    assert!(slow[1].ratio_to(&slow[0]).low > 1.97);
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

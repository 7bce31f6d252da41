//! `Bench` on real closures.

use dispatch_lab::measure::{Error, OFFSETS, running_case};
use dispatch_lab::prelude::*;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

trait Step {
    fn step(&self, x: u64) -> u64;
}

struct Add(u64);
struct Xor(u64);

impl Step for Add {
    fn step(&self, x: u64) -> u64 {
        x.wrapping_add(self.0)
    }
}

impl Step for Xor {
    fn step(&self, x: u64) -> u64 {
        x ^ self.0
    }
}

fn steps(count: usize) -> Vec<Box<dyn Step>> {
    let make = |kind| -> Box<dyn Step> {
        if kind == 0 {
            Box::new(Add(3))
        } else {
            Box::new(Xor(5))
        }
    };
    type_sequence(Order::RoundRobin, 2, count)
        .into_iter()
        .map(make)
        .collect()
}

fn brief<'a>() -> Bench<'a> {
    Bench::new().budget(Duration::ZERO).window(500)
}

fn refusal(bench: Bench) -> String {
    bench.try_run().unwrap_err().to_string()
}

fn panic_message<T>(work: impl FnOnce() -> T) -> String {
    let payload = catch_unwind(AssertUnwindSafe(work))
        .err()
        .expect("it should panic");
    *payload.downcast().unwrap()
}

fn allowed_cores() -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let list = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    list.unwrap().trim().to_owned()
}

#[test]
fn a_report_keeps_every_sample_and_survives_json() {
    let steps = steps(8);
    let report = (brief().items(8))
        .case("independent", || {
            independent(&steps, |step, x| step.step(x))
        })
        .case("chained", || chained(&steps, |step, x| step.step(x)))
        .run();
    let [first, second] = &report.cases[..] else {
        panic!("two cases were declared")
    };
    assert_eq!(
        (first.samples.len(), first.batch),
        (OFFSETS.len(), second.batch)
    );
    assert!(
        first
            .samples
            .iter()
            .chain(&second.samples)
            .all(|lane| lane.len() == first.samples[0].len())
    );
    assert_eq!([first.placements, second.placements], [OFFSETS.len(); 2]);
    assert_eq!(
        report.median_ns("chained"),
        8.0 * report.per_item_ns("chained")
    );
    let json = serde_json::to_string(&report).unwrap();
    assert_eq!(serde_json::from_str::<Report>(&json).unwrap(), report);
}

#[test]
fn stepping_counts_indirect_calls_and_allocations() {
    let steps = steps(6);
    let report = (brief().window(20_000))
        .case("dyn", || chained(&steps, |step, x| step.step(x)))
        .must_dispatch()
        .case("boxes", || (Box::new(1u64), Box::new([2u8; 100])))
        .run();
    let (dispatch, boxes) = (report.evidence("dyn"), report.evidence("boxes"));
    assert_eq!(
        (
            dispatch.indirect_calls,
            dispatch.allocations,
            dispatch.partial
        ),
        (6, 0, false)
    );
    assert_eq!((boxes.indirect_calls, boxes.allocations), (0, 2));
    assert!(!dispatch.optimised_away && !boxes.optimised_away);
}

#[test]
fn a_long_call_is_stepped_in_part() {
    let steps = steps(10_000);
    let report = brief()
        .case("long", || chained(&steps, |step, x| step.step(x)))
        .run();
    let evidence = report.evidence("long");
    assert_eq!((evidence.instructions, evidence.partial), (500, true));
}

#[test]
fn a_large_copy_does_not_use_up_the_window() {
    let (steps, from) = (steps(2), vec![7u8; 20_000]);
    let mut to = vec![0; from.len()];
    let copy_then_call = || {
        to.fill(0);
        black_box(&mut to).copy_from_slice(&from);
        assert_eq!(black_box(&to).last(), Some(&7));
        chained(&steps, |step, x| step.step(x))
    };
    let report = brief().window(20_000).case("copy", copy_then_call).run();
    assert_eq!(
        (
            report.evidence("copy").indirect_calls,
            report.evidence("copy").partial
        ),
        (2, false)
    );
}

#[test]
fn a_case_may_start_threads_and_processes_while_it_is_stepped() {
    let report = (brief().window(200_000))
        .case("thread", || std::thread::spawn(|| 1).join().unwrap())
        .case("process", || {
            std::process::Command::new("true").status().unwrap()
        })
        .run();
    assert!(report.evidence("thread").partial && report.evidence("process").partial);
}

#[test]
fn checked_cases_must_agree_on_their_first_call() {
    let (mut one, mut other) = (0u64, 0i32);
    let counters = brief()
        .checked("one", || std::mem::replace(&mut one, 9))
        .checked("other", || std::mem::replace(&mut other, 4))
        .work("text")
        .checked("text", || "0");
    assert_eq!(counters.run().names(), ["one", "other", "text"]);
    let message = refusal(
        brief()
            .checked("a", || 6)
            .case("b", || 0)
            .checked("c", || 7),
    );
    assert!(
        message.starts_with("`a` returned 6 but `c` returned 7"),
        "{message}"
    );
}

#[test]
fn a_case_that_must_dispatch_and_does_not_is_an_error() {
    let error = brief()
        .case("static", || Add(1).step(black_box(2)))
        .must_dispatch()
        .try_run();
    assert!(matches!(error, Err(Error::NoDispatch { case, .. }) if case == "static"));
}

#[test]
fn a_panic_names_its_case_and_leaves_the_thread_as_it_was() {
    let before = allowed_cores();
    // Call 1 warms up, call 2 is stepped, and later calls are timed.
    for fatal_call in [1, 2, 20] {
        let calls = Cell::new(0);
        let message = refusal(brief().case("fine", || 1).case("fragile", || {
            if calls.replace(calls.get() + 1) + 1 == fatal_call {
                panic!("in {}", running_case().unwrap());
            }
        }));
        assert_eq!(message, "The case `fragile` panicked: in fragile");
        assert_eq!(allowed_cores(), before);
    }
}

#[test]
fn a_thread_that_a_case_starts_may_use_every_core_whenever_it_starts() {
    let mut seen = BTreeSet::new();
    let start = || seen.insert(std::thread::spawn(allowed_cores).join().unwrap());
    brief().case("start", start).run();
    assert_eq!(seen, BTreeSet::from([allowed_cores()]));
}

#[test]
fn a_sweep_returns_to_its_core_after_a_set_up_has_left_it() {
    // SAFETY: sched_getcpu takes no arguments.
    let core = || unsafe { libc::sched_getcpu() } as usize;
    let leave = |left: usize| {
        // SAFETY: all zeros is the empty set, and each call is given a whole set of the size stated.
        unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed);
            let mut others = allowed;
            libc::CPU_CLR(left, &mut others);
            libc::sched_setaffinity(0, size_of_val(&others), &others);
            libc::sched_setaffinity(0, size_of_val(&allowed), &allowed);
        }
    };
    // The core that most calls of each point ran on: Linux may move a few.
    let mut usual: Vec<usize> = Vec::new();
    brief().sweep("point", 0..6, |bench, _| {
        usual.last().copied().into_iter().for_each(leave);
        let mut calls = [0u64; libc::CPU_SETSIZE as usize];
        let report = bench.case("where", || calls[core()] += 1).run();
        usual.extend((0..calls.len()).max_by_key(|core| calls[*core]));
        report
    });
    assert_eq!(usual, [usual[0]; 6]);
}

#[test]
fn the_timing_lock_is_held_while_a_case_runs() {
    let (lock, was_free) = (
        dispatch_lab::settings::timing_lock().unwrap(),
        Cell::new(false),
    );
    let probe =
        || was_free.set(was_free.get() || lock.try_lock_shared().map(|()| lock.unlock()).is_ok());
    brief().case("probe", probe).run();
    assert!(!was_free.get());
}

#[test]
fn mistakes_in_declaring_are_refused() {
    let check = |bench, expected: &str| {
        let message = refusal(bench);
        assert!(message.contains(expected), "{message}");
    };
    check(brief(), "nothing to time");
    check(
        brief().case("a", || 1).case("a", || 2),
        "`a` is declared twice",
    );
    check(brief().items(0).case("a", || 1), "handles no items");
    check(
        brief().case("a", || 1).items(1).case("b", || 1).items(2),
        "`items` goes before",
    );
    check(
        brief().must_dispatch().case("a", || 1),
        "goes after the case",
    );
    check(
        brief().budget(Duration::MAX).case("a", || 1),
        "at most 60 s",
    );
    check(
        brief().window(usize::MAX).case("a", || 1),
        "The window must be",
    );
    check(
        brief().case("outer", || brief().case("inner", || 1).run()),
        "a timing of its own",
    );
}

#[test]
fn sweeps_nest_and_narrow() {
    let report = brief().sweep("order", [Order::Sorted, Order::Shuffled], |bench, order| {
        bench.sweep("n", [4, 8], |bench, n| {
            let types = type_sequence(order, 2, n);
            let bench = bench.case("sum", || types.iter().sum::<usize>());
            bench.case("max", || types.iter().max()).items(n).run()
        })
    });
    let narrowed = report.at("order", Order::Shuffled).at("n", 8);
    let case = narrowed.get("max");
    assert_eq!((report.cases.len(), case.items), (8, Some(8)));
    assert_eq!(report.label(case), "max (order=shuffled, n=8)");
    assert_eq!(report.baseline_of(case), Some(narrowed.get("sum")));
    assert_eq!(report.baseline("max").ratio_to_baseline(case), None);
    assert!(panic_message(|| report.median_ns("max")).contains("Choose one with `at"));
    assert!(panic_message(|| report.median_ns("min")).contains("which are `sum`, `max`"));
    assert!(panic_message(|| report.at("n", 5)).contains("which are `4`, `8`"));
}

#[test]
fn an_empty_or_huge_sweep_is_refused_before_anything_runs() {
    let never = |_: Bench, _: u64| -> Report { unreachable!() };
    assert!(panic_message(|| brief().sweep("n", 0..0, never)).contains("has no values"));
    assert!(panic_message(|| brief().sweep("n", 0.., never)).contains("more than 2000"));
    assert!(panic_message(|| brief().sweep("n", [1, 1], never)).contains("a value twice"));
    let nested = || brief().sweep("m", 0..100, |bench, _| bench.sweep("n", 0..100, never));
    assert!(panic_message(nested).contains("more than 2000"));
}

#[test]
fn every_order_but_the_first_has_the_same_objects() {
    for (types, length) in [(1, 0), (3, 2), (3, 10), (64, 1000)] {
        for order in [Order::RoundRobin, Order::Shuffled] {
            let mut sequence = type_sequence(order, types, length);
            sequence.sort();
            assert_eq!(sequence, type_sequence(Order::Sorted, types, length));
        }
    }
    assert_ne!(
        type_sequence(Order::Shuffled, 3, 100),
        type_sequence(Order::RoundRobin, 3, 100)
    );
}

//! How far the sampler can be trusted, beside criterion and divan on the same cases.
//!
//! `cargo bench --bench calibration -- [ROW]... [--trials N]` runs the rows named, or all of them.
//! Every trial is a fresh process.

mod calibration_cases;

use anyhow::{Context, Result, ensure};
use calibration_cases::{OBJECTS, Step, objects, overlapping, waiting};
use clap::{Parser, ValueEnum};
use dispatch_lab::measure::{Interval, Suite};
use dispatch_lab::prelude::*;
use dispatch_lab::toolchain::{Source, Workspace};
use serde_json::{Value, json};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

const CASES: &str = include_str!("calibration_cases.rs");
/// The base, a second copy of its code and data, 5% more work, and twice the work.
const SIZES: [(&str, usize); 4] = [
    ("base", OBJECTS),
    ("copy", OBJECTS),
    ("more", OBJECTS * 21 / 20),
    ("double", OBJECTS * 2),
];

#[derive(Parser)]
struct Arguments {
    rows: Vec<Row>,
    #[arg(long, default_value_t = 100)]
    trials: usize,
    /// Runs one trial of a tool, and prints its result
    #[arg(long, hide = true)]
    child: Option<String>,
    /// cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Row {
    /// Bench on an idle machine: false alarms, 5% more, double, precision, time and coverage
    Idle,
    /// The same with another core busy
    Busy,
    /// The same under %bench
    Files,
    /// criterion, once, at its default settings
    Criterion,
    /// divan at its default settings
    Divan,
    /// Cases in a cell, against a release program
    Cell,
}

fn main() -> Result<()> {
    let Arguments {
        rows,
        trials,
        child,
        ..
    } = Arguments::parse();
    match child.as_deref() {
        Some("bench") => return Ok(serde_json::to_writer(std::io::stdout(), &one_trial())?),
        Some(_) => {
            divan::Divan::default().run_benches();
            return Ok(());
        }
        None => {}
    }
    for row in if rows.is_empty() {
        Row::value_variants()
    } else {
        &rows
    } {
        match row {
            Row::Idle => summarise("Bench", &fresh_trials(trials)?),
            Row::Busy => summarise(
                "Bench, another core busy",
                &beside_a_spinner(|| fresh_trials(trials))?,
            ),
            Row::Files => summarise("%bench", &file_trials(trials)?),
            Row::Criterion => criterion_row()?,
            Row::Divan => divan_row(trials)?,
            Row::Cell => cell_row(trials.div_ceil(20))?,
        }
    }
    Ok(())
}

fn workloads() -> [Vec<Box<dyn Step>>; 4] {
    SIZES.map(|(_, count)| objects(Order::RoundRobin, count))
}

/// The report, and the seconds that it took.
fn one_trial() -> (Report, f64) {
    let [base, copy, more, double] = workloads();
    let start = Instant::now();
    let report = Bench::new()
        .case("base", || waiting::<1>(&base))
        .case("copy", || waiting::<2>(&copy))
        .case("more", || waiting::<3>(&more))
        .case("double", || waiting::<4>(&double))
        .case("overlapping", || overlapping::<1>(&base))
        .case("overlapping copy", || overlapping::<2>(&copy))
        .run();
    (report, start.elapsed().as_secs_f64())
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn child(tool: &str) -> Result<String> {
    output_of(Command::new(std::env::current_exe()?).args(["--child", tool]))
}

fn fresh_trials(count: usize) -> Result<Vec<(Report, f64)>> {
    (0..count)
        .map(|_| Ok(serde_json::from_str(&child("bench")?)?))
        .collect()
}

fn beside_a_spinner<T>(work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut numbers = vec![1u64; 1 << 20];
            while !is_done.load(Ordering::Relaxed) {
                black_box(&mut numbers).rotate_left(1);
            }
        });
        let result = work();
        is_done.store(true, Ordering::Relaxed);
        result
    })
}

fn file_trials(count: usize) -> Result<Vec<(Report, f64)>> {
    let sizes = SIZES.map(|(_, count)| count);
    let block = format!(
        r#"dispatch_lab::cases!(|bench| {{
            let [base, copy, more, double] = {sizes:?}.map(|count| objects(Order::RoundRobin, count));
            bench.case("base", || waiting::<1>(&base)).case("copy", || waiting::<2>(&copy))
                .case("more", || waiting::<3>(&more)).case("double", || waiting::<4>(&double))
                .case("overlapping", || overlapping::<1>(&base))
                .case("overlapping copy", || overlapping::<2>(&copy)).run()
        }});"#
    );
    let mut workspace = Workspace::new()?;
    let trial = |workspace: &Workspace| {
        let start = Instant::now();
        let report = Suite::new(["cases.rs"]).run(workspace, &mut drop)?;
        Ok((report, start.elapsed().as_secs_f64()))
    };
    // The first run may build what every file shares. The second has a file that is new to the cache.
    let mut first_seconds = 0.0;
    for stamp in [0, std::process::id()] {
        workspace.add(Source::new(
            "cases.rs",
            format!("{CASES}{block} pub static STAMP: u32 = {stamp};"),
        )?)?;
        first_seconds = trial(&workspace)?.1;
    }
    let trials = (0..count)
        .map(|_| trial(&workspace))
        .collect::<Result<Vec<_>>>()?;
    let linking = first_seconds - middle(trials.iter().map(|(_, seconds)| *seconds));
    println!("\nLinking a new file for every placement: {linking:.2} s");
    Ok(trials)
}

fn summarise(title: &str, trials: &[(Report, f64)]) {
    let ratios =
        |name, base| Vec::from_iter(trials.iter().map(|(report, _)| report.ratio(name, base)));
    let tally = |what: &str, count: usize| println!("  {what}: {count} of {}", trials.len());
    let count =
        |ratios: Vec<Ratio>, test: &dyn Fn(&Ratio) -> bool| ratios.into_iter().filter(test).count();
    println!("\n{title}");
    tally(
        "a copy is called different",
        count(ratios("copy", "base"), &|ratio| !ratio.is_tie()),
    );
    let overlapping_copy = ratios("overlapping copy", "overlapping");
    tally(
        "a copy of the overlapping calls is called different",
        count(overlapping_copy, &|ratio| !ratio.is_tie()),
    );
    tally(
        "5% more work is found",
        count(ratios("more", "base"), &Ratio::is_slower),
    );
    let is_double = |ratio: &Ratio| (ratio.estimate / 2.0 - 1.0).abs() <= 0.03;
    tally(
        "double the work reads 2.00 within 3%",
        count(ratios("double", "base"), &is_double),
    );
    for (name, base) in [
        ("copy", "base"),
        ("more", "base"),
        ("double", "base"),
        ("overlapping", "base"),
    ] {
        let ratios = ratios(name, base);
        let pooled = middle(ratios.iter().map(|ratio| ratio.estimate));
        let covers = |ratio: &Ratio| (ratio.low..=ratio.high).contains(&pooled);
        tally(
            &format!("{name} / {base} covers the pooled {pooled:.3}"),
            count(ratios, &covers),
        );
    }
    let half_width = |it: Interval| (it.high - it.low) / 2.0 / it.estimate * 100.0;
    let of_ratio = middle(
        ratios("more", "base")
            .into_iter()
            .map(|it| half_width(it.into())),
    );
    let times = Vec::from_iter(trials.iter().map(|(report, _)| report.get("base").time()));
    let of_time = middle(times.iter().copied().map(half_width));
    let fastest = times
        .iter()
        .map(|time| time.estimate)
        .fold(f64::INFINITY, f64::min);
    let slow = Vec::from_iter(times.iter().filter(|time| time.estimate > fastest * 1.25));
    tally(
        "the base reads over 25% slower than in the fastest trial",
        slow.len(),
    );
    tally(
        "and its interval ends over 10% above that",
        slow.iter().filter(|time| time.low > fastest * 1.1).count(),
    );
    let seconds = middle(
        trials
            .iter()
            .map(|(report, seconds)| seconds / report.cases.len() as f64),
    );
    tally(
        "the machine is called busy",
        trials
            .iter()
            .filter(|(report, _)| report.get("base").noise.busy)
            .count(),
    );
    println!("  median interval of the base: ±{of_time:.2}%; of more / base: ±{of_ratio:.2}%");
    println!("  {seconds:.3} s a case");
}

fn criterion_row() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut criterion = criterion::Criterion::default().output_directory(folder.path());
    let [base, copy, more, double] = workloads();
    let start = Instant::now();
    criterion
        .bench_function("base", |bencher| {
            bencher.iter(|| waiting::<1>(black_box(&base)))
        })
        .bench_function("copy", |bencher| {
            bencher.iter(|| waiting::<2>(black_box(&copy)))
        })
        .bench_function("more", |bencher| {
            bencher.iter(|| waiting::<3>(black_box(&more)))
        })
        .bench_function("double", |bencher| {
            bencher.iter(|| waiting::<4>(black_box(&double)))
        });
    println!(
        "criterion, in {:.1} s a case",
        start.elapsed().as_secs_f64() / SIZES.len() as f64
    );
    let slope = |name: &str| -> Result<[f64; 3]> {
        let text = std::fs::read(folder.path().join(name).join("new/estimates.json"))?;
        let slope = &serde_json::from_slice::<Value>(&text)?["slope"];
        let bounds = &slope["confidence_interval"];
        let parts = json!([
            slope["point_estimate"],
            bounds["lower_bound"],
            bounds["upper_bound"]
        ]);
        Ok(serde_json::from_value(parts)?)
    };
    let [base, base_low, base_high] = slope("base")?;
    for (name, _) in &SIZES[1..] {
        let [estimate, low, high] = slope(name)?;
        let verdict = if low > base_high || high < base_low {
            "are apart"
        } else {
            "overlap"
        };
        println!(
            "  {name} / base: {:.3}; the intervals {verdict}",
            estimate / base
        );
    }
    Ok(())
}

#[divan::bench(consts = [0, 1, 2, 3])]
fn under_divan<const CASE: u64>(bencher: divan::Bencher) {
    let objects = objects(Order::RoundRobin, SIZES[CASE as usize].1);
    bencher.bench_local(|| waiting::<CASE>(black_box(&objects)));
}

/// divan gives medians but no verdict, so this asks how often they are within 3% of the truth.
fn divan_row(trials: usize) -> Result<()> {
    let median_ns = |line: &str| {
        let (number, unit) = line.rsplit('│').nth(3)?.trim().split_once(' ')?;
        let power = ["ns", "µs", "ms"].iter().position(|known| *known == unit)?;
        Some(number.parse::<f64>().ok()? * 1000f64.powi(power as i32))
    };
    let start = Instant::now();
    let mut runs: Vec<[f64; 4]> = Vec::new();
    for _ in 0..trials {
        let medians: Vec<f64> = child("divan")?.lines().filter_map(median_ns).collect();
        runs.push(
            medians
                .try_into()
                .ok()
                .context("divan's table has changed")?,
        );
    }
    println!(
        "\ndivan, in {:.4} s a case",
        start.elapsed().as_secs_f64() / (trials * SIZES.len()) as f64
    );
    for (index, (name, size)) in SIZES.into_iter().enumerate().skip(1) {
        let ratios = || runs.iter().map(|medians| medians[index] / medians[0]);
        let near =
            ratios().filter(|ratio| (ratio * OBJECTS as f64 / size as f64 - 1.0).abs() <= 0.03);
        println!(
            "  {name} / base: {:.3}; within 3% of the truth: {} of {trials}",
            middle(ratios()),
            near.count()
        );
    }
    Ok(())
}

/// Prints a line of nanoseconds from `Bench`, and then one from a plain loop, which shares no code with it.
const COMPARISON: &str = r#"
    let (turns, shuffled) = (objects(Order::RoundRobin, OBJECTS), objects(Order::Shuffled, OBJECTS));
    let long = objects(Order::Shuffled, LONG_SHUFFLE);
    let report = Bench::new()
        .case("waiting", || waiting::<0>(&turns))
        .case("overlapping", || overlapping::<0>(&turns))
        .case("short shuffle", || overlapping::<0>(&shuffled))
        .case("long shuffle", || overlapping::<0>(&long))
        .run();
    println!("{:?}", Vec::from_iter(report.cases.iter().map(|case| case.median_ns())));
    let plain = |objects: &[Box<dyn Step>], work: fn(&[Box<dyn Step>]) -> u64| {
        let (calls, start) = (20_000_000 / objects.len(), std::time::Instant::now());
        (0..calls).for_each(|_| { black_box(work(black_box(objects))); });
        start.elapsed().as_nanos() as f64 / calls as f64
    };
    let (wait, overlap) = (waiting::<0>, overlapping::<0>);
    println!("{:?}", [plain(&turns, wait), plain(&turns, overlap), plain(&shuffled, overlap), plain(&long, overlap)]);
"#;

fn cell_row(trials: usize) -> Result<()> {
    let program = Workspace::new()?.build(&Source::new(
        "release.rs",
        format!("{CASES}fn main() {{{COMPARISON}}}"),
    )?)?;
    let folder = tempfile::tempdir()?;
    let cell = |source| json!({"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": null, "source": source});
    let cells = [cell(CASES.to_owned()), cell(format!("{{{COMPARISON}}}"))];
    let notebook = json!({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells});
    std::fs::write(folder.path().join("cell.ipynb"), notebook.to_string())?;
    let lines = |text: &str| {
        text.lines()
            .map(serde_json::from_str)
            .collect::<Result<Vec<[f64; 4]>, _>>()
    };
    let mut runs = Vec::new();
    for _ in 0..trials {
        let mut run = Command::new(env!("CARGO_BIN_EXE_dispatch-lab"));
        output_of(
            run.args(["run", "cell.ipynb", "--out", "out"])
                .current_dir(&folder),
        )?;
        let executed: Value =
            serde_json::from_slice(&std::fs::read(folder.path().join("out/cell.ipynb"))?)?;
        let outputs = executed["cells"][1]["outputs"]
            .as_array()
            .into_iter()
            .flatten();
        let printed = outputs
            .filter(|output| output["name"] == "stdout")
            .map(|output| &output["text"]);
        let pieces = printed.flat_map(|text| {
            text.as_array()
                .map_or(std::slice::from_ref(text), Vec::as_slice)
        });
        let in_cell = lines(&pieces.filter_map(Value::as_str).collect::<String>())?;
        runs.push((
            in_cell,
            lines(&output_of(&mut Command::new(&program.path))?)?,
        ));
    }
    println!(
        "\nBench in a cell, over Bench in a release program, and over a plain loop in that program"
    );
    for (index, name) in ["waiting", "overlapping", "short shuffle", "long shuffle"]
        .iter()
        .enumerate()
    {
        let over = |line: usize| {
            middle(
                runs.iter()
                    .map(|(cell, program)| cell[0][index] / program[line][index]),
            )
        };
        println!("  {name}: {:.3}, {:.3}", over(0), over(1));
    }
    Ok(())
}

fn middle(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

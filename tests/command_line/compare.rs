use crate::*;

const SHAPES: &str = "%%cpp shapes.cpp
struct Shape { EXTRA virtual void draw() {} };
void paint(Shape& shape) { shape.draw(); }";

const TIMED: &str = r#"let total = |count: usize| (0..count).map(black_box).sum::<usize>();
let report = Bench::new().case("short", || total(20)).case("long", || total(steps)).run();
show(report.plot());
show(report.table());
Claim::abi("A1.slot", "draw comes first").equals(0, table[0].offset_of("draw"))"#;

fn experiment(extra_member: &str) -> Value {
    notebook([
        tagged("parameters", code("let steps: usize = 40;")),
        code(&SHAPES.replace("EXTRA", extra_member)),
        code("%asm shapes.cpp paint\n%vtable shapes.cpp Shape --as table"),
        code(TIMED),
    ])
}

/// Gives every sample of each case one value, so that no assertion rests on the clock.
fn fix_samples(desk: &Desk, run: &str, nanoseconds: [f64; 2]) {
    let file = format!("{run}/results.json");
    let mut results = desk.json(&file);
    let timings = results["notebooks"][0]["timings"].as_array_mut().unwrap();
    assert_eq!(
        timings.len(),
        1,
        "a report is recorded once, however often it is shown"
    );
    let cases = timings[0]["report"]["cases"].as_array_mut().unwrap();
    for (case, time) in cases.iter_mut().zip(nanoseconds) {
        case["noise"] = serde_json::json!({"busy": false, "lost": 0});
        for placement in case["samples"].as_array_mut().unwrap() {
            placement.as_array_mut().unwrap().fill(time.into());
        }
    }
    desk.write(&file, results.to_string());
}

#[test]
fn like_runs_match_and_each_kind_of_change_is_listed() {
    let desk = Desk::new();
    desk.write("a.ipynb", experiment("").to_string());
    desk.write("b.ipynb", experiment("virtual void hide() {}").to_string());
    desk.succeed("run a.ipynb --quick --out first");
    desk.succeed("run a.ipynb --quick --out again");
    desk.succeed("run b.ipynb --quick --out changed --seed 2 -p steps=80");
    fix_samples(&desk, "first", [10.0, 20.0]);
    fix_samples(&desk, "again", [11.0, 23.0]);
    fix_samples(&desk, "changed", [10.0, 40.0]);

    let same = desk.succeed("compare first again --check").stdout;
    assert_has(
        &same,
        &[
            "The results match",
            "tables: no difference in 1",
            "cases: no difference in 2",
        ],
    );
    assert_lacks(&same, &["changed"]);
    let strict = desk
        .fail("compare first again --check --effect 1", &[])
        .stdout;
    assert_has(&strict, &["Timings: 2 of 2 changed"]);

    let different = desk.succeed("compare first changed").stdout;
    assert_has(
        &different,
        &[
            "Seed: 1 -> 2",
            "Parameter steps: 40 -> 80",
            "A1.slot: holds (observed: 0) -> does not hold here (observed: 8)",
            "paint(Shape&) in shapes.cpp:",
            "the table of Shape:",
            "long: instructions",
            "Timings: 1 of 2 changed",
            "long / short: 2.00×",
            "(+100%)",
        ],
    );
}

#[test]
fn a_notebook_that_only_one_run_has_is_listed_once() {
    let desk = Desk::with([markdown("a")]);
    desk.write("b.ipynb", notebook([markdown("b")]).to_string());
    desk.succeed("run a.ipynb --out one");
    desk.succeed("run a.ipynb b.ipynb --out two");
    let report = desk.fail("compare one two --check", &[]).stdout;
    assert_eq!(report.matches("only in").count(), 1);
    assert_has(&report, &["b: only in the second run"]);
}

#[test]
fn a_run_that_the_first_release_stored_opens_and_compares() {
    let desk = Desk::with([markdown("a")]);
    let stored = include_str!("fixtures/timings-format-1.json");
    desk.write("old/results.json", stored);
    desk.write("slower/results.json", stored);
    let same = desk.succeed("compare old slower --check").stdout;
    assert_has(
        &same,
        &["Timings: no difference in 2", "cases: no difference in 2"],
    );
    fix_samples(&desk, "old", [10.0, 20.0]);
    fix_samples(&desk, "slower", [10.0, 40.0]);
    assert_has(
        &desk.succeed("compare old slower").stdout,
        &["long / short: 2.00×", "(+100%)"],
    );

    desk.succeed("run a.ipynb --out new");
    let model = &desk.json("new/results.json")["environment"]["processor_model"];
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    let family = cpuinfo
        .lines()
        .find_map(|line| line.strip_prefix("cpu family\t: "));
    assert_has(
        &model.to_string(),
        &[&format!("family {},", family.unwrap())],
    );
    assert_has(
        &desk.succeed("compare old new").stdout,
        &["Processor model"],
    );
}

#[test]
fn what_is_not_a_run_is_refused() {
    let desk = Desk::new();
    desk.write("later/results.json", r#"{"format_version": 99}"#);
    desk.fail("compare later later", &["format version 99"]);
    let stored = include_str!("fixtures/timings-format-1.json");
    desk.write(
        "empty/results.json",
        stored.replace(r#""samples":["#, r#""samples":[[],"#),
    );
    desk.fail("compare empty empty", &["lacks samples"]);
    desk.fail("compare . .", &["results.json", "`dispatch-lab run`"]);
}

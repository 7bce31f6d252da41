//! Claims, exercises and tables, as a reader sees them.

use dispatch_lab::display::{Artifact, Outcome, Show};
use dispatch_lab::lesson::{Claim, Scoreboard, Table, Verdict, predict, scoreboard};
use dispatch_lab::measure::Ratio;
use dispatch_lab::render::{Rendered, render};

/// Draws `value` after a trip through JSON, which is how it reaches a kernel.
fn shown(value: impl Show) -> Rendered {
    let json = serde_json::to_string(&value.artifact()).unwrap();
    let artifact: Artifact = serde_json::from_str(&json).unwrap();
    render(artifact).unwrap().remove(0)
}

#[test]
fn a_claim_shows_what_was_stated_beside_what_was_observed() {
    let claims = [
        Claim::abi("A.equal", "Sixteen bytes").equals(16, 16),
        Claim::abi("A.unequal", "Two names").equals(["a", "b"], vec![String::from("a")]),
        Claim::library("A.most", "No allocation").at_most(0, 1),
        Claim::library("A.least", "Some calls").at_least(1, 1),
        Claim::language("A.says", "It is refused").mentions("private", "error: write is private"),
        Claim::language("A.that", "It links").that(false, "an undefined symbol"),
        Claim::abi("A.unknown", "It is inlined").inconclusive("no such function"),
    ];
    insta::assert_snapshot!(shown(claims).text, @r#"
    ✓ holds: Sixteen bytes
        A.equal · ABI · stated: 16 · observed: 16
    ✗ does not hold here: Two names
        A.unequal · ABI · stated: ["a", "b"] · observed: ["a"]
    ✗ does not hold here: No allocation
        A.most · library detail · stated: at most 0 · observed: 1
    ✓ holds: Some calls
        A.least · library detail · stated: at least 1 · observed: 1
    ✓ holds: It is refused
        A.says · language rule · stated: says “private” · observed: found
    ✗ does not hold here: It links
        A.that · language rule · stated: yes · observed: an undefined symbol
    ? inconclusive: It is inlined
        A.unknown · ABI · stated: yes · observed: no such function
    "#);
}

fn between(low: f64, high: f64) -> Ratio {
    Ratio {
        estimate: low.midpoint(high),
        low,
        high,
    }
}

#[test]
fn a_measurement_is_judged_by_its_whole_interval() {
    use Verdict::{DoesNotHold as No, Holds as Yes, Inconclusive as Open};
    let verdicts = |low, high| {
        let (claim, ratio) = (|| Claim::measurement("M.time", ""), between(low, high));
        [
            claim().faster(ratio),
            claim().slower(ratio),
            claim().no_slower(ratio),
            claim().same(ratio),
        ]
        .map(|claim| claim.verdict)
    };
    assert_eq!(verdicts(0.5, 0.6), [Yes, No, Yes, No]);
    assert_eq!(verdicts(0.9, 1.0), [Open, No, Yes, Open]);
    assert_eq!(verdicts(0.99, 1.01), [No, No, Yes, Yes]);
    assert_eq!(verdicts(1.03, 1.2), [No, Yes, Open, Open]);
    assert_eq!(verdicts(2.0, 3.0), [No, Yes, No, No]);
    assert_eq!(verdicts(0.5, 2.0), [Open; 4]);
    assert_eq!(verdicts(f64::NAN, f64::NAN), [Open; 4]);
}

#[test]
fn a_measurement_shows_its_bounds_and_its_interval() {
    let claims = [
        Claim::measurement("M.range", "Tenfold").ratio_within(8.0..=12.0, between(150.0, 250.0)),
        Claim::measurement("M.tiny", "Faster").faster(between(0.002, 0.004)),
    ];
    insta::assert_snapshot!(shown(claims).text, @r"
    ✗ does not hold here: Tenfold
        M.range · measurement · stated: 8.00× to 12.0× · observed: 200× (150 to 250)
    ✓ holds: Faster
        M.tiny · measurement · stated: at most 0.980× · observed: 0.00300× (0.00200 to 0.00400)
    ");
}

#[test]
fn a_claim_checked_again_keeps_its_place_on_the_scoreboard() {
    Claim::abi("B.first", "One").equals(1, 2);
    Claim::abi("B.second", "Two").equals(2, 3);
    Claim::abi("B.first", "One, mended").equals(1, 1);
    let mut claims = scoreboard().claims;
    claims.retain(|claim| claim.section() == "B");
    insta::assert_snapshot!(shown(Scoreboard { claims }).text, @r"
    Scoreboard: holds 1 · does not hold here 1 · inconclusive 0
    claim     verdict               kind  statement
    B.first   ✓ holds               ABI   One, mended
    B.second  ✗ does not hold here  ABI   Two
    ");
}

#[test]
fn an_unsolved_exercise_does_not_carry_its_answer() {
    let unsolved = predict("How many?", None, 987_654);
    let Rendered { text, html, .. } = shown(&unsolved);
    assert!(text.starts_with("Unsolved: How many?"));
    for form in [text, html.unwrap(), format!("{unsolved:?}")] {
        assert!(!form.contains("987654"), "{form}");
    }
}

#[test]
fn an_attempt_is_compared_with_the_live_value() {
    insta::assert_snapshot!(shown([predict("A", Some(1), 1), predict("B", Some(1), 2)]).text, @r"
    Correct: A
        predicted and observed: 1
    Not quite: B
        predicted: 1
    ");
    assert!(!format!("{:?}", predict("B", Some(1), 987_654)).contains("987654"));
}

#[test]
fn markup_in_any_field_stays_text() {
    let markup = "Vec<script>";
    let pages = [
        shown(Claim::abi(markup, markup).equals(markup, markup)),
        shown(predict(markup, Some(markup), "<script>")),
        shown(Table::new(markup, [markup]).row([markup]).note(markup)),
    ];
    for html in pages.map(|page| page.html.unwrap()) {
        assert!(
            html.contains("Vec&lt;script&gt;") && !html.contains("<script"),
            "{html}"
        );
    }
}

#[test]
#[should_panic(expected = "needs one cell for each of the columns")]
fn a_row_of_the_wrong_width_is_refused() {
    let _ = Table::new("", ["type", "bytes"]).row(("u8", 1, "extra"));
}

fn printed(stdout: &str) -> Outcome {
    Outcome {
        stdout: stdout.into(),
        stderr: String::new(),
        diagnostics: String::new(),
        ending: "exited with status 0".into(),
    }
}

#[test]
fn a_label_matches_only_itself() {
    let outcome = printed("C::draw: no\nCircle: no\nC size: no\n  C = -16\nC: a: b \n");
    assert_eq!(outcome.values("C"), ["-16", "a: b"]);
    assert_eq!(outcome.number("C"), -16);
    assert_eq!(outcome.value("C::draw"), "no");
}

#[test]
#[should_panic(expected = "no line `size: ...`. It printed:\nbytes: 8")]
fn a_missing_label_shows_what_was_printed() {
    printed("bytes: 8").value("size");
}

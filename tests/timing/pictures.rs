//! Tables and plots of synthetic reports.

use dispatch_lab::measure::{Evidence, Measurement, Noise, Placement, Plot, Progress, View};
use dispatch_lab::plotters::prelude::{Color, IntoFont, RED, Text};
use dispatch_lab::prelude::*;
use dispatch_lab::render::render;
use dispatch_lab::render::style::text_width;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn case(name: &str, language: &str, parameters: &[(&str, String)], ns: f64) -> Measurement {
    let lane = |placement: u32| {
        (0..10)
            .map(|round| ns * 100.0 * (1.0 + f64::from(placement * 10 + round) / 1000.0))
            .collect()
    };
    Measurement {
        name: name.into(),
        language: language.into(),
        source: None,
        parameters: parameters
            .iter()
            .map(|(name, value)| (name.to_string(), value.clone()))
            .collect(),
        items: Some(100),
        samples: (0..4).map(lane).collect(),
        placements: 4,
        processes: 1,
        batch: 1,
        noise: Noise::default(),
        evidence: Some(Evidence {
            instructions: 650,
            indirect_calls: 100,
            ..Evidence::default()
        }),
        counters: None,
    }
}

fn report(cases: Vec<Measurement>) -> Report {
    Report {
        version: 1,
        title: String::new(),
        placement: Placement::Loop,
        baseline: None,
        cases,
    }
}

/// Each named case, with its cost, in both languages, over `sizes` and two orders.
fn swept(names: &[(String, f64)], sizes: &[u64]) -> Report {
    let mut cases = Vec::new();
    for order in [Order::Sorted, Order::Shuffled] {
        for size in sizes {
            for (index, (name, ns)) in names.iter().enumerate() {
                let parameters = [("order", order.to_string()), ("n", size.to_string())];
                let ns = ns * (1.0 + (*size as f64).sqrt() * order as u8 as f64 / 100.0);
                cases
                    .extend(["C++", "Rust"].map(|language| {
                        case(&format!("{name}{index}"), language, &parameters, ns)
                    }));
            }
        }
    }
    report(cases)
}

fn every_plot(report: &Report) -> Vec<Plot> {
    let one_point = report.at("n", &report.values("n")[0]).at("order", "sorted");
    vec![
        one_point.plot(),
        one_point.plot_ratios(),
        one_point.plot_distribution(),
        report.plot_sweep("n"),
        report
            .at("order", "shuffled")
            .language("Rust")
            .plot_sweep("n")
            .relative()
            .log_x(false)
            .log_y(true),
        report.at("n", &report.values("n")[0]).plot_sweep("order"),
        report.heat_map("n", "order"),
        report
            .at("order", "shuffled")
            .heat_map("n", "case")
            .relative(),
    ]
}

fn attribute(element: &str, name: &str) -> f64 {
    let rest = element.split_once(&format!(" {name}=\"")).unwrap().1;
    rest.split('"').next().unwrap().parse().unwrap()
}

/// The left, top, right and bottom of each label.
fn label_boxes(svg: &str) -> Vec<([f64; 4], String)> {
    let boxes = svg.split("<text").skip(1).map(|element| {
        let (tag, rest) = element.split_once('>').unwrap();
        let words = html_escape::decode_html_entities(rest.split_once('<').unwrap().0.trim());
        let (x, y, size) = (
            attribute(tag, "x"),
            attribute(tag, "y"),
            attribute(tag, "font-size"),
        );
        let (width, height) = match (text_width(&words, size), size) {
            (width, height) if tag.contains("rotate") => (height, width),
            upright => upright,
        };
        let anchors = ["\"start\"", "\"middle\"", "\"end\""];
        let left = x - width
            * anchors
                .iter()
                .position(|anchor| tag.contains(anchor))
                .unwrap() as f64
            / 2.0;
        (
            [left, y - height / 2.0, left + width, y + height / 2.0],
            words.into_owned(),
        )
    });
    boxes.filter(|(_, words)| !words.is_empty()).collect()
}

fn check_labels(svg: &str) {
    let (boxes, width, height) = (
        label_boxes(svg),
        attribute(svg, "width"),
        attribute(svg, "height"),
    );
    for (index, ([left, top, right, bottom], words)) in boxes.iter().enumerate() {
        assert!(
            *left >= 0.0 && *top >= 0.0 && *right <= width && *bottom <= height,
            "`{words}` is clipped"
        );
        for (other, other_words) in &boxes[..index] {
            let is_apart =
                *right <= other[0] || other[2] <= *left || *bottom <= other[1] || other[3] <= *top;
            assert!(is_apart, "`{words}` touches `{other_words}`");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn labels_never_collide_or_leave_the_figure(
        names in prop::collection::vec(("[a-z<>& é]{0,12}|[a-z:]{40,70}", -1.0..1.0), 1..12),
        spread in prop_oneof![Just(0.0), 0.0..9.0],
        sizes in prop::collection::btree_set(prop_oneof![0..20u64, 0..10_000_000_000u64], 1..8),
    ) {
        let names: Vec<(String, f64)> = (names.into_iter())
            .map(|(name, share): (String, f64)| (name, 10f64.powf(spread * share.abs() - 1.0)))
            .collect();
        for plot in every_plot(&swept(&names, &Vec::from_iter(sizes))) {
            check_labels(render(plot).unwrap()[0].svg.as_ref().unwrap());
        }
    }
}

#[test]
fn the_table_shows_ties_and_evidence() {
    let mut cases = [
        ("direct", 1.0),
        ("twin", 1.001),
        ("long", 2500.0),
        ("gone", 0.01),
    ]
    .map(|(name, ns)| case(name, "Rust", &[], ns));
    cases[2].evidence = Some(Evidence {
        instructions: 2000,
        indirect_calls: 280,
        partial: true,
        ..Evidence::default()
    });
    cases[3].evidence = Some(Evidence {
        optimised_away: true,
        ..Evidence::default()
    });
    let outputs = render(report(cases.to_vec())).unwrap();
    insta::assert_snapshot!(format!("{}\n\n{}", outputs[0].text, outputs[1].text));
}

#[test]
fn names_stay_text() {
    let name = "<script>\u{1}&";
    let outputs = render(report(vec![case(name, "Rust", &[], 1.0)]).titled(name)).unwrap();
    let bar = render(Progress {
        done: 0.5,
        doing: name.into(),
    })
    .unwrap();
    for markup in [&outputs[0].html, &outputs[1].svg, &bar[0].html] {
        let markup = markup.as_ref().unwrap();
        assert!(markup.contains("&lt;script&gt;") && !markup.contains("<script"));
    }
    assert!(!outputs[1].svg.as_ref().unwrap().contains('\u{1}'));
}

#[test]
fn a_plot_that_would_mislead_or_be_unreadable_is_refused() {
    let small = swept(&[("a".into(), 1.0)], &[1, 2]);
    let refusal = |plot: Plot| render(plot).unwrap_err().to_string();
    assert!(refusal(small.merge(&small).plot_sweep("n")).contains("hide each other"));
    let large = swept(&[("a".into(), 1.0)], &Vec::from_iter(1..100));
    assert!(refusal(large.plot()).contains("396 rows"));
    assert!(render(&large).unwrap()[1].svg.is_some());
    assert_eq!(
        render(large.filter(|_| false)).unwrap()[0].text,
        "This report has no cases."
    );
    assert_eq!(render(View::Record(small)).unwrap(), []);
}

#[test]
fn an_own_figure_has_its_words_as_text() {
    let own = figure((200, 100), |root| {
        Ok(root.draw(&Text::new(
            "a < b",
            (10, 10),
            ("sans-serif", 12).into_font().color(&RED.to_rgba()),
        ))?)
    });
    assert_eq!(
        render(own).unwrap()[0].text,
        "A figure of 200 by 100 pixels.\na < b"
    );
}

#[test]
fn the_notes_give_the_number_of_placements_that_differed() {
    let mut report = report(["a", "b"].map(|name| case(name, "Rust", &[], 1.0)).to_vec());
    report.cases[1].placements = 2;
    let notes = report.notes();
    assert!(notes[0].starts_with("The times of `a` average 4 placements"));
    assert!(notes[1].starts_with("The times of `b` are for only 2 distinct placements"));
    report.placement = Placement::Fixed;
    assert_eq!(
        report.notes(),
        ["Times are for 1 placement: loops have no padding on this processor."]
    );
}

#[test]
fn a_slow_core_is_explained_wherever_it_widens_an_interval() {
    let mut report = report(["a", "b"].map(|name| case(name, "Rust", &[], 1.0)).to_vec());
    report.cases[0].noise.slowed = 0.55;
    assert!(report.notes()[0].contains("55% longer"));
    let is_explained = |plot: Plot| render(plot).unwrap()[0].text.contains("core ran slower");
    assert!(is_explained(report.plot()) && !is_explained(report.plot_ratios()));
}

#[test]
fn many_rows_stand_in_bands_that_each_have_the_axis() {
    for (rows, axes) in [(14, 1), (15, 2), (29, 3)] {
        let cases = (0..rows).map(|row| case(&format!("case{row}"), "Rust", &[], 1.0));
        let plot = render(report(cases.collect()).plot()).unwrap().remove(0);
        assert_eq!(plot.svg.unwrap().matches("ns per item").count(), axes);
    }
}

use crate::*;

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const SVG: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">INSIDE</svg>"#;

fn body(page: &str) -> String {
    page.split_once("<body>").unwrap().1.to_owned()
}

/// The body of the student's HTML handout.
fn page(cells: impl Into<Value>) -> String {
    let desk = Desk::with(cells);
    desk.succeed("handout a.ipynb");
    body(&desk.read("handouts/a.html"))
}

fn displayed(data: Value) -> Value {
    let mut cell = code("");
    cell["outputs"] = json!([{"output_type": "display_data", "metadata": {}, "data": data}]);
    cell
}

#[test]
fn the_student_edition_has_no_trace_of_a_solution_in_any_format() {
    let desk = Desk::with([
        markdown("# Title"),
        tagged("exercise", printed("question", "unsolved")),
        tagged("solution", printed("secret_code", "secret_output")),
        tagged("Solution", markdown("## secret_heading")),
    ]);
    for (format, ending) in [("html", "html"), ("slides", "slides.html")] {
        desk.succeed(&format!("handout a.ipynb --format {format}"));
        desk.succeed(&format!(
            "handout a.ipynb --format {format} --edition solution"
        ));
        let student = desk.read(&format!("handouts/a.{ending}"));
        assert_has(&student, &["question", "unsolved"]);
        assert_lacks(&student, &["secret"]);
        let solution = desk.read(&format!("handouts/a.solution.{ending}"));
        assert_has(
            &solution,
            &["secret_code", "secret_output", "secret_heading"],
        );
    }
}

#[test]
fn tags_remove_or_fold_in_either_spelling() {
    for joint in ["-", "_"] {
        let with = |verb: &str, part: &str| {
            page([tagged(
                &[verb, part].join(joint),
                printed("the_code", "the_text"),
            )])
        };
        for (part, inside) in [
            ("cell", [true, true]),
            ("input", [true, false]),
            ("output", [false, true]),
        ] {
            let (removed, hidden) = (with("remove", part), with("hide", part));
            let folded = hidden.split("details").nth(1).unwrap();
            for (word, is_inside) in ["the_code", "the_text"].into_iter().zip(inside) {
                assert_eq!(removed.contains(word), !is_inside, "remove {part}");
                assert_eq!(folded.contains(word), is_inside, "hide {part}");
                assert!(hidden.contains(word));
            }
        }
    }
}

#[test]
fn each_cell_is_highlighted_in_its_own_language() {
    let html = page([
        code("\r\n%%cpp a.cpp\r\nvirtual void fn();"),
        code("fn virtual_call(shape: &dyn Shape) {}"),
    ]);
    let (cpp, rust) = html.split_once("data-language=\"Rust\"").unwrap();
    assert_has(
        cpp,
        &[
            "data-language=\"C++\"",
            "\"magic\">%%cpp a.cpp",
            "\"keyword\">virtual",
        ],
    );
    assert_has(rust, &["\"keyword\">fn", "\"keyword\">dyn"]);
    assert_lacks(cpp, &["\"keyword\">fn"]);
}

#[test]
fn headings_and_cells_have_stable_anchors() {
    let mut cell = code("1");
    cell["id"] = "abc".into();
    let html = page([
        markdown("# Title"),
        markdown("## T1. `dyn` calls"),
        markdown("## Same\n## Same"),
        cell,
    ]);
    assert_has(
        &html,
        &[
            "href=\"#T1.-dyn-calls\"",
            "id=\"T1.-dyn-calls\"",
            "id=\"Same\"",
            "id=\"Same-2\"",
            "id=\"cell-abc\"",
        ],
    );
}

#[test]
fn angle_brackets_stay_text() {
    let text = "Vec<Box<dyn T>> and Box<B>";
    let mut error = code("");
    error["outputs"] =
        json!([{"output_type": "error", "ename": "E", "evalue": "", "traceback": [text]}]);
    for cell in [
        printed("", text),
        displayed(json!({"text/plain": text})),
        markdown(text),
        error,
    ] {
        assert_has(
            &page([cell]),
            &["Vec&lt;Box&lt;dyn T&gt;&gt; and Box&lt;B&gt;"],
        );
    }
}

#[test]
fn markup_can_neither_run_nor_load() {
    let fragments = [
        "<script>forbidden()</script>",
        "<img src=x onerror=forbidden()>",
        "<img src='http://127.0.0.1/forbidden.png' srcset='http://127.0.0.1/forbidden.png 2x'>",
        "<img src='//127.0.0.1/forbidden.png'>",
        "<iframe src='http://127.0.0.1/forbidden'></iframe>",
        "<link rel=stylesheet href='http://127.0.0.1/forbidden.css'>",
        "<style>@import 'http://127.0.0.1/forbidden.css';</style>",
        "<meta http-equiv=refresh content='0;url=http://127.0.0.1/forbidden'>",
        "<div style='background:url(http://127.0.0.1/forbidden)'>x</div>",
        "<div style='background:u\\72l(http://127.0.0.1/forbidden)'>x</div>",
        "<div style='background:image-set(\"http://127.0.0.1/forbidden\" 1x)'>x</div>",
        "<div><a href='javascript:forbidden()'>x</a><a href=' DATA:text/html,forbidden'>x</a></div>",
        "<div><svg onload='forbidden()'></svg></div>",
    ];
    let cells = fragments.iter().flat_map(|html| {
        [
            markdown(html),
            displayed(json!({"text/html": html})),
            displayed(json!({"text/markdown": html})),
        ]
    });
    let mut cells: Vec<Value> = cells.collect();
    cells.push(markdown("[x](javascript:forbidden())"));
    cells.push(displayed(json!({"application/javascript": "forbidden()"})));
    cells.push(displayed(json!({"image/png": "\" onerror=\"forbidden()"})));
    assert_lacks(&page(cells), &["forbidden", "<script", "src=\"data:"]);
}

#[test]
fn a_figure_that_could_act_gives_way_to_its_png() {
    let shown = |inside: &str| {
        page([displayed(
            json!({"image/svg+xml": SVG.replace("INSIDE", inside), "image/png": PNG}),
        )])
    };
    assert_has(
        &shown("<path marker-end='url(#arrow)'/>"),
        &["data:image/svg+xml;base64,"],
    );
    for inside in [
        "<script>x()</script>",
        "<g onclick='x()'/>",
        "<image href='http://127.0.0.1/x.png'/>",
        "<style>g { fill: url(http://127.0.0.1/x) }</style>",
        "<unclosed>",
    ] {
        assert_has(&shown(inside), &[PNG]);
    }
}

#[test]
fn absurdly_deep_html_is_shown_as_its_source() {
    let shown = |html: String| page([displayed(json!({"text/html": html}))]);
    assert_has(&shown("<div>".repeat(2000)), &["&lt;div&gt;"]);
    assert_lacks(&shown("<div>a<br></div>".repeat(2000)), &["&lt;"]);
}

#[test]
fn honest_markup_survives() {
    let table = "<table><tr><td style='white-space:pre;color:rgba(1,2,3,0.5);text-align:right'>7</td></tr></table>";
    let html = page([
        displayed(json!({"text/html": table})),
        displayed(json!({"text/html": format!("<div>{}</div>", SVG.replace("INSIDE", ""))})),
        markdown("[Rust](https://www.rust-lang.org/) takes $\\frac{1}{n}$, not $5 or $6."),
        printed("", "0%\r\u{1b}[1mdone\u{1b}[0m\r\n"),
    ]);
    assert_has(
        &html,
        &[
            "white-space:pre",
            "color:rgba(1,2,3,0.5)",
            "text-align:right",
            "data:image/svg+xml",
        ],
    );
    assert_has(
        &html,
        &[
            "href=\"https://www.rust-lang.org/\"",
            "<mfrac>",
            "$5 or $6",
            "\n<span style=\"font-weight:bold\">done</span></pre>",
        ],
    );
}

#[test]
fn pictures_come_from_attachments_and_from_below_the_notebook_only() {
    let desk = Desk::new();
    let mut attached =
        markdown("![a](attachment:my%20plot.png) <img src='attachment:my plot.png'>");
    attached["attachments"] = json!({"my plot.png": {"image/png": PNG}});
    let files = markdown("![in](in.png) ![up](../outside.png) ![far](http://127.0.0.1/far.png)");
    desk.write("class/a.ipynb", notebook([attached, files]).to_string());
    desk.write("class/in.png", "inside");
    desk.write("outside.png", "outside");
    desk.succeed("handout class");
    let html = desk.read("handouts/a.html");
    assert_eq!(
        (html.matches(PNG).count(), html.matches("<img").count()),
        (2, 3)
    );
    assert_has(
        &html,
        &["base64,aW5zaWRl", "not included: up", "not included: far"],
    );
}

#[test]
fn a_link_to_another_notebook_leads_to_its_page() {
    let desk = Desk::with([markdown("[next](b%20c.ipynb#Part) [other](z.ipynb)")]);
    desk.write("b c.ipynb", notebook([markdown("## Part")]).to_string());
    desk.succeed("handout .");
    assert_has(
        &desk.read("handouts/a.html"),
        &["href=\"b%20c.html#Part\"", ">other</a>"],
    );
    assert_lacks(&desk.read("handouts/a.html"), &["z.ipynb"]);
}

#[test]
fn a_link_stays_only_if_its_file_is_there() {
    let desk = Desk::new();
    let links = "<a href='../two/a.ipynb'>a</a> [b](data.csv) [c](lost.csv) [d](/etc) [e](#e)";
    desk.write("one/a.ipynb", notebook([markdown(links)]).to_string());
    desk.write("two/a.ipynb", notebook([markdown("# Two")]).to_string());
    desk.write("handouts/data.csv", "");
    assert_has(&desk.succeed("handout one two").stderr, &["lost.csv"]);
    let html = body(&desk.read("handouts/a.html"));
    let hrefs = html.split("href=\"").skip(1);
    let addresses = Vec::from_iter(hrefs.filter_map(|rest| rest.split('"').next()));
    let index = "index.html";
    assert_eq!(
        addresses,
        [index, "a-2.html", "data.csv", "#e", index, "a-2.html"]
    );
}

#[test]
fn no_page_links_to_a_notebook_that_was_refused() {
    let desk = Desk::with([markdown("[on](b.ipynb)")]);
    desk.write(
        "b.ipynb",
        notebook([tagged("soluton", code(""))]).to_string(),
    );
    desk.write("c.ipynb", notebook([markdown("")]).to_string());
    desk.fail("handout .", &["b.ipynb"]);
    for page in ["a", "c", "index"] {
        assert_lacks(&desk.read(&format!("handouts/{page}.html")), &["b.html"]);
    }
}

#[test]
fn the_index_replaces_only_an_index_of_handouts() {
    let desk = Desk::with([markdown("# First")]);
    for title in ["Second", "Renamed"] {
        desk.write(
            "b.ipynb",
            notebook([markdown(&format!("# {title}"))]).to_string(),
        );
        desk.succeed("handout .");
        assert_has(&desk.read("handouts/index.html"), &["First", title]);
    }
    desk.write("handouts/index.html", "mine");
    desk.succeed("handout .");
    assert_eq!(desk.read("handouts/index.html"), "mine");
}

#[test]
fn a_type_keeps_its_argument_and_a_tag_stays_a_tag() {
    let types = "Vec<Data>, Box<Table>, vector<time>, f::<Time>(), <S as Shape>::area, Rc<Hr>";
    let escaped = types.replace('<', "&lt;").replace('>', "&gt;");
    assert_has(&page([markdown(types)]), &[&escaped]);
    assert_has(
        &page([markdown(
            "<div>An Option<Time></div>\n\nx<sub>1</sub> <B>b</B> a<br>b",
        )]),
        &["Option&lt;Time&gt;", "x<sub>1</sub> <b>b</b> a<br>b"],
    );
}

#[test]
fn a_formula_that_cannot_be_typeset_shows_its_source() {
    let deep = format!("${}x{}$", "{".repeat(3000), "}".repeat(3000));
    for formula in [
        r"$\nonesuch$",
        r"$\def\a#1{\a{#1#1}}\a{x}$",
        r"$\def\a{\a}\a$",
        &deep,
    ] {
        let html = page([markdown(formula), markdown("$y$")]);
        assert_has(&html, &[&format!("<code>{formula}</code>"), "<mi>y</mi>"]);
    }
}

#[test]
fn dollars_that_are_no_formula_stay_and_latex_outputs_are_typeset() {
    let html = page([
        markdown("It costs \\$3 or \\$x, and $5 for $n$ calls.\n\n> $$\n> a\n> + b\n> $$"),
        displayed(json!({"text/latex": r"so \[c * d * e\]"})),
    ]);
    assert_has(
        &html,
        &[
            "$3 or $x, and $5 for <math",
            "<mi>a</mi><mo>+</mo><mi>b</mi>",
            "<mi>c</mi><mo>∗</mo><mi>d</mi>",
        ],
    );
}

#[test]
fn what_jupyterlab_collapsed_is_folded_and_a_raw_cell_keeps_to_its_format() {
    let mut collapsed = printed("the_code", "the_text");
    collapsed["metadata"]["jupyter"] = json!({"source_hidden": true});
    let raw = |format: &str, source: &str| json!({"cell_type": "raw", "metadata": {"raw_mimetype": format}, "source": source});
    let html = page([
        collapsed,
        raw("text/latex", "newpage"),
        raw("text/html", "<b>kept</b>"),
    ]);
    let (folded, rest) = html.split_once("</details>").unwrap();
    assert_has(folded, &["the_code"]);
    assert_has(rest, &["the_text", "<b>kept</b>"]);
    assert_lacks(&html, &["newpage"]);
}

#[test]
fn a_picture_that_is_named_again_and_again_meets_the_limit() {
    let desk = Desk::with([markdown(&"![p](p.png) ".repeat(100))]);
    desk.write("p.png", vec![0; 19_000_000]);
    assert_has(&desk.succeed("handout a.ipynb").stderr, &["limit of 50 MB"]);
    let html = desk.read("handouts/a.html");
    let count = |text| html.matches(text).count();
    assert_eq!((count("<img"), count("not included: p")), (2, 98));
}

#[test]
fn colour_codes_never_nest() {
    let codes = (0..20_000).map(|step| format!("\u{1b}[1;{}m\u{1b}[4mx", 31 + step % 6));
    let html = page([printed("", &String::from_iter(codes))]);
    assert_eq!(html.matches(">x</span>").count(), 20_000);
    assert_lacks(&html, &["</span></span>"]);
}

#[test]
fn slides_follow_their_metadata_or_else_the_headings() {
    let slides = |cells: Vec<Value>| -> Vec<String> {
        let desk = Desk::with(cells);
        desk.succeed("handout a.ipynb --format slides");
        let html = body(&desk.read("handouts/a.slides.html"));
        html.split("<section").skip(1).map(String::from).collect()
    };
    let roles = ["slide", "fragment", "-", "skip", "notes", "subslide"].map(|role| {
        let mut cell = markdown(&format!("# is_{role}"));
        cell["metadata"]["slideshow"] = json!({"slide_type": role});
        cell
    });
    let [first, second] = slides(roles.into()).try_into().unwrap();
    assert_has(
        &first,
        &["is_slide", "is_fragment", "is_-", "data-role=\"notes\""],
    );
    assert_lacks(&first, &["is_skip"]);
    assert_has(&second, &["is_subslide"]);
    assert_eq!(
        slides(vec![markdown("# A"), code("1"), markdown("## B")]).len(),
        2
    );
}

#[test]
fn html_needs_no_other_program_and_pdf_names_the_one_it_needs() {
    let desk = Desk::with([printed("1", "1")]);
    let bare = |line| finish(desk.command(line).env("PATH", ""));
    assert_eq!(bare("handout a.ipynb").code, Some(0));
    assert_has(
        &bare("handout a.ipynb --format pdf").stderr,
        &["apt install chromium"],
    );
}

#[test]
fn a_broken_file_is_refused_with_the_place_where_it_breaks() {
    let desk = Desk::new();
    let mut untagged = notebook([code(""), code("")]);
    untagged["cells"][1]["metadata"]["tags"] = "solution".into();
    for (contents, words) in [
        ("{\n \"cells\": [,]}".to_owned(), "line 2 column 12"),
        (String::new(), "empty"),
        ("[1]".to_owned(), "nbformat"),
        (r#"{"nbformat": 3}"#.to_owned(), "nbconvert"),
        (notebook([json!(7)]).to_string(), "cell 1"),
        (untagged.to_string(), "cell 2: its `tags`"),
    ] {
        desk.write("bad.ipynb", contents);
        desk.fail("handout bad.ipynb", &["bad.ipynb", words]);
    }
    desk.fail("handout missing.ipynb", &["missing.ipynb", "No such file"]);
    let huge = std::fs::File::create(desk.path("huge.ipynb")).unwrap();
    huge.set_len(10_000_000_000).unwrap();
    desk.fail("handout huge.ipynb", &["limit of 100 MB"]);
}

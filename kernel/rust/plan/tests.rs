//! Tables of sessions and cells, with rustc's answers supplied by hand.

use super::*;
use crate::rust::runtime::wire::Done;
use crate::rust::syntax::{Names, Origin};
use std::collections::BTreeMap;

fn parse(number: usize, code: &str, session: &Session) -> Arc<Cell> {
    let origin = Origin {
        number,
        id: Some("the same".into()),
        code: code.into(),
    };
    Arc::new(Cell::parse(
        &Arc::new(origin),
        &session.definitions,
        &Default::default(),
    ))
}

fn names(text: &str) -> Names {
    text.split_whitespace().map(String::from).collect()
}

/// The session after `code`, of whose variables rustc has said `contents`, and that `it` borrows.
fn after(code: &str, contents: &Contents) -> Session {
    let session = Session::default();
    let facts = Facts {
        unkept: [("it".into(), Unkept::Borrows)].into(),
        ..Facts::default()
    };
    let cell = parse(1, code, &session);
    let mut plan = plan(&session, &cell, &facts);
    let locals = &plan.frame.locals;
    let types: BTreeMap<_, _> = locals
        .iter()
        .map(|it| (it.name.clone(), "Kept".into()))
        .collect();
    let done = Done {
        completed: true,
        kept: locals.iter().map(|it| it.slot.clone()).collect(),
        ..Done::default()
    };
    let outcome = Outcome {
        types: &types,
        contents,
        done: &done,
    };
    plan.absorb(&cell, &facts, &outcome);
    plan.next
}

fn then(first: &str, second: &str, contents: &Contents, probe: &Contents) -> Plan {
    let session = after(first, contents);
    let facts = Facts {
        probe: Some(probe.clone()),
        ..Facts::default()
    };
    plan(&session, &parse(2, second, &session), &facts)
}

fn plan_of(first: &str, second: &str) -> Plan {
    then(first, second, &Contents::default(), &Contents::default())
}

fn labels(definitions: &[Arc<Definition>]) -> String {
    let mut labels: Vec<&str> = definitions.iter().map(|it| it.label.as_str()).collect();
    labels.sort_unstable();
    labels.join(", ")
}

#[test]
fn a_definition_replaces_only_itself() {
    for (first, second, left) in [
        ("fn f() {} struct S;", "fn f() { 1; }", "S, f"),
        ("mod m {} fn m() {}", "struct m {}", "m, m"),
        (
            "impl a::P { fn f() {} }",
            "impl b::P { fn f() {} }",
            "a::P::f, b::P::f",
        ),
        (
            "impl P { fn f() {} fn g() {} }",
            "impl P { fn f(_: u8) {} }",
            "P::f, P::g",
        ),
        (
            "impl T for a::P {}",
            "impl T for b::P {}",
            "impl T for a::P, impl T for b::P",
        ),
        ("use a::{b, c::{self, D as E}};", "use z::E;", "E, b, c"),
        (
            "thread_local!(static A: u8 = 0; static B: u8 = 0);",
            "static A: u8 = 1;",
            "A, B",
        ),
        (
            "macro_rules! m { ($($f:ident)*) => { $(fn $f() {})* } } m!(f g);",
            "fn f() { 1; }",
            "f, g, m",
        ),
        // The cell is the same one, and has lost these.
        (
            "struct S; impl T for S {} impl S { fn f() {} } impl T for U {}",
            "struct S;",
            "S, impl T for U",
        ),
    ] {
        assert_eq!(
            labels(&plan_of(first, second).next.definitions),
            left,
            "{second}"
        );
    }
}

#[test]
fn a_program_has_what_its_cell_can_reach() {
    let session = "struct A; struct B; trait T { fn t(&self) {} } impl T for A {} impl T for B {} \
        impl Drop for A { fn drop(&mut self) { f() } } impl B { fn b() {} fn unused() {} } \
        fn f() {} const N: u8 = 1; use std::fmt::Write;";
    for (cell, reached) in [
        ("1 + 1", "Write"),
        ("A;", "A, Write, f, impl Drop for A"),
        ("B.t()", "B, T, Write, impl T for B"),
        ("B::b()", "B, B::b, Write"),
        ("println!(\"{N}\")", "N, Write"),
    ] {
        let program = plan_of(session, cell).program.unwrap();
        assert_eq!(labels(&program.definitions), reached, "{cell}");
    }
    for everything in ["fn new() {}", "let _ = other::unknown!();"] {
        let plan = plan_of(session, everything);
        assert_eq!(
            labels(&plan.program.unwrap().definitions),
            labels(&plan.next.definitions)
        );
    }
}

#[test]
fn a_value_goes_by_what_its_type_can_hold() {
    let session = "trait T { fn t(&self) { default() } } struct A; struct K; impl T for A {} \
        impl Hash for K { fn hash(&self) { rank() } } fn default() {} fn rank() {} fn other() {} \
        fn unused() {} let (plain, object, pointer, set) = (A.clone(), A.t(), other, K.len());";
    let shape = |user_names| Shape {
        user_names: names(user_names),
        ..Shape::default()
    };
    let variables = [
        ("plain", shape("A")),
        (
            "object",
            Shape {
                traits: names("T"),
                ..shape("T")
            },
        ),
        (
            "pointer",
            Shape {
                hides_anything: true,
                ..shape("")
            },
        ),
        (
            "set",
            Shape {
                keys: names("K"),
                ..shape("K")
            },
        ),
    ];
    let contents = Contents {
        variables: variables
            .map(|(name, it)| (name.into(), Arc::new(it)))
            .into(),
        vtables: vec![Vtable {
            traits: names("T"),
            shape: shape("A"),
        }],
        ..Contents::default()
    };
    let lost = |plan: Plan| {
        plan.losses
            .into_iter()
            .map(|loss| loss.name)
            .collect::<Names>()
    };
    for (cell, dropped) in [
        ("fn unused() { 1; }", ""),
        ("fn   other() {} // as it was", ""),
        ("struct New; impl T for New {}", ""),
        ("impl std::fmt::Debug for A { fn fmt() {} }", ""),
        ("fn other() { 1; }", "pointer"),
        ("fn default() { 1; }", "object pointer"),
        ("fn rank() { 1; }", "pointer set"),
        (
            "impl Drop for A { fn drop(&mut self) {} }",
            "object pointer",
        ),
        ("impl A { fn t(&self) {} }", "pointer"),
        ("impl A { fn len(&self) {} }", ""),
        ("impl A { fn clone(&self) {} }", "pointer"),
        ("fn plain() {}", "plain"),
    ] {
        assert_eq!(
            lost(then(session, cell, &contents, &contents)),
            names(dropped),
            "{cell}"
        );
    }

    let mut probe = contents.clone();
    probe.variables.insert(
        "plain".into(),
        Arc::new(Shape {
            layout: 1,
            ..shape("A")
        }),
    );
    let plan = then(session, "mod A {}", &contents, &probe);
    assert_eq!(lost(plan), names("object plain pointer"));
}

#[test]
fn rustc_is_asked_about_types_only_if_a_change_could_matter() {
    let session = after("struct A; fn f() {} let a = A;", &Contents::default());
    for (cell, is_probe) in [
        ("struct A(u8);", true),
        ("fn f() { 1; }", false),
        ("struct B;", false),
    ] {
        let plan = plan(&session, &parse(2, cell, &session), &Facts::default());
        assert_eq!(plan.is_probe, is_probe, "{cell}");
    }
}

#[test]
fn only_a_binding_with_no_effect_is_made_again() {
    for (binding, is_borrower) in [
        ("let it = &v;", true),
        ("let it: Vec<&dyn T> = vec![&v.0, &v[..n]];", true),
        ("let mut it = |x| v.push(x);", true),
        ("let mut it: fn() = || n;", false),
        ("let it = (n, &mut n);", false),
        ("let it = Box::new(|| n);", true),
        ("let it = v;", false),
        ("let it = move || n;", false),
        ("let it = &v[next()];", false),
        ("let it = v.first();", false),
        ("let mut it = vec![&v];", false),
        ("let it = &mut (&v,);", false),
        ("let it = &v; let v = 0;", false),
    ] {
        let session = after(
            &format!("let (v, n) = f(); {binding}"),
            &Contents::default(),
        );
        let found = session.variables.get("it").and_then(|it| it.borrower());
        assert_eq!(found.is_some(), is_borrower, "{binding}");
    }
}

#[test]
fn the_users_text_is_copied_at_its_own_place() {
    let plan = plan_of(
        "",
        "let a = 1;\nfn f() {\n    /* é */ g( 1,2 )\n}\n\n  a +  1",
    );
    let files = plan.program.unwrap().files;
    let line = |file: &str, index| files[file].text.lines().nth(index).unwrap().to_owned();
    assert_eq!(line("cell-2.items.rs", 2), "    /* é */ g( 1,2 )");
    assert!(line("cell-2.rs", 5).contains("a +  1"));
}

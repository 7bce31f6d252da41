//! How the cells of a notebook bear on one another.

use super::{Name, Names, Outline, Part};
use std::collections::{HashMap, HashSet};

/// What each name leads to, over the cells that have been added.
#[derive(Default)]
struct Graph {
    leads_to: HashMap<Name, Names>,
    made: HashSet<Name>,
    mutable: HashSet<Name>,
}

impl Graph {
    fn of<'a>(cells: impl IntoIterator<Item = &'a Outline>) -> Self {
        let parts: Vec<&Part> = cells.into_iter().flat_map(|cell| &cell.parts).collect();
        let mut graph = Self::default();
        graph
            .made
            .extend(parts.iter().flat_map(|part| part.makes.clone()));
        parts.iter().for_each(|part| graph.add(part));
        graph
    }

    fn add(&mut self, part: &Part) {
        self.made.extend(part.makes.iter().cloned());
        self.mutable.extend(part.mutable.iter().cloned());
        if part.is_data {
            return;
        }
        let additions = self.additions(part);
        // A word leads to the definition that holds it, which spares an edge for each mention.
        let owners: Names = part.makes.union(&additions).cloned().collect();
        for name in &part.extends {
            self.leads_to
                .entry(name.clone())
                .or_default()
                .extend(owners.iter().cloned());
        }
        for name in owners.iter().chain(&part.imports) {
            let known = self.leads_to.entry(name.clone()).or_default();
            known.extend(part.mentions.iter().cloned());
        }
    }

    /// An `impl` adds to its type if that is the notebook's, and else to its trait and methods.
    fn additions(&self, part: &Part) -> Names {
        let Some((types, offered)) = &part.implements else {
            return Names::new();
        };
        let own: Names = (types
            .iter()
            .filter(|name| self.made.contains(name))
            .cloned())
        .collect();
        if own.is_empty() { offered.clone() } else { own }
    }

    fn reach<'a>(&'a self, from: impl IntoIterator<Item = &'a Name>) -> HashSet<&'a Name> {
        let mut unread: Vec<&Name> = from.into_iter().collect();
        let mut reached = HashSet::new();
        while let Some(name) = unread.pop() {
            if reached.insert(name) {
                unread.extend(self.leads_to.get(name).into_iter().flatten());
            }
        }
        reached
    }

    /// All that may be different once `part` has run.
    fn effects(&self, part: &Part) -> Names {
        let mut effects = self.additions(part);
        effects.extend(part.makes.iter().chain(&part.extends).cloned());
        if part.runs {
            let reached = self.reach(&part.mentions);
            let may_define = self.calls_own_macro(part);
            let may_change = |name: &&&Name| {
                self.mutable.contains(name) || (may_define && matches!(name, Name::Item(_)))
            };
            effects.extend(reached.iter().filter(may_change).map(|&name| name.clone()));
            if reached.contains(&Name::Item("Claim".into())) {
                effects.insert(Name::Item("scoreboard".into()));
            }
        }
        effects
    }

    fn calls_own_macro(&self, part: &Part) -> bool {
        (part.mentions.iter())
            .any(|name| matches!(name, Name::Macro(_)) && self.made.contains(name))
    }
}

/// For cells in the order in which they ran: whether each is a source, or may show what one made.
pub fn influenced<'a>(cells: impl IntoIterator<Item = (&'a Outline, bool)>) -> Vec<bool> {
    let mut graph = Graph::default();
    let mut marked = Names::new();
    let (mut any_is, mut all_are) = (false, false);
    let mut verdicts = Vec::new();
    for (cell, is_source) in cells {
        let is_reached = || {
            let needs = cell.needs();
            cell.is_opaque || graph.reach(&needs).iter().any(|name| marked.contains(name))
        };
        let is_influenced = is_source || all_are || (any_is && is_reached());
        for part in &cell.parts {
            for name in part.makes.difference(&part.mentions) {
                graph.leads_to.remove(name);
                graph.mutable.remove(name);
                marked.remove(name);
            }
            graph.add(part);
            if is_influenced {
                marked.extend(graph.effects(part));
            }
        }
        any_is |= is_influenced;
        all_are |= is_source && cell.is_opaque;
        verdicts.push(is_influenced);
    }
    verdicts
}

/// Whether each cell is wanted, or must run for a wanted one to do what it does after them all.
pub fn needed(cells: &[(&Outline, bool)]) -> Vec<bool> {
    let graph = Graph::of(cells.iter().map(|(cell, _)| *cell));
    let effects: Vec<Names> = (cells.iter())
        .map(|(cell, _)| {
            cell.parts
                .iter()
                .flat_map(|part| graph.effects(part))
                .collect()
        })
        .collect();
    let mut kept: Vec<bool> = (cells.iter())
        .map(|(cell, is_wanted)| *is_wanted || cell.is_opaque || cell.has_imports)
        .collect();
    loop {
        let kept_cells = cells.iter().zip(&kept).filter(|(_, kept)| **kept);
        let needs: Names = kept_cells.flat_map(|((cell, _), _)| cell.needs()).collect();
        let reached = graph.reach(&needs);
        let mut has_grown = false;
        for (kept, effects) in kept.iter_mut().zip(&effects) {
            if !*kept && effects.iter().any(|name| reached.contains(name)) {
                (*kept, has_grown) = (true, true);
            }
        }
        if !has_grown {
            return kept;
        }
    }
}

/// All that `names` lead to through the definitions of `cells`.
pub fn reach<'a>(names: &Names, cells: impl IntoIterator<Item = &'a Outline>) -> Names {
    Graph::of(cells).reach(names).into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A cell that starts with `*` is given as marked, and one with `+` must come out marked too.
    #[track_caller]
    fn check(function: fn(&[(&Outline, bool)]) -> Vec<bool>, cells: &[&str]) {
        let outlines: Vec<Outline> = (cells.iter())
            .map(|cell| Outline::of(cell.trim_start_matches(['*', '+'])))
            .collect();
        let given = cells.iter().map(|cell| cell.starts_with('*'));
        let marks = function(&outlines.iter().zip(given).collect::<Vec<_>>());
        for (cell, is_marked) in cells.iter().zip(marks) {
            assert_eq!(is_marked, cell.starts_with(['*', '+']), "{cell}");
        }
    }

    #[test]
    fn influence_follows_definitions_variables_files_and_claims() {
        let check = |cells| check(|cells| influenced(cells.iter().copied()), cells);
        check(&[
            "fn f() {} fn g() { f() }",
            "*fn f() { }",
            "+g()",
            "1 + 1",
            "fn f() {}",
            "g()",
        ]);
        check(&[
            "*let x = 1;",
            "+let y = x;",
            "+println!(\"{y:?}\");",
            "let x = 2; x",
            "a.x",
        ]);
        check(&[
            "let n = 4; let c = Cell::new(1); let d = &c;",
            "*d.set(n);",
            "+c",
            "n",
        ]);
        check(&["static N: u8 = 0; fn bump() { N; }", "*bump();", "+N"]);
        check(&[
            "struct A; struct B; let a = A;",
            "*impl T for A { fn f() {} }",
            "+a.f()",
            "B.f()",
            "+%vtable T",
        ]);
        check(&[
            "*fn f() {}",
            "+mod m { fn g() { super::f() } }",
            "+dbg!(self::f())",
            "a::f()",
        ]);
        check(&["*impl T for u8 { fn f() {} }", "+1u8.f()"]);
        check(&["mod m {} use m::f;", "*mod m { }", "+f()"]);
        check(&["macro_rules! m { () => { fn f() {} } }", "*m!();", "+f()"]);
        check(&[
            "*use std::fmt::Debug; assert!(true);",
            "fn f(_: &dyn Debug) { assert!(true) }",
        ]);
        check(&[
            "scoreboard()",
            "*Claim::abi(\"a\", \"b\")",
            "Claim::abi(\"c\", \"d\")",
            "+scoreboard()",
        ]);
        check(&[
            "*std::fs::write(\"a.txt\", \"1\");",
            "+%%cpp\nint main() { fopen(\"./a.txt\"); }",
        ]);
        check(&["*:opt 0", "+1"]);
        check(&[
            "%%cpp b.cpp\n#include \"a.hpp\"\nint g();",
            "%%cpp c.hpp\nint h();",
            "*%%cpp a.hpp\n#include \"c.hpp\"\nint f();",
            "+%asm b.cpp g --as listing",
            "+listing",
            "+%asm f",
            "+%asm g",
            "%asm c.hpp h",
            "+%%cpp --with b.cpp\nint main() {}",
            "%%cpp\n#include \"c.hpp\"\nint main() {}",
        ]);
        check(&["*%%rust a.rs\nfn f() {}", "+%%rust\nmod a;"]);
    }

    #[test]
    fn a_cell_needs_what_makes_or_may_change_its_names() {
        check(
            needed,
            &[
                "+use std::fmt::Debug;",
                "+struct A; fn unused() {}",
                "+impl A { fn f(&self) {} }",
                "struct B;",
                "+let mut all = vec![A];",
                "+all.push(A);",
                "+%%cpp a.cpp\nint f();",
                "%%cpp b.cpp\nint f();",
                "+%asm a.cpp f --as listing",
                "listing.calls()",
                "*(all[0].f(), listing)",
            ],
        );
    }
}

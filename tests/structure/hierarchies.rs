//! Seeded random C++ hierarchies, with single, multiple and virtual inheritance.

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::collections::BTreeSet;
use std::fmt::Write;

const CLASSES: usize = 9;
const METHODS: [&str; 8] = [
    "a()",
    "a(int)",
    "b()",
    "b() const",
    "c()",
    "d(char)",
    "e()",
    "f()",
];
const FIELD_TYPES: [&str; 6] = ["char", "short", "int", "double", "long double", "void*"];

pub struct Class {
    pub name: String,
    pub fields: Vec<String>,
    pub declared: BTreeSet<&'static str>,
    pub inherited: BTreeSet<&'static str>,
}

pub struct Hierarchy {
    pub text: String,
    pub classes: Vec<Class>,
}

pub fn generate(seed: u8) -> Hierarchy {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut hierarchy = Hierarchy {
        text: String::new(),
        classes: Vec::new(),
    };
    let virtual_share = [0.0, 0.3, 0.6, 0.9][usize::from(seed % 4)];
    for _ in 0..CLASSES {
        hierarchy.add_class(&mut random, virtual_share);
    }
    hierarchy
}

impl Hierarchy {
    fn add_class(&mut self, random: &mut impl Rng, virtual_share: f64) {
        let name = format!("K{}", self.classes.len());
        let (mut bases, mut inherited, mut contested) =
            (Vec::new(), BTreeSet::new(), BTreeSet::<&str>::new());
        for base in &self.classes {
            if bases.len() < 3 && random.random_bool(0.3) {
                let keyword = if random.random_bool(virtual_share) {
                    "virtual "
                } else {
                    ""
                };
                bases.insert(
                    random.random_range(0..=bases.len()),
                    format!("{keyword}{}", base.name),
                );
                let methods = base.declared.union(&base.inherited);
                contested.extend(methods.filter(|method| !inherited.insert(**method)));
            }
        }
        // A method that two bases bring is overridden, so that it has one final overrider.
        let share = [0.0, 0.15, 0.3][random.random_range(0..3)];
        let declared: BTreeSet<&str> = (METHODS.into_iter())
            .filter(|method| contested.contains(method) || random.random_bool(share))
            .collect();
        let mut members: Vec<String> = Vec::new();
        for method in &declared {
            let body = if random.random_bool(0.1) {
                "= 0;"
            } else {
                "{}"
            };
            members.insert(
                random.random_range(0..=members.len()),
                format!("virtual void {method} {body}"),
            );
        }
        if random.random_bool(0.2) {
            members.insert(
                random.random_range(0..=members.len()),
                format!("virtual ~{name}() {{}}"),
            );
        }
        let field_count = [0, 0, 1, 2][random.random_range(0..4)];
        let fields: Vec<String> = (0..field_count).map(|n| format!("{name}_{n}")).collect();
        for field in &fields {
            members.push(format!(
                "{} {field};",
                FIELD_TYPES[random.random_range(0..FIELD_TYPES.len())]
            ));
        }
        let colon = if bases.is_empty() { "" } else { ":" };
        let (bases, members) = (bases.join(", "), members.join(" "));
        writeln!(self.text, "struct {name} {colon} {bases} {{ {members} }};").unwrap();
        self.classes.push(Class {
            name,
            fields,
            declared,
            inherited,
        });
    }
}

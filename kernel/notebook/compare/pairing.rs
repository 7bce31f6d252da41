//! Matching the things of one run with those of another.

use std::collections::HashMap;

/// Things in the order of their run, each under the name that a reader knows it by.
pub type Keyed<T> = Vec<(String, T)>;

/// One thing in the first run and in the second. At least one side has it.
pub struct Pair<T> {
    pub key: String,
    pub sides: [Option<T>; 2],
}

/// Pairs by key, and things that share a key in their order.
pub fn pair<T>(runs: [Keyed<T>; 2]) -> Vec<Pair<T>> {
    let mut pairs: Vec<Pair<T>> = Vec::new();
    let mut positions = HashMap::new();
    for (side, things) in runs.into_iter().enumerate() {
        let mut uses: HashMap<String, usize> = HashMap::new();
        for (key, thing) in things {
            let nth = *uses.entry(key.clone()).and_modify(|n| *n += 1).or_insert(1);
            let position = *positions.entry((key.clone(), nth)).or_insert_with(|| {
                pairs.push(Pair {
                    key: if nth == 1 {
                        key
                    } else {
                        format!("{key} (#{nth})")
                    },
                    sides: [None, None],
                });
                pairs.len() - 1
            });
            pairs[position].sides[side] = Some(thing);
        }
    }
    pairs
}

impl<T> Pair<T> {
    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Pair<U> {
        Pair {
            key: self.key.clone(),
            sides: self
                .sides
                .each_ref()
                .map(|side| side.as_ref().map(&convert)),
        }
    }

    /// The line for a thing that only one run has.
    pub fn absence(&self) -> String {
        let run = if self.sides[0].is_some() {
            "first"
        } else {
            "second"
        };
        format!("{}: only in the {run} run", self.key)
    }
}

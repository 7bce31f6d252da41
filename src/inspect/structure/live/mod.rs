//! The tables of values in the running program.

use crate::inspect::brackets::split_outside_brackets;

mod reader;

use super::rust_names::shorten;
use crate::inspect::binary::Loaded;
use reader::{Identity, References, TableReader, without_arguments};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ops::Deref;
use std::path::PathBuf;

/// Trait objects, and which of them share a method table.
///
/// ```
/// use dispatch_lab::prelude::*;
/// use std::fmt::Debug;
///
/// let (one, two) = (1_u8, 2_u8);
/// let [one, two] = [&one, &two].map(|number| number as &dyn Debug);
/// let live = LiveObjects::of(&[one, two, &"three"]);
/// assert!(live.share_table(0, 1) && !live.share_table(0, 2));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveObjects {
    /// The pointers' type, such as `dyn Shape`.
    pub seen_as: String,
    /// For each object, the index of its table.
    pub objects: Vec<usize>,
    /// One for each distinct table address, in order of first use.
    pub tables: Vec<LiveTable>,
}

/// One table in memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveTable {
    /// The concrete type, where a function that is this table's alone names it.
    pub type_name: Option<String>,
    /// The value's size.
    pub size: u64,
    /// The value's alignment.
    pub align: u64,
    /// Whether the first word points at code that drops the value; none if the file is unreadable.
    pub has_drop: Option<bool>,
    /// The words after drop, size and alignment.
    pub slots: Vec<LiveSlot>,
    /// Which loaded file holds it, counted in order of first use. Each Rust cell is a file.
    pub library: usize,
    /// How it resembles an earlier table.
    pub likeness: Option<Likeness>,
}

/// A word of a live table, after its header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LiveSlot {
    /// The address of code.
    Method {
        /// The method, unless merging has made that uncertain.
        name: Option<String>,
        /// The function's own name, unless it may be another's.
        function: Option<String>,
        /// How many slots in the same file hold this address.
        sharers: usize,
    },
    /// The address of a supertrait's table.
    Supertrait,
    /// A method that this type cannot have.
    Vacant,
}

/// How a table resembles the one with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Likeness {
    /// It is a second table for the same type and trait.
    CopyOf(usize),
    /// It reads the same: a copy, or the table of another type whose code is equal.
    SameContentsAs(usize),
}

impl LiveObjects {
    /// Looks at each of `objects`.
    ///
    /// # Panics
    /// If `T` is not a `dyn` type.
    #[track_caller]
    pub fn of<T: ?Sized>(objects: &[&T]) -> Self {
        Self::of_boxes(objects)
    }

    /// The same for a slice of `Box<dyn Trait>`, `Rc<dyn Trait>` or the like.
    #[track_caller]
    pub fn of_boxes<P: Deref>(objects: &[P]) -> Self {
        let seen_as = std::any::type_name::<P::Target>();
        assert!(
            seen_as.starts_with("dyn ") && size_of::<&P::Target>() == size_of::<[usize; 2]>(),
            "`{seen_as}` is not a `dyn` type, so it has no method table; write `&value as &dyn Trait`"
        );
        let mut sightings = objects.iter().map(|pointer| {
            let object: &P::Target = pointer;
            // SAFETY: the reference is two initialised words, as checked above, and they are only compared.
            let words: [usize; 2] = unsafe { std::mem::transmute_copy(&object) };
            let data = std::ptr::from_ref(object).addr();
            Sighting {
                table: words[usize::from(words[0] == data)],
                size: size_of_val(object) as u64,
                align: align_of_val(object) as u64,
            }
        });
        Self::from_sightings(seen_as, &mut sightings)
    }

    /// Whether the objects at these two positions have the same table address.
    pub fn share_table(&self, first: usize, second: usize) -> bool {
        self.objects[first] == self.objects[second]
    }

    fn from_sightings(seen_as: &str, sightings: &mut dyn Iterator<Item = Sighting>) -> Self {
        let mut survey = Survey {
            trait_path: without_arguments(
                split_outside_brackets(&seen_as["dyn ".len()..], " + ")[0],
            ),
            files: Vec::new(),
            tables: Vec::new(),
        };
        let mut index_of = HashMap::new();
        let objects = sightings
            .map(|it| *index_of.entry(it.table).or_insert_with(|| survey.add(it)))
            .collect();
        Self {
            seen_as: shorten(seen_as),
            objects,
            tables: survey.tables.into_iter().map(|(table, _)| table).collect(),
        }
    }
}

#[derive(Clone, Copy)]
struct Sighting {
    table: usize,
    size: u64,
    align: u64,
}

struct Survey<'a> {
    trait_path: &'a str,
    files: Vec<(PathBuf, References)>,
    tables: Vec<(LiveTable, Identity)>,
}

impl Survey<'_> {
    fn add(&mut self, sighting: Sighting) -> usize {
        let mut table = LiveTable {
            type_name: None,
            size: sighting.size,
            align: sighting.align,
            has_drop: None,
            slots: Vec::new(),
            library: 0,
            likeness: None,
        };
        let mut identity = Identity::default();
        if let Some(place) = Loaded::containing(sighting.table) {
            let known = self.files.iter().position(|(path, _)| *path == place.path);
            table.library = known.unwrap_or_else(|| {
                (self.files).push((place.path.clone(), References::of(&place.binary)));
                self.files.len() - 1
            });
            let reader = TableReader {
                binary: &place.binary,
                references: &self.files[table.library].1,
                start: place.address,
                trait_path: self.trait_path,
            };
            identity = reader.read(&mut table);
        }
        table.likeness = self.likeness(&table, &identity);
        self.tables.push((table, identity));
        self.tables.len() - 1
    }

    fn likeness(&self, table: &LiveTable, identity: &Identity) -> Option<Likeness> {
        // The older mangling leaves out generic arguments and the numbers of closures.
        let exact_type = (identity.full_type_name.as_ref()).filter(|it| !it.contains(['<', '{']));
        let mut earlier = self.tables.iter().enumerate();
        earlier.find_map(|(index, (other, its))| {
            if (other.size, other.align) != (table.size, table.align) {
                None
            } else if exact_type.is_some() && exact_type == its.full_type_name.as_ref() {
                Some(Likeness::CopyOf(index))
            } else {
                (!identity.functions.is_empty() && identity.functions == its.functions)
                    .then_some(Likeness::SameContentsAs(index))
            }
        })
    }
}

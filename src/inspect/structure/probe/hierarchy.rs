//! What each word of a class's tables is for, by the rules of the Itanium C++ ABI.
//!
//! The binary gives the words' values but not their meanings, and a zero may be an offset or a null
//! slot. The meanings follow from the declarations in the debug information.

use super::debug::{Id, Node, Tree};
use super::spelling::{Aliases, tidy};
use crate::inspect::cpu::WORD;
use crate::{Error, Result};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

/// Repeated non-virtual bases can double with each level of a hierarchy.
const MOST_SUBOBJECTS: usize = 10_000;
/// The key of every destructor, since one overrides another despite their names.
const DESTRUCTOR: &str = "~";

/// A class, with all that its tables depend on.
pub(super) struct Class {
    pub id: Id,
    pub name: String,
    /// Bytes up to the end of the last field, without virtual bases.
    pub data_size: u64,
    /// Whether it has a table pointer.
    pub is_dynamic: bool,
    /// The virtual methods that it declares, in order, and any implicit virtual destructor.
    pub methods: Vec<Rc<Virtual>>,
    /// Direct or not, in inheritance graph order.
    pub virtual_bases: Vec<Rc<Class>>,
    /// The method slots of its primary table.
    pub slots: Vec<MethodSlot>,
    /// The length of its longest chain of bases.
    pub height: usize,
    bases: Vec<Inheritance>,
    /// The base whose table pointer it shares.
    primary: Option<Inheritance>,
    /// Virtual bases that are the primary base of this class or of one of its bases.
    primary_virtual_bases: HashSet<Id>,
    subobject_count: usize,
}

#[derive(Clone)]
struct Inheritance {
    class: Rc<Class>,
    /// None for a virtual base.
    offset: Option<u64>,
}

/// The declaration of a virtual method.
pub(super) struct Virtual {
    pub name: String,
    pub signature: String,
    /// Equal for methods that override one another.
    pub key: String,
    pub linkage_name: Option<String>,
    pub is_pure: bool,
    slot: Option<usize>,
}

#[derive(Clone)]
pub(super) struct MethodSlot {
    pub method: Rc<Virtual>,
    /// The second of a destructor's pair, which also frees the memory.
    pub is_deleting: bool,
}

/// A word before offset-to-top.
pub(super) enum Offset {
    VirtualBase(Rc<Class>),
    VirtualCall(Rc<Virtual>),
}

/// The whole object, or one base within it.
pub(super) struct Subobject {
    pub class: Rc<Class>,
    pub offset: u64,
    pub is_virtual: bool,
    /// Zero for the whole object, one for its direct and virtual bases.
    pub depth: usize,
}

/// The classes of one file, each worked out once.
pub(super) struct Classes<'a> {
    pub tree: &'a Tree,
    known: HashMap<Id, Rc<Class>>,
}

impl<'a> Classes<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let known = HashMap::new();
        Self { tree, known }
    }

    pub fn get(&mut self, node: &Node) -> Result<Rc<Class>> {
        if let Some(class) = self.known.get(&node.id) {
            return Ok(class.clone());
        }
        let tree = self.tree;
        let mut bases = Vec::new();
        for base in tree.children(node, gimli::DW_TAG_inheritance) {
            let class = self.get(tree.type_of(base).unwrap_or(base))?;
            let offset = (!base.is_virtual).then(|| base.offset.unwrap_or(0));
            bases.push(Inheritance { class, offset });
        }
        let class = Rc::new(Class::new(tree, node, bases)?);
        self.known.insert(node.id, class.clone());
        Ok(class)
    }
}

impl Class {
    fn new(tree: &Tree, node: &Node, bases: Vec<Inheritance>) -> Result<Self> {
        let name = tree.spell(node);
        if node.is_declaration {
            return Err(Error::Message(format!(
                "The compiler did not describe `{name}`. Try again without flags that start `-g`."
            )));
        }
        let methods = declared_methods(tree, node, &bases);
        let virtual_bases = virtual_bases(&bases);
        let mut primary_virtual_bases: HashSet<Id> = (bases.iter())
            .flat_map(|base| base.class.primary_virtual_bases.iter().copied())
            .collect();
        let primary = primary_base(&bases, &virtual_bases, &primary_virtual_bases);
        let virtual_primary = primary.iter().filter(|base| base.offset.is_none());
        primary_virtual_bases.extend(virtual_primary.map(|base| base.class.id));

        let is_dynamic = !methods.is_empty() || !virtual_bases.is_empty() || primary.is_some();
        let direct = || bases.iter().filter_map(|it| Some((&it.class, it.offset?)));
        let ends_of_bases = (direct().filter(|(class, _)| class.data_size > 0))
            .map(|(class, offset)| offset + class.data_size);
        let ends_of_fields = tree.members(node).map(|member| tree.extent(member).end);
        let table_pointer = is_dynamic.then_some(WORD as u64);
        let ends = ends_of_bases.chain(ends_of_fields).chain(table_pointer);
        let subobject_count = 1 + direct().map(|(it, _)| it.subobject_count).sum::<usize>();
        if subobject_count > MOST_SUBOBJECTS {
            return Err(Error::Message(format!(
                "`{name}` has more than {MOST_SUBOBJECTS} base subobjects. Ask for one of its bases."
            )));
        }
        Ok(Self {
            id: node.id,
            data_size: ends.max().unwrap_or(0),
            is_dynamic,
            slots: slots(primary.as_ref(), &methods).ok_or_else(|| unexpected_table(&name))?,
            height: bases
                .iter()
                .map(|it| it.class.height + 1)
                .max()
                .unwrap_or(0),
            name,
            methods,
            virtual_bases,
            bases,
            primary,
            primary_virtual_bases,
            subobject_count,
        })
    }

    /// The object and its bases, in the order of their tables. `virtual_offsets` places the virtual ones.
    pub fn subobjects(self: &Rc<Self>, virtual_offsets: &HashMap<Id, u64>) -> Vec<Subobject> {
        let subobject = |class: &Rc<Class>, offset, is_virtual, depth| Subobject {
            class: class.clone(),
            offset,
            is_virtual,
            depth,
        };
        let mut unvisited: Vec<Subobject> = (self.virtual_bases.iter().rev())
            .map(|base| subobject(base, virtual_offsets[&base.id], true, 1))
            .chain([subobject(self, 0, false, 0)])
            .collect();
        let mut visited = Vec::new();
        while let Some(next) = unvisited.pop() {
            unvisited.extend(next.class.bases.iter().rev().filter_map(|base| {
                let offset = next.offset + base.offset?;
                Some(subobject(&base.class, offset, false, next.depth + 1))
            }));
            visited.push(next);
        }
        visited
    }

    /// The words before offset-to-top in this class's table, nearest first.
    pub fn offsets(&self, is_virtual: bool) -> Vec<Offset> {
        let mut chain = vec![(self, is_virtual)];
        while let Some(primary) = chain.last().and_then(|(class, _)| class.primary.as_ref()) {
            chain.push((&primary.class, primary.offset.is_none()));
        }
        let (mut offsets, mut seen_bases, mut seen_keys) =
            (Vec::new(), HashSet::new(), HashSet::new());
        for (class, is_virtual) in chain.into_iter().rev() {
            let bases = class
                .virtual_bases
                .iter()
                .filter(|it| seen_bases.insert(it.id));
            offsets.extend(bases.cloned().map(Offset::VirtualBase));
            if is_virtual {
                class.visit_methods(&mut |method| {
                    if seen_keys.insert(method.key.clone()) {
                        offsets.push(Offset::VirtualCall(method.clone()));
                    }
                });
            }
        }
        offsets
    }

    /// The methods of the primary base, then its own, then those of other non-virtual bases.
    fn visit_methods(&self, visit: &mut dyn FnMut(&Rc<Virtual>)) {
        let mut bases = (self.bases.iter()).filter(|it| it.offset.is_some() && it.class.is_dynamic);
        if let Some(primary) = bases.next() {
            primary.class.visit_methods(visit);
        }
        self.methods.iter().for_each(&mut *visit);
        for base in bases {
            base.class.visit_methods(visit);
        }
    }

    fn is_nearly_empty(&self) -> bool {
        let is_at_start = |base: &Inheritance| base.offset.unwrap_or(0) == 0;
        self.is_dynamic && self.data_size == WORD as u64 && self.bases.iter().all(is_at_start)
    }
}

impl Virtual {
    pub fn is_destructor(&self) -> bool {
        self.key == DESTRUCTOR
    }

    fn destructor(class: &Node, is_pure: bool) -> Self {
        let name = format!("~{}", class.name().split('<').next().unwrap_or_default());
        Self {
            signature: format!("{name}()"),
            name,
            key: DESTRUCTOR.into(),
            linkage_name: None,
            is_pure,
            slot: None,
        }
    }
}

/// The subobjects that own a table pointer: at each offset, the one that the others there are bases of.
pub(super) fn table_owners(subobjects: &[Subobject]) -> Vec<&Subobject> {
    let dynamic = || subobjects.iter().filter(|it| it.class.is_dynamic);
    let mut heights: HashMap<u64, usize> = HashMap::new();
    for subobject in dynamic() {
        let height = heights.entry(subobject.offset).or_default();
        *height = subobject.class.height.max(*height);
    }
    (dynamic().filter(|it| heights[&it.offset] == it.class.height)).collect()
}

/// Said rather than showing a table that may be labelled wrongly.
pub(super) fn unexpected_table(class: &str) -> Error {
    Error::Message(format!(
        "The tables of `{class}` are not laid out as the Itanium C++ ABI says for its declaration. \
         Remove any flag that changes the ABI, and check that all files define the class alike."
    ))
}

fn declared_methods(tree: &Tree, class: &Node, bases: &[Inheritance]) -> Vec<Rc<Virtual>> {
    let declared = tree.children(class, gimli::DW_TAG_subprogram);
    let mut methods: Vec<Virtual> = (declared.filter(|it| it.is_virtual && !it.is_artificial))
        .map(|method| {
            let name = method.name();
            if name.starts_with('~') {
                return Virtual::destructor(class, method.is_pure);
            }
            Virtual {
                name: name.to_owned(),
                signature: tidy(&format!(
                    "{name}{}",
                    tree.parameters(method, Aliases::Familiar)
                )),
                key: format!("{name}{}", tree.parameters(method, Aliases::Resolved)),
                linkage_name: method.linkage_name.clone(),
                is_pure: method.is_pure,
                slot: method.slot,
            }
        })
        .collect();
    let mut inherited = bases.iter().flat_map(|base| &base.class.methods);
    if inherited.any(|it| it.is_destructor()) && !methods.iter().any(Virtual::is_destructor) {
        methods.push(Virtual::destructor(class, false));
    }
    methods.into_iter().map(Rc::new).collect()
}

fn virtual_bases(bases: &[Inheritance]) -> Vec<Rc<Class>> {
    let mut seen = HashSet::new();
    (bases.iter())
        .flat_map(|base| {
            let itself = base.offset.is_none().then_some(&base.class);
            itself.into_iter().chain(&base.class.virtual_bases)
        })
        .filter(|class| seen.insert(class.id))
        .cloned()
        .collect()
}

fn primary_base(
    bases: &[Inheritance],
    virtual_bases: &[Rc<Class>],
    taken: &HashSet<Id>,
) -> Option<Inheritance> {
    if let Some(base) = (bases.iter()).find(|it| it.offset.is_some() && it.class.is_dynamic) {
        return Some(base.clone());
    }
    let mut candidates = virtual_bases.iter().filter(|it| it.is_nearly_empty());
    let free = candidates.clone().find(|it| !taken.contains(&it.id));
    Some(Inheritance {
        class: free.or_else(|| candidates.next())?.clone(),
        offset: None,
    })
}

/// None if the slot numbers leave a gap that the destructor does not explain.
fn slots(primary: Option<&Inheritance>, methods: &[Rc<Virtual>]) -> Option<Vec<MethodSlot>> {
    let inherited = primary
        .iter()
        .flat_map(|base| base.class.slots.iter().cloned());
    let mut slots: BTreeMap<usize, MethodSlot> = inherited.enumerate().collect();
    let slot = |method: &Rc<Virtual>, is_deleting| MethodSlot {
        method: method.clone(),
        is_deleting,
    };
    for method in methods.iter().filter(|it| !it.is_destructor()) {
        slots.insert(method.slot?, slot(method, false));
    }
    // Neither compiler records a destructor's slots: they are the base's, or the first free pair.
    if let Some(destructor) = methods.iter().find(|it| it.is_destructor()) {
        let first =
            (0..).find(|index| slots.get(index).is_none_or(|it| it.method.is_destructor()))?;
        slots.insert(first, slot(destructor, false));
        slots.insert(first + 1, slot(destructor, true));
    }
    (slots.keys().copied().eq(0..slots.len())).then(|| slots.into_values().collect())
}

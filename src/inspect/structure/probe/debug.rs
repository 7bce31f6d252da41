//! A probe's debug information, as a tree in memory.

use crate::inspect::binary::{Binary, Reader};
use crate::inspect::cpu::WORD;
use crate::{Error, Result};
use gimli::{AttributeValue, DebuggingInformationEntry, DwTag, Operation, UnitRef};
use std::collections::HashMap;
use std::ops::Index;

/// An entry's offset in `.debug_info`.
pub type Id = usize;

/// Every entry of one file.
pub struct Tree {
    nodes: HashMap<Id, Node>,
    pub is_rust: bool,
}

/// One entry, with the attributes that bear on layout.
pub struct Node {
    pub id: Id,
    pub tag: DwTag,
    pub parent: Option<Id>,
    children: Vec<Id>,
    pub attributes: Attributes,
}

#[derive(Default)]
pub struct Attributes {
    pub name: Option<String>,
    pub linkage_name: Option<String>,
    pub of_type: Option<Id>,
    pub containing_type: Option<Id>,
    /// The declaration that this definition completes.
    pub specification: Option<Id>,
    pub size: Option<u64>,
    pub alignment: Option<u64>,
    pub offset: Option<u64>,
    pub bit_offset: Option<u64>,
    pub bit_size: Option<u64>,
    /// An array dimension's length.
    pub count: Option<u64>,
    /// A virtual method's slot.
    pub slot: Option<usize>,
    /// A variant's tag, or an enumerator's value, as raw bits.
    pub value: Option<u128>,
    /// `&` or `&&` after a method's parameters.
    pub reference: &'static str,
    pub is_virtual: bool,
    pub is_pure: bool,
    pub is_artificial: bool,
    pub is_declaration: bool,
    pub is_signed: bool,
}

impl Tree {
    pub fn read(binary: &Binary, is_rust: bool) -> Result<Self> {
        let info = binary.debug_info()?;
        let dwarf = info.dwarf();
        let mut nodes: HashMap<Id, Node> = HashMap::new();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            if i64::from(header.address_size()) != WORD {
                return Err(Error::Message("Only 64-bit code can be inspected. Remove the flag that asks for another target.".into()));
            }
            let unit = dwarf.unit(header)?;
            let unit = unit.unit_ref(&dwarf);
            let mut ancestors: Vec<Id> = Vec::new();
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs()? {
                let id = unit.header.offset().0 + entry.offset().0;
                ancestors.truncate(entry.depth().cast_unsigned());
                let parent = ancestors.last().copied();
                if let Some(parent) = parent.and_then(|it| nodes.get_mut(&it)) {
                    parent.children.push(id);
                }
                let node = Node {
                    id,
                    tag: entry.tag(),
                    parent,
                    children: Vec::new(),
                    attributes: Attributes::read(unit, entry)?,
                };
                nodes.insert(id, node);
                ancestors.push(id);
            }
        }
        Ok(Self { nodes, is_rust })
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn all_children<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        node.children.iter().map(|id| &self[*id])
    }

    /// The children of `node` that have `tag`, in order.
    pub fn children<'a>(&'a self, node: &'a Node, tag: DwTag) -> impl Iterator<Item = &'a Node> {
        self.all_children(node)
            .filter(move |child| child.tag == tag)
    }

    /// The fields that the source declares in `class`, less static ones.
    pub fn members<'a>(&'a self, class: &'a Node) -> impl Iterator<Item = &'a Node> {
        self.children(class, gimli::DW_TAG_member).filter(|it| {
            let is_table_pointer = it.is_artificial && it.name().starts_with("_vptr");
            !it.is_declaration && !is_table_pointer
        })
    }

    /// The type of `node` as written; none for `void`.
    pub fn declared_type(&self, node: &Node) -> Option<&Node> {
        self.nodes.get(&node.of_type?)
    }

    /// The type of `node`, under any aliases and qualifiers.
    pub fn type_of(&self, node: &Node) -> Option<&Node> {
        let declared = self.declared_type(node)?;
        match declared.tag {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => self.type_of(declared),
            _ => Some(declared),
        }
    }

    /// The size of a type that [`type_of`](Self::type_of) gave.
    pub fn size_of(&self, node: &Node) -> u64 {
        let inner = self.type_of(node);
        node.size.unwrap_or_else(|| match node.tag {
            gimli::DW_TAG_array_type => {
                self.dimensions(node).product::<u64>() * inner.map_or(0, |it| self.size_of(it))
            }
            gimli::DW_TAG_ptr_to_member_type
                if inner.is_some_and(|it| it.tag == gimli::DW_TAG_subroutine_type) =>
            {
                2 * WORD as u64
            }
            _ => WORD as u64,
        })
    }

    pub fn dimensions<'a>(&'a self, array: &'a Node) -> impl Iterator<Item = u64> {
        (self.children(array, gimli::DW_TAG_subrange_type)).map(|it| it.count.unwrap_or(0))
    }
}

impl Index<Id> for Tree {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[&id]
    }
}

impl Node {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// Whether this is a struct, a class or a union.
    pub fn is_record(&self) -> bool {
        matches!(
            self.tag,
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type
        ) || self.is_union()
    }

    pub fn is_union(&self) -> bool {
        self.tag == gimli::DW_TAG_union_type
    }
}

impl std::ops::Deref for Node {
    type Target = Attributes;

    fn deref(&self) -> &Attributes {
        &self.attributes
    }
}

impl Attributes {
    fn read<'a>(
        unit: UnitRef<Reader<'a>>,
        entry: &DebuggingInformationEntry<Reader<'a>>,
    ) -> Result<Self> {
        let mut read = Self::default();
        for attribute in entry.attrs() {
            let text = || -> Result<_> {
                let bytes = unit.attr_string(attribute.value())?;
                Ok(Some(bytes.to_string_lossy().into_owned()))
            };
            let reference = || match attribute.value() {
                AttributeValue::UnitRef(offset) => Some(unit.header.offset().0 + offset.0),
                AttributeValue::DebugInfoRef(offset) => Some(offset.0),
                _ => None,
            };
            let number = || attribute.udata_value();
            match attribute.name() {
                gimli::DW_AT_name => read.name = text()?,
                gimli::DW_AT_linkage_name => read.linkage_name = text()?,
                gimli::DW_AT_type => read.of_type = reference(),
                gimli::DW_AT_containing_type => read.containing_type = reference(),
                gimli::DW_AT_specification => read.specification = reference(),
                gimli::DW_AT_byte_size => read.size = number(),
                gimli::DW_AT_alignment => read.alignment = number(),
                gimli::DW_AT_data_member_location => read.offset = number(),
                gimli::DW_AT_data_bit_offset => read.bit_offset = number(),
                gimli::DW_AT_bit_size => read.bit_size = number(),
                gimli::DW_AT_count => read.count = number(),
                gimli::DW_AT_upper_bound => read.count = number().map(|it| it.wrapping_add(1)),
                gimli::DW_AT_discr_value | gimli::DW_AT_const_value => {
                    read.value = raw_bits(attribute.value());
                }
                gimli::DW_AT_vtable_elem_location => {
                    let first = attribute
                        .exprloc_value()
                        .map(|it| it.operations(unit.encoding()).next());
                    if let Some(Operation::UnsignedConstant { value }) =
                        first.transpose()?.flatten()
                    {
                        read.slot = Some(value as usize);
                    }
                }
                gimli::DW_AT_virtuality => {
                    read.is_virtual = true;
                    read.is_pure = attribute.value()
                        == AttributeValue::Virtuality(gimli::DW_VIRTUALITY_pure_virtual);
                }
                gimli::DW_AT_encoding => {
                    read.is_signed =
                        attribute.value() == AttributeValue::Encoding(gimli::DW_ATE_signed);
                }
                gimli::DW_AT_reference => read.reference = " &",
                gimli::DW_AT_rvalue_reference => read.reference = " &&",
                gimli::DW_AT_artificial => read.is_artificial = true,
                gimli::DW_AT_declaration => read.is_declaration = true,
                _ => {}
            }
        }
        Ok(read)
    }
}

fn raw_bits(value: AttributeValue<Reader>) -> Option<u128> {
    match value {
        AttributeValue::Block(bytes) => Some(u128::from_le_bytes(*bytes.slice().first_chunk()?)),
        AttributeValue::Data16(bits) => Some(bits),
        AttributeValue::Sdata(number) => Some(i128::from(number).cast_unsigned()),
        _ => value.udata_value().map(u128::from),
    }
}

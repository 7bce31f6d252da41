//! Debug information to a [`Layout`].

use super::debug::{Id, Node, Tree};
use super::hierarchy::{Classes, Subobject, table_owners};
use crate::Result;
use crate::inspect::cpu::WORD;
use crate::inspect::structure::{Base, Field, FieldKind, Layout, Variant};
use std::collections::HashMap;
use std::ops::Range;

/// A field of struct type is opened up only if it has at most this many bytes,
const LARGEST_OPENED: u64 = 128;
/// and is at most this deep, which keeps a layout well within what JSON readers nest.
const DEEPEST_OPENED: usize = 12;

/// A type that a probe asked about.
pub(super) struct Subject<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    pub align: u64,
}

/// The layout of `subject`, whose virtual bases are at `virtual_offsets`.
pub(super) fn layout(
    classes: &mut Classes,
    subject: &Subject,
    virtual_offsets: &HashMap<Id, u64>,
) -> Result<Layout> {
    let (tree, node) = (classes.tree, subject.node);
    let mut layout = Layout {
        name: subject.name.to_owned(),
        full_name: tree.spell(node),
        size: tree.size_of(node),
        align: subject.align,
        bases: Vec::new(),
        fields: Vec::new(),
        variants: Vec::new(),
    };
    let mut reader = FieldReader {
        opens_library_types: is_from_library(tree, node),
        classes,
    };
    if let Some(variants) = reader.variants(node)? {
        layout.variants = variants;
    } else if node.is_record() {
        let subobjects = reader.classes.get(node)?.subobjects(virtual_offsets);
        layout.bases = subobjects[1..].iter().map(base).collect();
        let fields = reader.fields(&subobjects, 0, 0)?;
        layout.fields = padded(fields, 0..layout.size, node.is_union());
    } else {
        let mut value = added("value", FieldKind::Data, 0..layout.size);
        value.type_name.clone_from(&layout.full_name);
        layout.fields.push(value);
    }
    Ok(layout)
}

impl Tree {
    /// The bytes of its class that the field `member` touches.
    pub fn extent(&self, member: &Node) -> Range<u64> {
        let start = member.offset.unwrap_or(0);
        match member.bit_size {
            Some(bits) => {
                let first = member.bit_offset.unwrap_or(start * 8);
                first / 8..(first + bits).div_ceil(8)
            }
            None => start..start + self.type_of(member).map_or(0, |it| self.size_of(it)),
        }
    }
}

struct FieldReader<'a, 'tree> {
    classes: &'a mut Classes<'tree>,
    /// A `std::string` in the user's class is one field, but asked for itself it is taken apart.
    opens_library_types: bool,
}

impl FieldReader<'_, '_> {
    /// The table pointers and fields of an object at `start`, with no padding yet.
    fn fields(&mut self, subobjects: &[Subobject], start: u64, depth: usize) -> Result<Vec<Field>> {
        let tree = self.classes.tree;
        let (mut fields, mut empty) = (Vec::new(), Vec::new());
        for owner in table_owners(subobjects) {
            let offset = start + owner.offset;
            let mut pointer = added(
                "vptr",
                FieldKind::TablePointer,
                offset..offset + WORD as u64,
            );
            pointer.owner.clone_from(&owner.class.name);
            fields.push(pointer);
        }
        for Subobject { class, offset, .. } in subobjects {
            for member in tree.members(&tree[class.id]) {
                if let Some(record) = tree
                    .type_of(member)
                    .filter(|it| it.is_record() && !it.is_declaration)
                    && self.classes.get(record)?.data_size == 0
                {
                    empty.push(fields.len());
                }
                fields.push(self.field(member, &class.name, start + offset, depth)?);
            }
        }
        // An empty member has one byte, unless `[[no_unique_address]]` lets it lie on another field.
        for index in empty {
            let offset = fields[index].offset;
            let covering = fields
                .iter()
                .filter(|it| (it.offset..it.offset + it.size).contains(&offset));
            if covering.count() > 1 {
                fields[index].size = 0;
            }
        }
        Ok(fields)
    }

    fn field(&mut self, member: &Node, owner: &str, start: u64, depth: usize) -> Result<Field> {
        let tree = self.classes.tree;
        let extent = tree.extent(member);
        let first_bit = member.bit_offset.unwrap_or(0) % 8;
        let mut field = Field {
            name: field_name(tree, member),
            kind: FieldKind::Data,
            type_name: tree.spell_type_of(member),
            owner: owner.to_owned(),
            offset: start + extent.start,
            size: extent.end - extent.start,
            bits: member.bit_size.map(|bits| first_bit..first_bit + bits),
            members: Vec::new(),
        };
        if tree.is_rust && field.name == "vtable" && field.type_name.starts_with("&[usize; ") {
            field.kind = FieldKind::TablePointer;
            field.type_name.clear();
        }
        let Some(record) = tree.type_of(member).filter(|it| it.is_record()) else {
            return Ok(field);
        };
        if record.is_union() {
            field.kind = FieldKind::Union;
        }
        let is_small = (1..=LARGEST_OPENED).contains(&field.size) || member.name.is_none();
        if !is_small || depth > DEEPEST_OPENED || record.is_declaration {
            return Ok(field);
        }
        let class = self.classes.get(record)?;

        if class.virtual_bases.is_empty() {
            // A union's members are named, but not opened in their turn.
            let depth = if record.is_union() {
                DEEPEST_OPENED
            } else {
                depth
            };
            let members =
                self.fields(&class.subobjects(&HashMap::new()), field.offset, depth + 1)?;
            if self.is_worth_opening(record, &members) {
                field.members = members;
            }
        }
        Ok(field)
    }

    fn is_worth_opening(&self, record: &Node, members: &[Field]) -> bool {
        let tree = self.classes.tree;
        let leaves = Field::leaves(members);
        let is_wrapper = tree.is_rust && leaves.iter().filter(|(_, it)| it.size > 0).count() < 2;
        let is_wide_pointer = tree.is_rust && record.name().starts_with(['&', '*']);
        let is_wanted = self.opens_library_types || !is_from_library(tree, record);
        leaves
            .iter()
            .any(|(_, it)| it.kind == FieldKind::TablePointer)
            || !is_wrapper && (is_wanted || is_wide_pointer)
    }

    /// The variants of `node`, if it is a Rust enum.
    fn variants(&mut self, node: &Node) -> Result<Option<Vec<Variant>>> {
        let tree = self.classes.tree;
        let whole = 0..tree.size_of(node);
        let tag_field = |typed: &Node, extent| Field {
            type_name: tree.spell_type_of(typed),
            ..added("tag", FieldKind::Tag, extent)
        };
        if tree.is_rust && node.tag == gimli::DW_TAG_enumeration_type {
            let variants = tree
                .children(node, gimli::DW_TAG_enumerator)
                .map(|it| Variant {
                    name: it.name().to_owned(),
                    tag: tag_value(tree, it, node),
                    fields: vec![tag_field(node, whole.clone())],
                });
            return Ok(Some(variants.collect()));
        }
        let Some(choice) = tree.children(node, gimli::DW_TAG_variant_part).next() else {
            return Ok(None);
        };
        let tag = tree.members(choice).next();
        let mut variants = Vec::new();
        for variant in tree.children(choice, gimli::DW_TAG_variant) {
            let Some(payload) = tree.members(variant).next() else {
                continue;
            };
            let tag = tag.filter(|_| variant.value.is_some());
            let mut fields = Vec::from_iter(tag.map(|it| tag_field(it, tree.extent(it))));
            for member in tree
                .type_of(payload)
                .into_iter()
                .flat_map(|it| tree.members(it))
            {
                fields.push(self.field(member, payload.name(), 0, 0)?);
            }
            variants.push(Variant {
                name: payload.name().to_owned(),
                tag: tag.and_then(|tag| tag_value(tree, variant, tag)),
                fields: padded(fields, whole.clone(), false),
            });
        }
        Ok(Some(variants))
    }
}

/// The value of `variant`, read as a number of the type that `typed` has.
fn tag_value(tree: &Tree, variant: &Node, typed: &Node) -> Option<String> {
    let integer = tree.type_of(typed)?;
    let unused_bits = 128 - 8 * tree.size_of(integer).clamp(1, 16);
    let at_top = variant.value? << unused_bits;
    Some(match integer.is_signed {
        true => (at_top.cast_signed() >> unused_bits).to_string(),
        false => (at_top >> unused_bits).to_string(),
    })
}

fn field_name(tree: &Tree, member: &Node) -> String {
    let name = member.name.as_deref().unwrap_or(Field::UNNAMED);
    let position = name
        .strip_prefix("__")
        .filter(|it| it.parse::<u32>().is_ok());
    position.filter(|_| tree.is_rust).unwrap_or(name).to_owned()
}

fn is_from_library(tree: &Tree, node: &Node) -> bool {
    let name = tree.qualified_name(node);
    let roots = ["std::", "core::", "alloc::", "hashbrown::", "__"];
    roots.iter().any(|root| name.starts_with(root))
}

fn base(subobject: &Subobject) -> Base {
    Base {
        name: subobject.class.name.clone(),
        offset: subobject.offset,
        size: subobject.class.data_size,
        is_virtual: subobject.is_virtual,
        depth: subobject.depth - 1,
    }
}

/// A field that no source declares.
fn added(name: &str, kind: FieldKind, extent: Range<u64>) -> Field {
    Field {
        name: name.to_owned(),
        kind,
        type_name: String::new(),
        owner: String::new(),
        offset: extent.start,
        size: extent.end - extent.start,
        bits: None,
        members: Vec::new(),
    }
}

/// `fields` in order, with padding wherever they leave some of `whole` unused.
fn padded(mut fields: Vec<Field>, whole: Range<u64>, is_union: bool) -> Vec<Field> {
    fields.sort_by_key(|it| (it.offset, it.bits.as_ref().map(|bits| bits.start), it.size));
    let starts: Vec<u64> = (fields.iter().filter(|it| it.size > 0).map(|it| it.offset)).collect();
    let mut padded = Vec::new();
    let mut end = whole.start;
    for mut field in fields {
        let later = &starts[starts.partition_point(|start| *start <= field.offset)..];
        let next = later.first().copied().unwrap_or(whole.end);
        // Under `[[no_unique_address]]`, the next field may use this one's unused bytes.
        if !is_union && field.bits.is_none() {
            field.size = field.size.min(next.saturating_sub(field.offset));
        }
        if field.offset > end {
            padded.push(added("padding", FieldKind::Padding, end..field.offset));
        }
        let extent = field.offset..field.offset + field.size;
        end = end.max(extent.end);
        if !field.members.is_empty() {
            field.members = self::padded(field.members, extent, field.kind == FieldKind::Union);
        }
        padded.push(field);
    }
    if end < whole.end {
        padded.push(added("padding", FieldKind::Padding, end..whole.end));
    }
    padded
}

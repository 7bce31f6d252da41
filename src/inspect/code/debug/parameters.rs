//! Whether a function's parameters can lead to a method table.
//!
//! A call through a table and a call through a structure's field can be the very same instructions,
//! when the pointers are already in the right registers. Only the types tell them apart.

use super::{Entry, Unit, inherited, referenced, symbol_name, text, visit};
use crate::Result;
use crate::inspect::binary::Binary;

/// What the types of one function's parameters allow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parameters {
    /// One is, or holds, a pointer to a Rust trait object.
    pub hold_trait_object: bool,
    /// One may point to an object whose first word points to a table.
    pub may_point_to_table_owner: bool,
}

impl Parameters {
    /// Those of the function called `mangled`; none if `binary` does not describe any.
    pub fn of(binary: &Binary, mangled: &str) -> Result<Option<Self>> {
        let mut found: Option<Self> = None;
        visit(&binary.debug_info()?, |unit, entry| {
            if entry.tag() != gimli::DW_TAG_subprogram
                || symbol_name(unit, entry).is_none_or(|name| name != mangled)
            {
                return;
            }
            let parameters = children(unit, entry, &[gimli::DW_TAG_formal_parameter]);
            for kind in parameters.iter().filter_map(|it| type_of(unit, it)) {
                let found = found.get_or_insert_default();
                found.hold_trait_object |= holds_trait_object(unit, &kind);
                found.may_point_to_table_owner |= match is_pointer(&kind) {
                    true => type_of(unit, &kind).is_none_or(|it| may_start_with_table(unit, &it)),
                    false => kind.has_children(),
                };
            }
        })?;
        Ok(found)
    }
}

fn holds_trait_object<'a>(unit: Unit<'_, 'a>, kind: &Entry<'a>) -> bool {
    let variants = [gimli::DW_TAG_variant_part, gimli::DW_TAG_variant];
    children(unit, kind, &variants)
        .iter()
        .any(|it| holds_trait_object(unit, it))
        || fields(unit, kind).iter().any(|field| {
            text(unit, field, gimli::DW_AT_name).is_some_and(|name| name == "vtable")
                || type_of(unit, field).is_some_and(|it| holds_trait_object(unit, &it))
        })
}

/// False only if the first word is declared as a pointer to something that is no table.
fn may_start_with_table<'a>(unit: Unit<'_, 'a>, kind: &Entry<'a>) -> bool {
    if is_pointer(kind) {
        return type_of(unit, kind).is_none_or(|it| may_be_table(unit, &it));
    }
    let offset = |field: &Entry| field.attr(gimli::DW_AT_data_member_location)?.udata_value();
    let mut first = (fields(unit, kind)
        .into_iter()
        .filter(|field| offset(field) == Some(0)))
    .filter_map(|field| type_of(unit, &field));
    kind.has_attr(gimli::DW_AT_containing_type)
        || first
            .next_back()
            .is_none_or(|it| may_start_with_table(unit, &it))
}

fn may_be_table<'a>(unit: Unit<'_, 'a>, kind: &Entry<'a>) -> bool {
    let is_function_pointer = |kind: &Entry<'a>| {
        type_of(unit, kind).is_some_and(|it| it.tag() == gimli::DW_TAG_subroutine_type)
    };
    let fields = fields(unit, kind);
    let types = fields.iter().filter_map(|field| type_of(unit, field));
    kind.has_attr(gimli::DW_AT_declaration)
        || is_function_pointer(kind)
        || 2 * types.filter(is_function_pointer).count() > fields.len()
}

fn is_pointer(kind: &Entry) -> bool {
    use gimli::{DW_TAG_pointer_type, DW_TAG_reference_type, DW_TAG_rvalue_reference_type};
    [
        DW_TAG_pointer_type,
        DW_TAG_reference_type,
        DW_TAG_rvalue_reference_type,
    ]
    .contains(&kind.tag())
}

/// The type that `entry` has or points to, less qualifiers and aliases.
fn type_of<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>) -> Option<Entry<'a>> {
    use gimli::{DW_TAG_const_type, DW_TAG_restrict_type, DW_TAG_typedef, DW_TAG_volatile_type};
    let kind = referenced(unit, inherited(unit, entry, gimli::DW_AT_type)?)?;
    let wrappers = [
        DW_TAG_const_type,
        DW_TAG_restrict_type,
        DW_TAG_typedef,
        DW_TAG_volatile_type,
    ];
    match wrappers.contains(&kind.tag()) {
        true => type_of(unit, &kind),
        false => Some(kind),
    }
}

fn fields<'a>(unit: Unit<'_, 'a>, kind: &Entry<'a>) -> Vec<Entry<'a>> {
    let mut fields = children(
        unit,
        kind,
        &[gimli::DW_TAG_member, gimli::DW_TAG_inheritance],
    );
    // A static member may have its own class as its type.
    fields.retain(|field| !field.has_attr(gimli::DW_AT_declaration));
    fields
}

fn children<'a>(unit: Unit<'_, 'a>, parent: &Entry<'a>, tags: &[gimli::DwTag]) -> Vec<Entry<'a>> {
    let read = || -> gimli::Result<Vec<Entry<'a>>> {
        let mut tree = unit.entries_tree(Some(parent.offset()))?;
        let (mut nodes, mut entries) = (tree.root()?.children(), Vec::new());
        while let Some(node) = nodes.next()? {
            entries.extend(
                tags.contains(&node.entry().tag())
                    .then(|| node.entry().clone()),
            );
        }
        Ok(entries)
    };
    read().unwrap_or_default()
}

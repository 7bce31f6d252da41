//! Where the parts of a type lie.

use serde::{Deserialize, Serialize};

/// The bytes of one type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The type, as it was asked for.
    pub name: String,
    /// The type with every alias resolved.
    pub full_name: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment in bytes.
    pub align: u64,
    /// Every base, direct or not, each before its own bases; virtual bases come last.
    pub bases: Vec<Base>,
    /// Own and inherited fields, table pointers and padding, by offset. Empty for a Rust enum.
    pub fields: Vec<Field>,
    /// The alternatives of a Rust enum.
    pub variants: Vec<Variant>,
}

/// The part of an object that is one of its bases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The base class.
    pub name: String,
    /// Bytes from the start of the whole object.
    pub offset: u64,
    /// Bytes up to the end of its last field, less its virtual bases; zero for an empty base.
    pub size: u64,
    /// Whether it is a virtual base.
    pub is_virtual: bool,
    /// Zero for a direct or virtual base, one for a base of that, and so on.
    pub depth: usize,
}

/// A run of bytes with one purpose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The name in the source; `vptr`, `tag` or `padding` for what the compiler adds.
    pub name: String,
    /// What the bytes are for.
    pub kind: FieldKind,
    /// The declared type; empty for padding.
    pub type_name: String,
    /// The class that declares it; for a table pointer, the outermost class that uses it.
    pub owner: String,
    /// Bytes from the start of the whole object.
    pub offset: u64,
    /// The bytes that it touches.
    pub size: u64,
    /// For a bit-field, its bits, counted from the lowest of the byte at `offset`.
    pub bits: Option<std::ops::Range<u64>>,
    /// Its own fields, where it is a small struct or a union.
    pub members: Vec<Field>,
}

/// What a [`Field`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldKind {
    /// Ordinary data.
    Data,
    /// A union, whose members share its bytes.
    Union,
    /// The address of a method table.
    TablePointer,
    /// What tells a Rust enum's variants apart.
    Tag,
    /// Unused bytes.
    Padding,
}

/// One alternative of a Rust enum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// Its name.
    pub name: String,
    /// The tag's value, in decimal. None if the variant is known by its data being valid (a niche).
    pub tag: Option<String>,
    /// Its tag, fields and padding, by offset.
    pub fields: Vec<Field>,
}

impl Layout {
    /// The field called `name`: `radius`, `centre.x`, or `B::x` where two bases have an `x`.
    /// As in C++, a class's own field hides an inherited one. In an enum, write `Variant::field`.
    pub fn field(&self, name: &str) -> Option<&Field> {
        let (owner, path) = name.rsplit_once("::").unwrap_or(("", name));
        let mut steps = path.split('.');
        let first = steps.next()?;
        let in_variants = self.variants.iter().flat_map(|variant| &variant.fields);
        let unnamed = self.fields.iter().filter(|it| it.name == Field::UNNAMED);
        let in_unnamed = unnamed.flat_map(|field| &field.members);
        let named: Vec<&Field> = (self.fields.iter().chain(in_variants).chain(in_unnamed))
            .filter(|field| field.name == first && (owner.is_empty() || field.owner == owner))
            .collect();
        let field = match named[..] {
            [only] => only,
            _ => named.into_iter().find(|it| it.owner == self.full_name)?,
        };
        steps.try_fold(field, |field, step| {
            field.members.iter().find(|member| member.name == step)
        })
    }

    /// The offset of the [`field`](Self::field), or else of the base, called `name`.
    ///
    /// # Panics
    /// If there is not exactly one.
    #[track_caller]
    pub fn offset_of(&self, name: &str) -> u64 {
        let bases: Vec<&Base> = self.bases.iter().filter(|it| it.name == name).collect();
        match (self.field(name), &bases[..]) {
            (Some(field), _) => field.offset,
            (None, [base]) => base.offset,
            _ => panic!("`{}` has no single field or base `{name}`", self.name),
        }
    }

    /// The offset of each pointer to a method table.
    pub fn table_pointers(&self) -> Vec<u64> {
        (Field::leaves(&self.fields).into_iter())
            .filter(|(_, field)| field.kind == FieldKind::TablePointer)
            .map(|(_, field)| field.offset)
            .collect()
    }

    /// How many bytes are unused; in a Rust enum, by the variant that leaves the fewest.
    pub fn padding(&self) -> u64 {
        let unused = |fields: &[Field]| {
            let leaves = Field::leaves(fields).into_iter().map(|(_, field)| field);
            let padding = leaves.filter(|field| field.kind == FieldKind::Padding);
            padding.map(|field| field.size).sum()
        };
        let by_variant = self.variants.iter().map(|it| unused(&it.fields));
        by_variant.min().unwrap_or_else(|| unused(&self.fields))
    }
}

impl Field {
    /// The name of an anonymous union or struct.
    pub const UNNAMED: &str = "(unnamed)";

    /// `fields`, with each struct replaced by its members, under dotted names. Unions stay whole.
    pub fn leaves(fields: &[Field]) -> Vec<(String, &Field)> {
        let mut leaves = Vec::new();
        for field in fields {
            if field.members.is_empty() || field.kind == FieldKind::Union {
                leaves.push((field.name.clone(), field));
                continue;
            }
            for (path, leaf) in Self::leaves(&field.members) {
                leaves.push(match leaf.kind {
                    FieldKind::Padding => (path, leaf),
                    _ => (format!("{}.{path}", field.name), leaf),
                });
            }
        }
        leaves
    }
}

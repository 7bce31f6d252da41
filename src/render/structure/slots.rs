//! A table's words as cards, each with the code that it points at.

use super::canvas::{Canvas, Card, Columns, Look, Point};
use super::plain_table;
use crate::inspect::structure::{Entry, Method, Origin, Slot, Vtable};

/// Between a slot and its code.
const ARROW: f64 = 28.0;
/// Between one piece of code and the next.
const CODE_GAP: f64 = 4.0;

/// One word of a table.
pub struct Row {
    pub offset: i64,
    pub slot: Card,
    pub code: Option<Card>,
}

/// The widths that the rows of one table, or of one column of tables, share.
#[derive(Clone, Copy)]
pub struct Widths {
    pub slot: Columns,
    code: Option<Columns>,
}

impl Widths {
    pub fn fitting<'a>(rows: impl Iterator<Item = &'a Row> + Clone, widest: usize) -> Self {
        let code = rows.clone().filter_map(|row| row.code.as_ref());
        Self {
            slot: Columns::fitting(rows.map(|row| &row.slot), 16, widest),
            code: (code.clone().next()).map(|_| Columns::fitting(code, 8, widest)),
        }
    }

    pub fn width(self) -> f64 {
        self.slot.width() + self.code.map_or(0.0, |code| ARROW + code.width())
    }
}

impl Row {
    pub fn new(offset: i64, slot: Card, code: Option<Card>) -> Self {
        let slot = slot.at(format!("{offset:+}"));
        Self { offset, slot, code }
    }

    pub fn of(vtable: &Vtable, slot: &Slot) -> Self {
        if let Entry::Supertrait(index) = slot.entry {
            let name = format!("table for {}", vtable.tables[index].seen_as);
            return Self::new(
                slot.offset,
                Card::new(name, "supertrait", Look::Pointer),
                None,
            );
        }
        Self::of_entry(slot.offset, &slot.entry, vtable.as_trait.is_some())
    }

    pub fn of_entry(offset: i64, entry: &Entry, is_rust: bool) -> Self {
        let header =
            |name: &str, value: &dyn ToString| Card::new(name, value.to_string(), Look::Header);
        let code = |name: &String| Card::new(name, "", Look::Code);
        let (slot, code) = match entry {
            Entry::Method(method) => (method_card(method, is_rust), code_card(method)),
            Entry::OffsetToTop(distance) => (header("offset to top", distance), None),
            Entry::TypeInfo(class) => (
                header("type_info", &class.as_deref().unwrap_or("null")),
                None,
            ),
            Entry::VirtualBaseOffset(base, distance) => {
                (header(&format!("offset to base {base}"), distance), None)
            }
            Entry::VirtualCallOffset(method, distance) => {
                (header(&format!("this offset for {method}"), distance), None)
            }
            Entry::Drop(None) => (header("drop", &"null"), None),
            Entry::Drop(Some(function)) => (header("drop", &""), Some(code(function))),
            Entry::Size(size) => (header("size", size), None),
            Entry::Align(align) => (header("align", align), None),
            Entry::Supertrait(_) => (
                Card::new("table pointer", "supertrait", Look::Pointer),
                None,
            ),
            Entry::Vacant => (Card::new("vacant", "", Look::Unused), None),
        };
        Self::new(offset, slot, code)
    }

    pub fn height(&self, widths: Widths) -> f64 {
        let code = self.code.as_ref().zip(widths.code);
        let code = code.map_or(0.0, |(card, columns)| card.height(columns) + CODE_GAP);
        self.slot.height(widths.slot).max(code)
    }

    pub fn draw(&self, canvas: &mut Canvas, (x, y): Point, widths: Widths, height: f64) {
        canvas.card(&self.slot, (x, y), widths.slot, height);
        if let Some((code, columns)) = self.code.as_ref().zip(widths.code) {
            let (edge, middle) = (x + widths.slot.width(), y + height / 2.0);
            let own_height = code.height(columns);
            canvas.card(
                code,
                (edge + ARROW, middle - own_height / 2.0),
                columns,
                own_height,
            );
            canvas.curve((edge, middle), (edge + ARROW, middle));
        }
    }
}

/// `rows` as plain text.
pub fn text(title: String, rows: impl Iterator<Item = Row>) -> String {
    let cells = |Row { slot, code, .. }| {
        let code = code.unwrap_or_default();
        let (mark, value) = match slot.look {
            Look::Header => (String::new(), slot.detail),
            _ => (slot.detail, String::new()),
        };
        let holds = [value, code.name, code.detail].join(" ").trim().to_owned();
        vec![slot.offset, slot.name, mark, holds]
    };
    plain_table(
        title,
        &["offset", "slot", "mark", "holds"],
        rows.map(cells).collect(),
    )
}

fn method_card(method: &Method, is_rust: bool) -> Card {
    let (origin, look) = match method.origin {
        Origin::Inherited if is_rust => ("default".into(), Look::Plain),
        Origin::Unused => ("null".into(), Look::Unused),
        origin @ Origin::Inherited => (origin.to_string(), Look::Plain),
        origin @ (Origin::Overridden | Origin::Implemented) => (origin.to_string(), Look::Replaced),
        origin @ Origin::New => (origin.to_string(), Look::Added),
        origin @ (Origin::Pure | Origin::Deleted) => (origin.to_string(), Look::Unused),
    };
    Card::new(&method.signature, origin, look)
}

fn code_card(method: &Method) -> Option<Card> {
    let function = method.function.as_ref()?;
    let Some(thunk) = method.thunk else {
        return Some(Card::new(function, "", Look::Code));
    };
    let mut moves = Vec::new();
    if thunk.this != 0 || thunk.looked_up_at.is_some() {
        let source = thunk.looked_up_at.map(|offset| format!(" (slot {offset})"));
        moves.push(format!(
            "this {:+}{}",
            thunk.this,
            source.unwrap_or_default()
        ));
    }
    moves.extend(thunk.moves_result.then(|| "moves the result".to_owned()));
    Some(Card::new(
        format!("thunk: {},", moves.join(", ")),
        format!("then {function}"),
        Look::Thunk,
    ))
}

//! Values of the running program, and the tables that they share.

use super::canvas::{Canvas, Card, Columns, Look, Weight};
use super::slots::{self, Row, Widths};
use super::{count, draw_notes};
use crate::inspect::cpu::{self, WORD};
use crate::inspect::structure::{Entry, Likeness, LiveObjects, LiveSlot, LiveTable};

/// Objects past this many are counted, but not drawn or listed one by one.
const MOST_OBJECTS: usize = 16;
const ARROW_ROOM: f64 = 110.0;

pub fn picture(live: &LiveObjects) -> Canvas {
    let mut canvas = Canvas::default();
    let card = |(index, table): (usize, &usize)| {
        Card::new(
            format!("[{index}]"),
            format!("table {}", table + 1),
            Look::Pointer,
        )
    };
    let mut cards: Vec<Card> = live
        .objects
        .iter()
        .enumerate()
        .take(MOST_OBJECTS)
        .map(card)
        .collect();
    if live.objects.len() > MOST_OBJECTS {
        let more = format!("{} more", live.objects.len() - MOST_OBJECTS);
        cards.push(Card::new(more, "", Look::Unused));
    }
    let columns = Columns::fitting(&cards, 18, 24);
    let tables: Vec<Vec<Row>> = live.tables.iter().map(rows).collect();
    let widths = Widths::fitting(tables.iter().flatten(), 44);
    let (x, width) = (columns.width() + ARROW_ROOM, widths.width().max(320.0));
    let (mut y, mut arrivals) = (0.0, Vec::new());
    for ((heading, place), rows) in captions(live).zip(&tables) {
        y = canvas.paragraph(&heading, (x, y), width, Weight::Bold);
        y = canvas.paragraph(&place, (x, y), width, Weight::Faint) + 5.0;
        arrivals.push(y + rows[0].height(widths) / 2.0);
        for row in rows {
            row.draw(&mut canvas, (x, y), widths, row.height(widths));
            y += row.height(widths);
        }
        y += 16.0;
    }
    let width = columns.width();
    y = canvas.paragraph(
        &format!("&{}", live.seen_as),
        (0.0, 0.0),
        width,
        Weight::Bold,
    );
    y = canvas.paragraph(
        &count(live.objects.len() as u64, "object"),
        (0.0, y),
        width,
        Weight::Faint,
    ) + 5.0;
    for (index, card) in cards.iter().enumerate() {
        let height = card.height(columns) + 8.0;
        canvas.card(card, (0.0, y), columns, height);
        if index < MOST_OBJECTS {
            canvas.curve(
                (width, y + height / 2.0),
                (x, arrivals[live.objects[index]]),
            );
        }
        y += height;
    }
    draw_notes(&mut canvas, &notes(live));
    canvas
}

pub fn text(live: &LiveObjects) -> String {
    let objects = count(live.objects.len() as u64, "object");
    let tables = count(live.tables.len() as u64, "table");
    let mut parts = vec![format!("{objects} seen as {}, {tables}", live.seen_as)];
    let listed = live.objects.iter().enumerate().take(MOST_OBJECTS);
    parts.extend(listed.map(|(index, table)| format!("[{index}] -> table {}", table + 1)));
    for ((heading, place), table) in captions(live).zip(&live.tables) {
        parts.push(slots::text(
            format!("{heading} ({place})"),
            rows(table).into_iter(),
        ));
    }
    parts.extend(notes(live));
    parts.join("\n")
}

/// Two lines above each table.
fn captions(live: &LiveObjects) -> impl Iterator<Item = (String, String)> {
    let mut users = vec![0; live.tables.len()];
    for table in &live.objects {
        users[*table] += 1;
    }
    let spans_libraries = live.tables.iter().any(|table| table.library > 0);
    live.tables.iter().enumerate().map(move |(index, table)| {
        let mut heading = format!("table {}", index + 1);
        heading.extend(table.type_name.as_ref().map(|name| format!(": {name}")));
        heading.extend(table.likeness.map(|likeness| match likeness {
            Likeness::CopyOf(first) => format!(", a copy of table {}", first + 1),
            Likeness::SameContentsAs(first) => format!(", reads like table {}", first + 1),
        }));
        let mut place = format!("used by {}", count(users[index], "object"));
        place.extend(spans_libraries.then(|| format!(", in library {}", table.library + 1)));
        (heading, place)
    })
}

fn rows(table: &LiveTable) -> Vec<Row> {
    let drop = match table.has_drop {
        Some(true) => "code",
        Some(false) => "null",
        None => "",
    };
    let mut rows = vec![
        Row::new(0, Card::new("drop", drop, Look::Header), None),
        Row::of_entry(WORD, &Entry::Size(table.size), true),
        Row::of_entry(2 * WORD, &Entry::Align(table.align), true),
    ];
    for (index, slot) in (3..).zip(&table.slots) {
        let offset = index * WORD;
        rows.push(match slot {
            LiveSlot::Supertrait => Row::of_entry(offset, &Entry::Supertrait(0), true),
            LiveSlot::Vacant => Row::of_entry(offset, &Entry::Vacant, true),
            LiveSlot::Method {
                name,
                function,
                sharers,
            } => {
                let code = match (function, sharers) {
                    (Some(function), _) => function.clone(),
                    (None, 2..) => format!("code shared by {sharers} slots"),
                    (None, _) => "code".into(),
                };
                let slot = Card::new(name.as_deref().unwrap_or("(a method)"), "", Look::Plain);
                Row::new(offset, slot, Some(Card::new(code, "", Look::Code)))
            }
        });
    }
    rows
}

fn notes(live: &LiveObjects) -> Vec<String> {
    let tables = || live.tables.iter();
    let is_twin_nearby = |table: &LiveTable| match table.likeness {
        Some(Likeness::CopyOf(first) | Likeness::SameContentsAs(first)) => {
            live.tables[first].library == table.library
        }
        None => false,
    };
    let is_unsure = |slot: &LiveSlot| matches!(slot, LiveSlot::Method { function: None, .. });
    let notes = [
        (
            cpu::UNSUPPORTED.is_some(),
            "Only on x86-64 can the end of a live table be found, so its methods are left out. %vtable names every slot.",
        ),
        (
            tables().any(|table| table.library > 0),
            "Each Rust cell is a library of its own, with its own copy of every table that it uses. \
             So values of one type, made in two cells, have different table addresses.",
        ),
        (
            tables().any(is_twin_nearby),
            "Tables that read alike are either copies, which rustc makes for each codegen unit, \
             or belong to types whose code is equal.",
        ),
        (
            tables().flat_map(|table| &table.slots).any(is_unsure),
            "The optimiser merges equal functions and keeps one name, so a name that may be \
             another's is left out. %vtable names every slot.",
        ),
    ];
    (notes.into_iter().filter(|(applies, _)| *applies))
        .map(|(_, note)| note.to_owned())
        .collect()
}

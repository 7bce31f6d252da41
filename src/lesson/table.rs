//! A table of any rows.

use super::View;
use crate::display::{Artifact, Show};
use serde::{Deserialize, Serialize};
use std::fmt::Display;

/// Rows under a header, shown as a table when they end a cell.
///
/// ```
/// use dispatch_lab::lesson::Table;
///
/// let table = Table::new("Sizes", ["type", "bytes"])
///     .row(("u8", size_of::<u8>()))
///     .rows([("u16", 2), ("u32", 4)])
///     .note("On every platform.");
/// assert_eq!(table.rows[0], ["u8", "1"]);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use = "end the cell with the table, or pass it to `show`"]
pub struct Table {
    /// A line above the table; may be empty.
    pub title: String,
    /// The name of each column.
    pub header: Vec<String>,
    /// The cells, row by row.
    pub rows: Vec<Vec<String>>,
    /// Sentences below the table.
    pub notes: Vec<String>,
}

impl Table {
    /// A table with no rows yet.
    pub fn new(title: impl Display, header: impl Row) -> Self {
        Self {
            title: title.to_string(),
            header: header.into_cells(),
            rows: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds a row.
    ///
    /// # Panics
    /// If it is not as wide as the header.
    #[track_caller]
    pub fn row(mut self, row: impl Row) -> Self {
        self.push(row.into_cells());
        self
    }

    /// Adds rows, each as [`row`](Self::row) does.
    #[track_caller]
    pub fn rows(mut self, rows: impl IntoIterator<Item: Row>) -> Self {
        for row in rows {
            self.push(row.into_cells());
        }
        self
    }

    /// Adds a sentence below the table.
    pub fn note(mut self, note: impl Display) -> Self {
        self.notes.push(note.to_string());
        self
    }

    #[track_caller]
    fn push(&mut self, cells: Vec<String>) {
        assert!(
            cells.len() == self.header.len(),
            "the row {cells:?} needs one cell for each of the columns {:?}",
            self.header
        );
        self.rows.push(cells);
    }
}

impl Show for Table {
    fn artifact(&self) -> Artifact {
        Artifact::Lesson(View::Table(self.clone()))
    }
}

/// A row of a [`Table`]: an array, a `Vec` or a tuple of up to eight values that can be displayed.
pub trait Row {
    /// The text of each cell.
    fn into_cells(self) -> Vec<String>;
}

impl<T: Display> Row for Vec<T> {
    fn into_cells(self) -> Vec<String> {
        self.iter().map(T::to_string).collect()
    }
}

impl<T: Display, const N: usize> Row for [T; N] {
    fn into_cells(self) -> Vec<String> {
        Vec::from(self).into_cells()
    }
}

macro_rules! tuple_row {
    ($($cell:ident $index:tt),+) => {
        impl<$($cell: Display),+> Row for ($($cell,)+) {
            fn into_cells(self) -> Vec<String> {
                vec![$(self.$index.to_string()),+]
            }
        }
    };
}

tuple_row!(A 0);
tuple_row!(A 0, B 1);
tuple_row!(A 0, B 1, C 2);
tuple_row!(A 0, B 1, C 2, D 3);
tuple_row!(A 0, B 1, C 2, D 3, E 4);
tuple_row!(A 0, B 1, C 2, D 3, E 4, F 5);
tuple_row!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
tuple_row!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);

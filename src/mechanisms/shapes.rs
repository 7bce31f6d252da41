//! The shapes, with three ways to find the right `draw`: a table, a tag and a chain of type tests.
//!
//! Only the table serves a shape that is written later:
//!
//! ```
//! use dispatch_lab::mechanisms::shapes::{TShape, draw_by_type_test, flash};
//!
//! struct TDot;
//! impl TShape for TDot {
//!     fn draw(&self) -> String { "a dot".into() }
//!     fn position(&self) -> (i32, i32) { (1, 2) }
//! }
//!
//! assert_eq!(flash(&TDot), ["a dot", "nothing at (1, 2)"]);
//! assert_eq!(draw_by_type_test(&TDot), None);
//! ```

use std::any::Any;
use std::f64::consts::PI;

/// Something on a screen. Each method returns a description of what the screen then shows.
pub trait TShape {
    /// Takes the shape off the screen.
    fn hide(&self) -> String {
        format!("nothing at {:?}", self.position())
    }

    /// Draws the shape.
    fn draw(&self) -> String;

    /// Puts the shape on the screen.
    fn show(&self) -> String {
        format!("{} at {:?}", self.draw(), self.position())
    }

    /// Its `x` and `y`. A trait has no fields, so this stands for those of the C++ base class.
    fn position(&self) -> (i32, i32);
}

/// Something with an area: an operation cheap enough that its dispatch can be timed.
pub trait Area {
    /// The area.
    fn area(&self) -> f64;
}

/// A circle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TCircle {
    /// Across.
    pub x: i32,
    /// Down.
    pub y: i32,
    /// From the centre to the edge.
    pub radius: i32,
}

impl TShape for TCircle {
    fn draw(&self) -> String {
        format!("a circle of radius {}", self.radius)
    }

    fn position(&self) -> (i32, i32) {
        (self.x, self.y)
    }
}

impl Area for TCircle {
    #[inline]
    fn area(&self) -> f64 {
        PI * f64::from(self.radius).powi(2)
    }
}

/// A square.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TSquare {
    /// Across.
    pub x: i32,
    /// Down.
    pub y: i32,
    /// The length of a side.
    pub height: i32,
}

impl TSquare {
    /// Turns the square. This is not part of [`TShape`], so a `dyn TShape` cannot reach it.
    pub fn rotate(&self, degrees: i32) -> String {
        format!("{} turned by {degrees} degrees", self.draw())
    }
}

impl TShape for TSquare {
    fn draw(&self) -> String {
        format!("a square of height {}", self.height)
    }

    fn position(&self) -> (i32, i32) {
        (self.x, self.y)
    }
}

impl Area for TSquare {
    #[inline]
    fn area(&self) -> f64 {
        f64::from(self.height).powi(2)
    }
}

/// A star: the latecomer, which [`ClosedShape`] and [`draw_by_type_test`] know nothing of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TStar {
    /// Across.
    pub x: i32,
    /// Down.
    pub y: i32,
    /// How many points it has.
    pub points: i32,
}

impl TShape for TStar {
    fn draw(&self) -> String {
        format!("a star with {} points", self.points)
    }

    fn position(&self) -> (i32, i32) {
        (self.x, self.y)
    }
}

/// Draws a shape and hides it again. It is compiled once, for all shapes that there will ever be.
pub fn flash(shape: &dyn TShape) -> [String; 2] {
    [shape.draw(), shape.hide()]
}

/// Draws `shape` by trying each type in turn; `None` for a type that is not in the chain.
pub fn draw_by_type_test(shape: &dyn Any) -> Option<String> {
    if let Some(circle) = shape.downcast_ref::<TCircle>() {
        return Some(circle.draw());
    }
    shape.downcast_ref::<TSquare>().map(TSquare::draw)
}

/// A tagged union of the first two shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClosedShape {
    /// A circle.
    Circle(TCircle),
    /// A square.
    Square(TSquare),
}

impl TShape for ClosedShape {
    fn draw(&self) -> String {
        match self {
            Self::Circle(circle) => circle.draw(),
            Self::Square(square) => square.draw(),
        }
    }

    fn position(&self) -> (i32, i32) {
        match self {
            Self::Circle(circle) => circle.position(),
            Self::Square(square) => square.position(),
        }
    }
}

impl Area for ClosedShape {
    #[inline]
    fn area(&self) -> f64 {
        match self {
            Self::Circle(circle) => circle.area(),
            Self::Square(square) => square.area(),
        }
    }
}

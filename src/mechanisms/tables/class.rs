//! A class as its author declares it.

use std::alloc::Layout;

/// Every destructor goes by this name, so that one overrides another.
pub(super) const DESTRUCTOR: &str = "~";

/// The declaration of one class. Bases, fields and methods each keep the order of the calls.
#[derive(Clone, Debug)]
#[must_use = "add the class to a `Hierarchy`"]
pub struct Class {
    pub(super) name: String,
    pub(super) bases: Vec<String>,
    pub(super) fields: Vec<(String, Layout)>,
    pub(super) methods: Vec<Method>,
}

#[derive(Clone, Debug)]
pub(super) struct Method {
    pub(super) name: String,
    pub(super) pure: bool,
}

impl Class {
    /// An empty class.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            bases: Vec::new(),
            fields: Vec::new(),
            methods: Vec::new(),
        }
    }

    /// Derives from these classes.
    pub fn bases(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.bases.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds a field with the size and alignment of `T`: `i32` for an `int`, `u8` for a `char`.
    pub fn field<T>(mut self, name: &str) -> Self {
        const { assert!(size_of::<T>() > 0, "a C++ field takes at least one byte") };
        self.fields.push((name.into(), Layout::new::<T>()));
        self
    }

    /// Declares virtual methods. One that has the name of an inherited method overrides it.
    pub fn methods(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        let declare = |class: Self, name: _| class.declare(Into::into(name), false);
        names.into_iter().fold(self, declare)
    }

    /// Declares a virtual method `= 0`.
    pub fn pure_method(self, name: &str) -> Self {
        self.declare(name.into(), true)
    }

    /// Declares a virtual destructor, which takes two slots: one destroys, the other also frees.
    pub fn virtual_destructor(self) -> Self {
        self.declare(DESTRUCTOR.into(), false)
    }

    fn declare(mut self, name: String, pure: bool) -> Self {
        self.methods.push(Method { name, pure });
        self
    }
}

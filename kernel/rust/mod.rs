//! Plain Rust cells. The only code that knows evcxr.

mod lexical;

pub use lexical::{completeness, ends_a_statement, is_identifier};

use crate::interpreter::outlet::Outlet;
use crate::interpreter::{Bundle, Completions, Failure, Options};
use dispatch_lab::process::Cancel;
use dispatch_lab::toolchain::{Cache, Companion, Compiler, Source, Workspace};

pub fn prebuild(cache: &Cache, cancel: &Cancel) -> dispatch_lab::Result<()> {
    Companion::build(cache, &Compiler::rustc()?, cancel).map(drop)
}

pub fn is_prebuilt(cache: &Cache) -> bool {
    Compiler::rustc().is_ok_and(|rustc| Companion::cached(cache, &rustc).is_some())
}

pub struct Engine;

fn absent<T>() -> Result<T, Failure> {
    Err(Failure::usage("Plain Rust cells are not built yet."))
}

impl Engine {
    pub fn new(_: &std::path::Path, _: &Options, _: &Workspace) -> Result<Self, Failure> {
        Ok(Self)
    }
    pub fn execute(&mut self, _: &str, _: &mut Outlet) -> Result<(), Failure> {
        absent()
    }
    pub fn bind(&mut self, _: &str, _: &str, _: &[u8], _: &mut Outlet) -> Result<(), Failure> {
        absent()
    }
    pub fn definitions_as_source(&mut self, _: &mut Outlet) -> Result<Source, Failure> {
        absent()
    }
    pub fn complete(&mut self, _: &str, _: usize) -> Result<Completions, Failure> {
        absent()
    }
    pub fn inspect(&mut self, _: &str, _: usize) -> Result<Option<Bundle>, Failure> {
        absent()
    }
    pub fn defined_names(&self) -> impl Iterator<Item = String> {
        std::iter::empty()
    }
    pub fn compiler_used(&self) -> Option<(String, Vec<String>)> {
        None
    }
}

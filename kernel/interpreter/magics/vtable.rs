//! `%vtable`.

use super::Magic;
use super::layout::{Arguments, inspect};
use clap::CommandFactory;
use dispatch_lab::inspect::structure::vtables;

pub(super) const MAGIC: Magic = Magic {
    name: "%vtable",
    command: || {
        Arguments::command().about(
            "Draw the method tables of some types, slot by slot. In Rust, TYPE is `Circle as Shape`",
        )
    },
    run: |call, context| {
        let vtables = inspect(call, context, vtables)?;
        context.show(&vtables)?;
        context.bind(call, &vtables)
    },
};

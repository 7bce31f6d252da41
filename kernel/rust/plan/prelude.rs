//! The names of the companion crate's prelude. Loading that crate takes time, so a program gets it
//! only if it mentions one.

use crate::rust::syntax::Names;
use crate::rust::syntax::lexical::tokens;
use dispatch_lab::toolchain::Companion;
use std::sync::LazyLock;

const START: &str = "pub mod prelude {";

/// What the `use` lines of each `prelude` module end in, as the crate's own source has them.
pub fn names() -> &'static Names {
    static NAMES: LazyLock<Names> = LazyLock::new(|| {
        let modules =
            Companion::sources().filter_map(|text| text.split_once(START)?.1.split_once("\n}"));
        let mut names = Names::new();
        for (module, _) in modules {
            let tokens = tokens(module);
            let last = tokens
                .windows(2)
                .filter(|pair| [",", ";", "}"].contains(&pair[1].text));
            let last = last.filter(|pair| pair[0].kind.is_any_identifier());
            names.extend(last.map(|pair| pair[0].text.to_owned()));
        }
        // Every program has this one.
        names.remove("black_box");
        names
    });
    &NAMES
}

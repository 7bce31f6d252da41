//! Letting padding move a file's code, and checking that it did.

use crate::Result;
use crate::measure::sampler::distinct_placements;
use crate::toolchain::{Built, Entry, Key, Made, Source, Workspace};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::io;
use std::ops::Range;

/// g++ 15 aligns some loops to 64 bytes, and so their whole section, which would swallow the
/// padding. GNU ld would also put hot and start-up code in front of it.
const SCRIPT: &str = "SECTIONS { .text : SUBALIGN(16) { *(.text .text.*) } } INSERT AFTER .init;\n";
const SCRIPT_NAME: &str = "placement.ld";

/// A linker script that keeps code in the order given, aligned to 16 bytes and no more.
pub(super) struct Script(Entry);

/// Where the code of one program lies.
pub(super) struct CodeMap {
    entry: u64,
    /// By name, so that the programs of one file have them in the same order.
    functions: Vec<Range<u64>>,
    end_of_code: u64,
}

impl Script {
    /// `None` if the file has a say in its alignment or its linking: that is part of the experiment.
    pub fn for_file(workspace: &Workspace, source: &Source) -> Result<Option<Self>> {
        // An object does not record who asked for an alignment, so this goes by what was written.
        let is_choice = |flag: &String| {
            flag.contains("align-")
                || flag.contains("-alignment=")
                || flag.starts_with("-T")
                || flag.starts_with("--ld-path")
                || (flag.strip_prefix("-fuse-ld=")).is_some_and(|it| !["bfd", "lld"].contains(&it))
        };
        let has_choice = |file: &Source| {
            let attributes = ["aligned(", "aligned__(", "align-functions", "align-loops"];
            let text: String = file.text.split_whitespace().collect();
            file.flags.iter().any(is_choice) || attributes.iter().any(|it| text.contains(it))
        };
        let linked = source.with.iter().flat_map(|name| workspace.source(name));
        if linked.chain([source]).any(has_choice) {
            return Ok(None);
        }
        let key = Key::new("linker script").with(SCRIPT);
        let entry = workspace.cache().get_or_make(&key, |folder| {
            std::fs::write(folder.join(SCRIPT_NAME), SCRIPT)?;
            Ok(Made::default())
        })?;
        Ok(Some(Self(entry)))
    }

    pub fn flags(&self) -> [String; 2] {
        let path = self.0.folder().join(SCRIPT_NAME);
        ["-T".into(), path.display().to_string()]
    }
}

impl CodeMap {
    pub fn read(program: &Built) -> Result<Self> {
        let bytes = std::fs::read(&program.path)?;
        let file = object::File::parse(&*bytes).map_err(io::Error::other)?;
        let mut functions: Vec<_> = (file.symbols())
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
            .map(|symbol| (symbol.name_bytes().ok(), symbol.address(), symbol.size()))
            .collect();
        functions.sort();
        let code = file.section_by_name(".text");
        Ok(Self {
            entry: file.entry(),
            functions: Vec::from_iter(
                functions
                    .iter()
                    .map(|&(_, start, size)| start..start + size),
            ),
            end_of_code: code.map_or(0, |code| code.address() + code.size()),
        })
    }
}

/// How many placements the function that moved least had, among those that `ran`. That holds
/// distances from the entry point of the first program, some of which may lead into libraries.
pub(super) fn count(maps: &[CodeMap], ran: &[u64]) -> usize {
    let first = &maps[0];
    let mut ran = Vec::from_iter(
        ran.iter()
            .map(|distance| first.entry.wrapping_add(*distance)),
    );
    ran.sort_unstable();
    let has_run = |function: &Range<u64>| {
        let next = ran.get(ran.partition_point(|address| *address < function.start));
        next.is_some_and(|address| function.contains(address))
    };
    let placements = |index: usize| {
        distinct_placements(
            maps.iter()
                .filter_map(|map| Some(map.functions.get(index)?.start)),
        )
    };
    let functions = (0..first.functions.len()).filter(|index| has_run(&first.functions[*index]));
    // A stripped program shows only whether the padding came through to the end.
    (functions.map(placements).min())
        .unwrap_or_else(|| distinct_placements(maps.iter().map(|map| map.end_of_code)))
}

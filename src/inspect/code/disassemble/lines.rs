//! Which of the user's lines each instruction comes from.

use crate::Result;
use crate::inspect::binary::Binary;
use crate::inspect::code::debug::{DebugReader, Frame};
use crate::inspect::code::find::Finder;
use crate::inspect::code::{Assembly, SourceLine};
use crate::inspect::cpu::Decoded;
use std::collections::{BTreeSet, HashMap};

/// A function of up to this many lines is quoted whole, with the lines that have no instructions.
const LONGEST_QUOTED: u32 = 30;

/// The text of the user's files, read as it is needed.
struct Files<'a> {
    finder: &'a Finder<'a>,
    lines: HashMap<String, Vec<String>>,
}

/// Ties each instruction to the innermost of its lines that is in one of the user's files.
pub fn add(
    assembly: &mut Assembly,
    code: &[Decoded],
    finder: &Finder,
    binary: &Binary,
) -> Result<()> {
    let info = binary.debug_info()?;
    let reader = DebugReader::new(&info)?;
    let frames = code
        .iter()
        .map(|instruction| reader.frames(instruction.address));
    let frames: Vec<Vec<Frame>> = frames.collect::<Result<_>>()?;
    let mut files = Files {
        finder,
        lines: HashMap::new(),
    };
    let mut innermost =
        |frames: &Vec<Frame>| frames.iter().find_map(|it| files.line(&it.file, it.line));
    let lines: Vec<Option<SourceLine>> = frames.iter().map(&mut innermost).collect();

    let mut source: BTreeSet<SourceLine> = lines.iter().flatten().cloned().collect();
    let outermost = frames.iter().filter_map(|frames| frames.last());
    if let Some(last) = outermost.max_by_key(|frame| frame.line)
        && let Some(first) = last
            .function_line
            .filter(|first| last.line < first + LONGEST_QUOTED)
    {
        source.extend((first..=last.line).filter_map(|number| files.line(&last.file, number)));
    }
    assembly.source = source.into_iter().collect();
    for (instruction, line) in assembly.instructions.iter_mut().zip(&lines) {
        instruction.line = line
            .as_ref()
            .and_then(|it| assembly.source.binary_search(it).ok());
    }

    let inlined = frames.iter().flat_map(|frames| frames.iter().rev().skip(1));
    let inlined: BTreeSet<&str> = inlined.map(|frame| frame.function.as_str()).collect();
    let paths: BTreeSet<String> = inlined
        .iter()
        .map(|it| finder.namer.function(it).path)
        .collect();
    assembly.inlined = paths.into_iter().collect();
    Ok(())
}

impl Files<'_> {
    /// None unless `file` is the user's: one of the workspace's, or one in its folder.
    fn line(&mut self, file: &str, number: u32) -> Option<SourceLine> {
        let builder = &self.finder.builder;
        let lines = self.lines.entry(file.to_owned()).or_insert_with(|| {
            let mut sources = [&builder.source]
                .into_iter()
                .chain(builder.workspace.sources());
            let text = match sources.find(|source| source.name() == file) {
                Some(source) => source.text.clone(),
                None if file.starts_with('/') => String::new(),
                None => std::fs::read_to_string(builder.workspace.folder().join(file))
                    .unwrap_or_default(),
            };
            text.lines()
                .map(|line| line.trim_end().to_owned())
                .collect()
        });
        Some(SourceLine {
            text: lines.get((number as usize).checked_sub(1)?)?.clone(),
            file: file.to_owned(),
            number,
        })
    }
}

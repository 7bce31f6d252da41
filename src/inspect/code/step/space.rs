//! The memory of the traced program, and which file each part of it comes from.

use super::tracee::memory_of;
use crate::inspect::binary::Binary;
use crate::inspect::cpu::{LONGEST_INSTRUCTION, WORD};
use object::{Object, ObjectSegment};
use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// One stopped thread's view of memory.
pub struct Space<'a> {
    memory: File,
    program: &'a Binary,
    /// By address.
    modules: Vec<Module>,
    mappings: Vec<Range<u64>>,
}

/// The program, or one of its shared libraries.
struct Module {
    path: PathBuf,
    range: Range<u64>,
    is_program: bool,
    /// Read when it is first needed.
    library: OnceCell<Option<Binary>>,
    bias: OnceCell<u64>,
}

/// An address within a file.
#[derive(Clone, Copy)]
pub struct Spot<'a> {
    pub binary: &'a Binary,
    /// As the file has it.
    pub address: u64,
    pub is_program: bool,
}

impl<'a> Space<'a> {
    /// The memory of `thread`, which runs `program`.
    pub fn of(thread: i32, program: &'a Binary) -> io::Result<Self> {
        let executable = std::fs::read_link(format!("/proc/{thread}/exe"))?;
        let (mut modules, mut mappings) = (Vec::<Module>::new(), Vec::new());
        let maps = std::fs::read(format!("/proc/{thread}/maps"))?;
        for (range, path) in String::from_utf8_lossy(&maps)
            .lines()
            .filter_map(parse_mapping)
        {
            mappings.push(range.clone());
            match modules.last_mut() {
                Some(last) if last.path == path => last.range.end = range.end,
                // Variables that start as zero follow the file, in memory with no name.
                Some(last) if path.as_os_str().is_empty() && last.range.end == range.start => {
                    last.range.end = range.end
                }
                _ if path.is_absolute() => modules.push(Module {
                    is_program: path == executable,
                    path,
                    range,
                    library: OnceCell::new(),
                    bias: OnceCell::new(),
                }),
                _ => {}
            }
        }
        Ok(Self {
            memory: memory_of(thread)?,
            program,
            modules,
            mappings,
        })
    }

    /// Where the program's own `address` lies in memory.
    pub fn loaded_address(&self, address: u64) -> Option<u64> {
        let program = self.modules.iter().find(|module| module.is_program)?;
        Some(address + program.bias(self.program))
    }

    /// The file that `address` is in.
    pub fn spot(&self, address: u64) -> Option<Spot<'_>> {
        let module = self
            .modules
            .iter()
            .find(|module| module.range.contains(&address))?;
        let binary = match module.is_program {
            true => self.program,
            false => module
                .library
                .get_or_init(|| Binary::open(&module.path).ok())
                .as_ref()?,
        };
        let address = address.wrapping_sub(module.bias(binary));
        binary.section_containing(address)?;
        Some(Spot {
            binary,
            address,
            is_program: module.is_program,
        })
    }

    /// The name of the section that `address` is in.
    pub fn section(&self, address: u64) -> Option<&str> {
        let spot = self.spot(address)?;
        Some(&spot.binary.section_containing(spot.address)?.name)
    }

    pub fn is_code(&self, address: u64) -> bool {
        let section = self
            .spot(address)
            .and_then(|it| it.binary.section_containing(it.address));
        section.is_some_and(|it| it.is_code)
    }

    pub fn is_got(&self, address: u64) -> bool {
        self.spot(address)
            .is_some_and(|it| it.binary.is_got(it.address))
    }

    /// The mapping that held `address` when this was made.
    pub fn mapping(&self, address: u64) -> Range<u64> {
        self.mappings
            .iter()
            .find(|it| it.contains(&address))
            .cloned()
            .unwrap_or_default()
    }

    /// The `size` bytes at `address` as a number, if they are mapped and fit in a word.
    pub fn read(&self, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; WORD as usize];
        self.memory
            .read_exact_at(bytes.get_mut(..size)?, address)
            .ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    /// The word that lies `offset` bytes from `address`.
    pub fn word(&self, address: u64, offset: i64) -> Option<u64> {
        self.read(address.wrapping_add_signed(offset), WORD as usize)
    }

    /// Enough bytes for the instruction at `address`; none if that is not mapped.
    pub fn code(&self, address: u64) -> Vec<u8> {
        let mut bytes = vec![0; LONGEST_INSTRUCTION];
        let length = self.memory.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(length);
        bytes
    }
}

impl Module {
    /// How far the loader moved the file.
    fn bias(&self, binary: &Binary) -> u64 {
        *self.bias.get_or_init(|| {
            let first = binary
                .file()
                .ok()
                .and_then(|(file, _)| Some(file.segments().next()?.address()));
            self.range.start.wrapping_sub(first.unwrap_or(0))
        })
    }
}

/// One line of `/proc/PID/maps`: a range, four fields that do not matter here, and perhaps a path.
fn parse_mapping(line: &str) -> Option<(Range<u64>, PathBuf)> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let [start, end] = [start, end].map(|number| u64::from_str_radix(number, 16).ok());
    Some((
        start?..end?,
        fields.nth(4).unwrap_or_default().trim_start().into(),
    ))
}

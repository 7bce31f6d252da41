//! What the timed code really did, from stepping it.

use crate::inspect::binary::Loaded;
use crate::inspect::cpu::{self, Decoded, Steps};
use crate::inspect::dispatch::{Judge, Transfer, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

/// Counts for one call of a case, or for the start of one if [`partial`](Self::partial).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// Instructions, with the three or so of the timing loop. Those inside `malloc` and `free` are
    /// left out of a whole call's counts, since they vary with the state of the heap.
    pub instructions: u64,
    /// Those of the instructions that ran in functions that the loop called.
    pub in_callees: u64,
    /// Reads of memory, the stack included.
    pub loads: u64,
    /// Calls and tail calls to an address that is data. Calls through the GOT and jumps through a
    /// `switch` table are not among them.
    pub indirect_calls: u64,
    /// The most functions that any one indirect call reached.
    pub targets: u64,
    /// Calls of `malloc` and its kin, which `new` and `Box::new` use.
    pub allocations: u64,
    /// Whether stepping stopped before the call ended.
    pub partial: bool,
    /// Whether the call did too little to be the work that it claims.
    pub optimised_away: bool,
}

/// A call that reads no memory computes a constant; this many instructions may deliver it.
const CONSTANT_RESULT: u64 = 8;
/// Straight-line code does not handle more items than this with each instruction.
const ITEMS_PER_INSTRUCTION: u64 = 4;
/// The most instructions that a compiler is taken to move from a loop to before it.
const MOST_HOISTED: u64 = 24;

impl Evidence {
    /// Steps the loop at `entry`, which `run` calls with a number of calls to make.
    /// `ran` gains the address of each instruction.
    pub(super) fn gather(
        entry: u64,
        window: usize,
        items: Option<u64>,
        ran: &mut BTreeSet<u64>,
        run: &mut dyn FnMut(u64),
    ) -> Option<Self> {
        let mut reader = Reader::new();
        let mut count = |calls| {
            let steps = cpu::step(entry, window, &mut || run(calls))?;
            ran.extend(&steps.addresses);
            reader.count(&steps)
        };
        let (one, in_bulk) = count(1)?;
        if one.partial {
            return Some(one);
        }
        let mut call = one.less(&count(0)?.0);
        // What runs once before the loop matters to a short call, and a second call leaves it out.
        if one.instructions <= (window as u64 / 2).min(250) {
            let second = count(2)?.0.less(&one);
            let hoisted = call.instructions.checked_sub(second.instructions);
            if !second.partial
                && hoisted.is_some_and(|hoisted| hoisted <= MOST_HOISTED)
                && (second.in_callees, second.indirect_calls)
                    == (call.in_callees, call.indirect_calls)
            {
                call = second;
            }
        }
        let is_constant = call.loads == 0 && call.instructions <= CONSTANT_RESULT;
        let is_folded = Some(in_bulk.max(call.instructions * ITEMS_PER_INSTRUCTION)) < items;
        call.optimised_away = is_constant || is_folded;
        call.targets = one.targets;
        Some(call)
    }

    fn less(&self, other: &Self) -> Self {
        Self {
            instructions: self.instructions.saturating_sub(other.instructions),
            in_callees: self.in_callees.saturating_sub(other.in_callees),
            loads: self.loads.saturating_sub(other.loads),
            indirect_calls: self.indirect_calls.saturating_sub(other.indirect_calls),
            allocations: self.allocations.saturating_sub(other.allocations),
            ..*self
        }
    }
}

/// Decodes the instructions that this process ran.
struct Reader {
    decoded: HashMap<u64, (Decoded, Verdict)>,
    judge: Judge,
    allocators: Vec<u64>,
    free: u64,
}

impl Reader {
    fn new() -> Self {
        let names = [
            c"malloc",
            c"calloc",
            c"realloc",
            c"posix_memalign",
            c"aligned_alloc",
        ];
        // SAFETY: the names are terminated, and the addresses are only compared.
        let address =
            |name: &std::ffi::CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
        Self {
            decoded: HashMap::new(),
            judge: Judge::default(),
            allocators: names.map(|name| address(name) as u64).to_vec(),
            free: address(c"free") as u64,
        }
    }

    fn read(&mut self, address: u64) -> Option<()> {
        if let Entry::Vacant(entry) = self.decoded.entry(address) {
            let (instruction, file) = (decode(address)?, Loaded::containing(address as usize));
            let file = file.as_ref().map(|it| (&*it.binary, it.address));
            let verdict = self.judge.verdict(&instruction, file);
            entry.insert((instruction, verdict));
        }
        Some(())
    }

    /// The counts, and the most items that loops and vector instructions could have handled.
    fn count(&mut self, steps: &Steps) -> Option<(Evidence, u64)> {
        let mut evidence = Evidence {
            partial: steps.is_cut,
            ..Evidence::default()
        };
        let mut targets: HashMap<u64, BTreeSet<u64>> = HashMap::new();
        let (mut depth, mut allocator_depth) = (0, None);
        let mut has_loop = BTreeSet::from_iter(&steps.addresses).len() < steps.addresses.len();
        let mut vector_bytes = 0;
        steps
            .addresses
            .iter()
            .try_for_each(|address| self.read(*address))?;
        for (index, &address) in steps.addresses.iter().enumerate() {
            let (instruction, verdict) = &self.decoded[&address];
            let next = steps.addresses.get(index + 1);
            if instruction.repeat_count.is_some() && next == Some(&address) {
                continue;
            }
            has_loop |= instruction.repeat_count.is_some();
            let sizes = (instruction.loads.iter().chain(&instruction.stores))
                .map(|memory| memory.size as u64);
            vector_bytes += sizes.filter(|size| *size > cpu::WORD as u64).sum::<u64>();
            let allocates = self.allocators.contains(&address);
            if allocator_depth.is_none() && (allocates || address == self.free) {
                evidence.allocations += u64::from(allocates);
                allocator_depth = Some(depth);
            }
            if steps.is_cut || allocator_depth.is_none() {
                evidence.instructions += 1;
                evidence.in_callees += u64::from(depth > 0);
                evidence.loads += instruction.loads.len() as u64;
            }
            let is_past_retpoline = |it: &&u64| self.decoded[it].1.transfer != Transfer::Retpoline;
            let landing = steps.addresses[index + 1..].iter().find(is_past_retpoline);
            let transfer = landing.map_or(verdict.transfer, |it| verdict.given(*it));
            if transfer.is_indirect_call() && allocator_depth.is_none() {
                evidence.indirect_calls += 1;
                targets.entry(address).or_default().extend(landing);
            }
            match transfer {
                Transfer::Call(_) => depth += 1,
                Transfer::Return => depth -= 1,
                _ => {}
            }
            allocator_depth = allocator_depth.filter(|entered_at| depth >= *entered_at);
        }
        evidence.targets = targets.values().map(BTreeSet::len).max().unwrap_or(0) as u64;
        Some((evidence, if has_loop { u64::MAX } else { vector_bytes }))
    }
}

/// Reads no further than it must, since the next page may not be mapped.
fn decode(address: u64) -> Option<Decoded> {
    const PAGE: usize = 4096;
    let decode_within = |length: usize| {
        // SAFETY: an instruction ran here, so this page is mapped, and so is the next if the
        // instruction did not end on this one.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, length) };
        cpu::decode(bytes, address)
    };
    decode_within(cpu::LONGEST_INSTRUCTION.min(PAGE - address as usize % PAGE))
        .or_else(|| decode_within(cpu::LONGEST_INSTRUCTION))
}

//! Stepping a call, one instruction at a time, into a list of steps.

use super::narrate::{Executed, Narrator};
use super::space::Space;
use super::tracee::{Stop, Tracee};
use crate::inspect::binary::Symbol;
use crate::inspect::code::debug::DebugReader;
use crate::inspect::code::disassemble::{Image, Referent};
use crate::inspect::code::find::Namer;
use crate::inspect::code::{Counts, Ending, Step};
use crate::inspect::cpu::{self, Decoded, Follower, Machine, Printer, Register, Target, Transfer};
use crate::process::describe_exit;
use crate::{Error, Result};
use std::collections::HashMap;
use std::rc::Rc;

/// Steps one call.
pub struct Recorder<'a> {
    pub space: &'a Space<'a>,
    pub namer: &'a Namer,
    pub image: Image<'a>,
    pub debug: DebugReader<'a>,
    pub printer: Printer,
    pub narrator: Narrator<'a>,
}

/// What is known of the instruction at one address.
struct Site {
    decoded: Decoded,
    /// None within a library.
    text: Option<String>,
    /// None within a library, whose own helpers go by the name of the function that was called.
    function: Option<String>,
}

impl Recorder<'_> {
    /// Steps from the first instruction of `function` until it is left, or for `limit` steps.
    pub fn record(
        &mut self,
        tracee: &mut Tracee,
        function: &str,
        limit: usize,
    ) -> Result<(Vec<Step>, Ending)> {
        let mut before = Machine::of(tracee.thread)?;
        let entry_stack = before.value(Register::STACK);
        let mut steps: Vec<Step> = Vec::new();
        let (mut sites, mut follower) = (HashMap::new(), Follower::default());
        let mut running = vec![function.to_owned()];
        let mut is_repeat = false;
        for _ in 0..limit {
            let site: Option<Rc<Site>> = sites
                .entry(before.next)
                .or_insert_with(|| self.site(before.next))
                .clone();
            let loaded = site.as_ref().and_then(|site| {
                let load = site.decoded.loads.first().filter(|_| site.text.is_some())?;
                self.space
                    .read(load.address(|register| before.value(register))?, load.size)
            });
            let site = match (tracee.step()?, site) {
                (Stop::Trap, Some(site)) => site,
                (Stop::Trap, None) => {
                    return Err(Error::Message(
                        "The program ran an instruction that cannot be decoded.".into(),
                    ));
                }
                (Stop::Signal, _) => {
                    before = Machine::of(tracee.thread)?;
                    continue;
                }
                (Stop::Ended(status), site) => {
                    let at = site.and_then(|it| Some(format!(" at `{}`", it.text.as_ref()?)));
                    return Ok((
                        steps,
                        Ending::Exited(describe_exit(status) + &at.unwrap_or_default()),
                    ));
                }
            };
            let (instruction, after) = (&site.decoded, Machine::of(tracee.thread)?);
            let (transfer, enters) = self.transfer(&mut follower, instruction, &after);
            let current = running.last().cloned().unwrap_or_default();
            let landing = enters.then(|| {
                self.landing(instruction, &after, site.text.is_none().then_some(&current))
            });
            let counts = counts(instruction, &before, transfer, is_repeat);
            let executed = Executed {
                instruction,
                before: &before,
                after: &after,
                loaded,
                transfer,
                landing: landing.as_deref(),
            };
            let is_in_library = |step: &Step| step.instruction.is_none() && site.text.is_none();
            match steps
                .last_mut()
                .filter(|last| is_repeat || is_in_library(last))
            {
                Some(last) => last.counts += counts,
                None => steps.push(self.step(&site, &executed, current, counts)),
            }
            if transfer == Transfer::Return || enters && !matches!(transfer, Transfer::Call(_)) {
                running.pop();
            }
            running.extend(landing);
            if after.value(Register::STACK) > entry_stack {
                let has_returned =
                    transfer == Transfer::Return && before.value(Register::STACK) == entry_stack;
                let ending = if has_returned {
                    Ending::Returned
                } else {
                    Ending::Unwound
                };
                return Ok((steps, ending));
            }
            is_repeat = instruction.repeat_count.is_some() && after.next == before.next;
            before = after;
        }
        Ok((steps, Ending::Limit(limit)))
    }

    fn step(&mut self, site: &Site, executed: &Executed, function: String, counts: Counts) -> Step {
        let (meaning, events) = match site.text {
            Some(_) => self.narrator.narrate(executed),
            None => ("runs within a library".to_owned(), Vec::new()),
        };
        Step {
            function: site.function.clone().unwrap_or(function),
            instruction: site.text.clone(),
            meaning,
            events,
            counts,
        }
    }

    fn site(&mut self, address: u64) -> Option<Rc<Site>> {
        let bytes = self.space.code(address);
        let own = self
            .space
            .spot(address)
            .filter(|spot| spot.is_program && !self.is_library(spot.address));
        let text = own.map(|spot| self.print(&bytes, spot.address));
        let decoded = cpu::decode(&bytes, address)?;
        let function = own.and_then(|_| self.narrator.pointers.function(address));
        Some(Rc::new(Site {
            decoded,
            text,
            function,
        }))
    }

    /// Whether the code at `address` in the program's file is not the user's.
    fn is_library(&self, address: u64) -> bool {
        let binary = self.image.binary;
        // Names that start with two underscores belong to the compiler and its run-time support.
        let is_reserved = |symbol: &Symbol| self.namer.name(&symbol.mangled).starts_with("__");
        binary.plt_target(address).is_some()
            || (self.debug.is_prebuilt(address))
                .unwrap_or_else(|| binary.symbol_containing(address).is_some_and(is_reserved))
    }

    /// The program's instruction at `address`, which is as its file has it.
    fn print(&mut self, bytes: &[u8], address: u64) -> String {
        let function = self.image.binary.symbol_containing(address);
        let text = self.printer.print(bytes, address, |number, surely| {
            Some(match (self.image.referent(number, surely)?, function) {
                (_, Some(it)) if (it.address + 1..it.address + it.size).contains(&number) => {
                    let name = self.namer.function(&it.mangled);
                    format!("{}+{}", name.identifier(), number - it.address)
                }
                (Referent::Named(name), _) => name,
                (Referent::Anonymous, _) => ".LC".into(),
            })
        });
        format!("{} {}", text.mnemonic, text.operands)
            .trim_end()
            .to_owned()
    }

    /// What the instruction did to the flow of control, and whether it entered a function.
    fn transfer(
        &self,
        follower: &mut Follower,
        instruction: &Decoded,
        after: &Machine,
    ) -> (Transfer, bool) {
        let transfer = follower.follow(instruction, |address| self.space.is_got(address));
        if matches!(transfer, Transfer::None | Transfer::Return)
            || transfer == Transfer::Branch && after.next == instruction.end()
        {
            return (transfer, false);
        }
        let function = |address| {
            let spot = self.space.spot(address)?;
            let symbol = spot.binary.symbol_containing(spot.address)?;
            Some((
                symbol.mangled.trim_end_matches(".cold"),
                spot.address == symbol.address,
            ))
        };
        let (from, to) = (function(instruction.address), function(after.next));
        let stays = from.zip(to).is_some_and(|(from, to)| from.0 == to.0);
        match transfer {
            Transfer::Call(_) => (transfer, true),
            // Code at a fixed address keeps whole addresses in its jump tables.
            Transfer::Jump(Target::Indirect)
                if stays && to.is_some_and(|(_, is_start)| !is_start) =>
            {
                (Transfer::Jump(Target::JumpTable), false)
            }
            Transfer::Jump(Target::JumpTable) => (transfer, false),
            Transfer::Jump(Target::Indirect) => (transfer, true),
            _ => (transfer, !stays),
        }
    }

    /// The name of the function just entered. A library's own helpers go by the name of the function
    /// that the program called, `within`.
    fn landing(&self, instruction: &Decoded, after: &Machine, within: Option<&String>) -> String {
        let is_own = self.space.spot(after.next).is_some_and(|it| it.is_program);
        // A library may choose between nameless versions of a function, but the GOT has the name.
        let entry = instruction.loads.first().filter(|_| !is_own);
        let entry = entry.and_then(|it| self.space.spot(it.fixed_address()?));
        (within.filter(|_| !is_own).cloned())
            .or_else(|| {
                self.image
                    .got_entry(entry.filter(|it| it.is_program)?.address)
            })
            .or_else(|| self.narrator.pointers.function(after.next))
            .unwrap_or_else(|| "a function with no name".into())
    }
}

fn counts(instruction: &Decoded, before: &Machine, transfer: Transfer, is_repeat: bool) -> Counts {
    let repeats_never = instruction
        .repeat_count
        .is_some_and(|it| before.value(it) == 0);
    Counts {
        instructions: usize::from(!is_repeat),
        loads: if repeats_never {
            0
        } else {
            instruction.loads.len()
        },
        indirect_calls: transfer.is_indirect_call().into(),
        jump_tables: (transfer == Transfer::Jump(Target::JumpTable)).into(),
        got_calls: matches!(
            transfer,
            Transfer::Call(Target::Got) | Transfer::Jump(Target::Got)
        )
        .into(),
    }
}

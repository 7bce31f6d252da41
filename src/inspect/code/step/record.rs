//! Stepping a call, one instruction at a time, into a list of steps.

use super::narrate::{Executed, Narrator};
use super::space::Space;
use super::tracee::{Stop, Tracee};
use crate::inspect::code::debug::DebugReader;
use crate::inspect::code::disassemble::{Image, Referent};
use crate::inspect::code::{Counts, Ending, Step};
use crate::inspect::cpu::{
    self, Decoded, Follower, Machine, Operation, Printer, Register, Target, Transfer,
};
use crate::process::describe_exit;
use crate::{Error, Result};
use std::collections::HashMap;
use std::rc::Rc;

/// Steps one call.
pub struct Recorder<'a> {
    pub space: &'a Space<'a>,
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
        let (mut steps, mut sites, mut follower) =
            (Vec::new(), HashMap::new(), Follower::default());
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
            match steps.last_mut() {
                Some(
                    last @ Step {
                        instruction: None, ..
                    },
                ) if site.text.is_none() => last.counts += counts,
                Some(last) if is_repeat => last.counts += counts,
                _ => {
                    let executed = Executed {
                        instruction,
                        before: &before,
                        after: &after,
                        loaded,
                        transfer,
                        landing: landing.as_deref(),
                    };
                    let (meaning, events) = match site.text {
                        Some(_) => self.narrator.narrate(&executed),
                        None => ("runs within a library".to_owned(), Vec::new()),
                    };
                    steps.push(Step {
                        function: current,
                        instruction: site.text.clone(),
                        meaning,
                        events,
                        counts,
                    });
                }
            }
            if transfer == Transfer::Return || enters && !matches!(transfer, Transfer::Call(_)) {
                running.pop();
            }
            running.extend(landing);
            if after.value(Register::STACK) > entry_stack {
                let has_returned =
                    transfer == Transfer::Return && before.value(Register::STACK) == entry_stack;
                return Ok((
                    steps,
                    if has_returned {
                        Ending::Returned
                    } else {
                        Ending::Unwound
                    },
                ));
            }
            is_repeat = instruction.repeat_count.is_some() && after.next == before.next;
            before = after;
        }
        Ok((steps, Ending::Limit(limit)))
    }

    fn site(&mut self, address: u64) -> Option<Rc<Site>> {
        let bytes = self.space.code(address);
        let own = self.space.spot(address).filter(|spot| {
            spot.is_program
                && spot.binary.plt_target(spot.address).is_none()
                && !self.debug.is_prebuilt(spot.address)
        });
        let text = own.map(|spot| {
            let function = spot.binary.symbol_containing(spot.address);
            let text = self.printer.print(&bytes, spot.address, |number, surely| {
                let within = function.and_then(|it| {
                    number
                        .checked_sub(it.address)
                        .filter(|offset| (1..it.size).contains(offset))
                });
                Some(match (within, self.image.referent(number, surely)?) {
                    (Some(offset), _) => format!("+{offset}"),
                    (None, Referent::Named(name)) => name,
                    (None, Referent::Anonymous) => ".LC".into(),
                })
            });
            format!("{} {}", text.mnemonic, text.operands)
                .trim_end()
                .to_owned()
        });
        Some(Rc::new(Site {
            decoded: cpu::decode(&bytes, address)?,
            text,
        }))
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
        let entry = instruction
            .loads
            .first()
            .and_then(|it| self.space.spot(it.fixed_address()?));
        let is_call = matches!(
            instruction.operation,
            Operation::Call(_) | Operation::Jump(_)
        );
        (within.filter(|_| !is_own).cloned())
            .or_else(|| {
                self.image.got_entry(
                    entry
                        .filter(|it| it.is_program && is_call && !is_own)?
                        .address,
                )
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

//! Stepping a call, one instruction at a time, into a list of steps.

use super::narrate::{Executed, Narrator};
use super::space::Space;
use super::tracee::{Stop, Tracee};
use crate::inspect::binary::Symbol;
use crate::inspect::code::debug::DebugReader;
use crate::inspect::code::disassemble::Names;
use crate::inspect::code::{Counts, Ending, Step};
use crate::inspect::cpu::{self, Decoded, Form, Machine, Operation, Printer, Register};
use crate::inspect::dispatch::{Judge, Route, Transfer, Verdict};
use crate::process::describe_exit;
use crate::{Error, Result};
use std::collections::HashMap;
use std::rc::Rc;

/// Steps one call.
pub struct Recorder<'a> {
    pub space: &'a Space<'a>,
    pub names: Names<'a>,
    pub judge: Judge,
    pub debug: DebugReader<'a>,
    pub printer: Printer,
    pub narrator: Narrator<'a>,
}

/// What is known of the instruction at one address.
struct Site {
    decoded: Decoded,
    verdict: Verdict,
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
        let mut sites = HashMap::new();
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
            let destination = match site.verdict.retpoline {
                Some(register) if after.next != instruction.end() => before.value(register),
                _ => after.next,
            };
            let transfer = site.verdict.given(destination);
            let current = running.last().cloned().unwrap_or_default();
            let landing =
                (transfer.route()).map(|route| self.landing(&site, route, destination, &current));
            let counts = counts(instruction, &before, transfer, is_repeat);
            let executed = Executed {
                instruction,
                before: &before,
                after: &after,
                loaded,
                transfer,
                destination,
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
            if matches!(transfer, Transfer::Return | Transfer::TailCall(_)) {
                running.pop();
            }
            running.extend(landing);
            if after.value(Register::STACK) > entry_stack {
                let has_returned = instruction.operation == Operation::Return
                    && before.value(Register::STACK) == entry_stack;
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
        let (decoded, spot) = (cpu::decode(&bytes, address)?, self.space.spot(address));
        let verdict = (self.judge).verdict(&decoded, spot.map(|it| (it.binary, it.address)));
        let is_in_retpoline = verdict.transfer == Transfer::Retpoline;
        let own =
            spot.filter(|it| it.is_program && (is_in_retpoline || !self.is_library(it.address)));
        let text = own.map(|spot| self.print(&bytes, spot.address));
        let function = own.and_then(|_| self.narrator.pointers.function(address));
        Some(Rc::new(Site {
            decoded,
            verdict,
            text,
            function,
        }))
    }

    /// Whether the code at `address` in the program's file is not the user's.
    fn is_library(&self, address: u64) -> bool {
        let binary = self.names.image.binary;
        // Names that start with two underscores belong to the compiler and its run-time support.
        let is_reserved =
            |symbol: &Symbol| self.names.namer.name(&symbol.mangled).starts_with("__");
        binary.plt_target(address).is_some()
            || (self.debug.is_prebuilt(address))
                .unwrap_or_else(|| binary.symbol_containing(address).is_some_and(is_reserved))
    }

    /// The program's instruction at `address`, which is as its file has it.
    fn print(&mut self, bytes: &[u8], address: u64) -> String {
        let function = self.names.image.binary.symbol_containing(address);
        let text = self.printer.print(bytes, address, |number, surely| {
            let is_address = surely || self.names.is_fixed_address(number);
            Some(
                match (
                    self.names.referent(number).filter(|_| is_address)?,
                    function,
                ) {
                    (_, Some(it)) if (it.address + 1..it.address + it.size).contains(&number) => {
                        let name = self.names.namer.function(&it.mangled);
                        format!("{}+{}", name.identifier(), number - it.address)
                    }
                    (referent, _) => referent.operand(Form::Whole, || ".LC".into()),
                },
            )
        });
        format!("{} {}", text.mnemonic, text.operands)
            .trim_end()
            .to_owned()
    }

    /// The name of the function that `site` entered. A library's own helpers go by the name of the
    /// function that the program called, `current`.
    fn landing(&self, site: &Site, route: Route, destination: u64, current: &str) -> String {
        let is_own = self.space.spot(destination).is_some_and(|it| it.is_program);
        let in_library = match route {
            _ if is_own => None,
            _ if site.text.is_none() => Some(current.to_owned()),
            // A library may choose between nameless versions of a function, but the GOT has the name.
            Route::Got(entry) => self.names.got_entry(entry),
            _ => None,
        };
        (in_library.or_else(|| self.narrator.pointers.function(destination)))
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
        jump_tables: (transfer == Transfer::Case).into(),
        got_calls: matches!(transfer.route(), Some(Route::Got(_))).into(),
    }
}

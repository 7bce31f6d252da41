//! What one executed instruction did, in words.

use super::pointers::{Pointer, Pointers, Table};
use super::space::Space;
use crate::inspect::binary::Thunk;
use crate::inspect::code::Event;
use crate::inspect::code::disassemble::RUST_HEADER;
use crate::inspect::code::find::{is_word, self_type};
use crate::inspect::cpu::{Decoded, Machine, Memory, Operand, Operation, Register, WORD};
use crate::inspect::dispatch::{Route, Transfer};
use std::collections::HashMap;

/// One instruction that has run.
pub struct Executed<'a> {
    pub instruction: &'a Decoded,
    pub before: &'a Machine,
    pub after: &'a Machine,
    /// What its first load found there before it ran.
    pub loaded: Option<u64>,
    pub transfer: Transfer,
    /// Where it led, past any retpoline.
    pub destination: u64,
    /// The function that it called or jumped to.
    pub landing: Option<&'a str>,
}

/// Follows pointers from register to register and through memory, so that it can name them.
pub struct Narrator<'a> {
    space: &'a Space<'a>,
    pub pointers: Pointers<'a>,
    /// What each register and each word of memory points to, for as long as it has this value.
    registers: [Option<(u64, Pointer)>; Register::COUNT],
    memory: HashMap<u64, (u64, Pointer)>,
    /// The registers that still hold what the caller put there, and have not been read.
    unread: Vec<(Register, u64)>,
    /// The arguments that the call has used, and what each points to.
    pub arguments: Vec<(Register, Pointer)>,
    events: Vec<Event>,
}

impl<'a> Narrator<'a> {
    pub fn new(space: &'a Space, pointers: Pointers<'a>, entry: &Machine) -> Self {
        Self {
            space,
            pointers,
            registers: Default::default(),
            memory: HashMap::new(),
            unread: Register::ARGUMENTS.map(|it| (it, entry.value(it))).to_vec(),
            arguments: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn narrate(&mut self, step: &Executed) -> (String, Vec<Event>) {
        self.note_arguments(step);
        let sentence = match step.instruction.operation {
            _ if step.transfer == Transfer::Retpoline => "is part of the retpoline".into(),
            _ if step.transfer == Transfer::Return => "returns".into(),
            Operation::Nothing => "does nothing".into(),
            Operation::Other
                if step.instruction.writes.contains(&Register::STACK)
                    && step.instruction.writes.contains(&Register::FRAME) =>
            {
                "ends the frame".into()
            }
            Operation::Branch(_) if step.after.next == step.instruction.end() => {
                "does not jump".into()
            }
            Operation::Push(Operand::Register(register)) => {
                self.remember_store(step, self.pointer_in(register, step.before));
                format!("saves {} on the stack", register.name())
            }
            Operation::Pop(register) => {
                self.hold(register, step, self.loaded_pointer(step));
                format!("restores {} from the stack", register.name())
            }
            operation if operation.target().is_some() => {
                let clauses = self.reading(step).into_iter().chain([self.transfer(step)]);
                clauses.collect::<Vec<_>>().join("; ")
            }
            _ => {
                let clauses = [self.reading(step), self.effect(step), self.writing(step)];
                let clauses: Vec<String> = clauses.into_iter().flatten().collect();
                if clauses.is_empty() {
                    "computes".into()
                } else {
                    clauses.join("; ")
                }
            }
        };
        (sentence, std::mem::take(&mut self.events))
    }

    fn note_arguments(&mut self, step: &Executed) {
        for (register, value) in std::mem::take(&mut self.unread) {
            if step.before.value(register) != value {
                continue;
            }
            if step.instruction.reads.contains(&register) {
                let pointer = self.pointer_in(register, step.before);
                self.arguments.extend(pointer.map(|it| (register, it)));
            } else if step.landing.is_some() || !step.instruction.writes.contains(&register) {
                self.unread.push((register, value));
            }
        }
    }

    fn pointer_in(&self, register: Register, machine: &Machine) -> Option<Pointer> {
        match self.registers[register.index()] {
            Some((value, pointer)) if value == machine.value(register) => Some(pointer),
            _ if self.is_frame(register, machine) => None,
            _ => self.pointers.classify(machine.value(register)),
        }
    }

    /// Whether `register` points to the running function's own frame, and not to any one object.
    fn is_frame(&self, register: Register, machine: &Machine) -> bool {
        let value = machine.value(register);
        let is_held = self.registers[register.index()].is_some_and(|(held, _)| held == value);
        register == Register::STACK
            || register == Register::FRAME && !is_held && self.pointers.is_stack(value)
    }

    fn pointer_under(&self, memory: Memory, machine: &Machine) -> Option<Pointer> {
        let registers = [memory.base, memory.index.filter(|_| memory.scale == 1)];
        registers
            .into_iter()
            .flatten()
            .find_map(|it| self.pointer_in(it, machine))
    }

    fn hold(&mut self, register: Register, step: &Executed, pointer: Option<Pointer>) {
        self.registers[register.index()] = pointer.map(|it| (step.after.value(register), it));
    }

    fn loaded_pointer(&self, step: &Executed) -> Option<Pointer> {
        let load = step
            .instruction
            .loads
            .first()
            .filter(|it| it.size as i64 == WORD)?;
        let (address, value) = (step.address(*load)?, step.loaded?);
        match self.memory.get(&address) {
            Some((stored, pointer)) if *stored == value => Some(*pointer),
            _ if matches!(step.instruction.operation, Operation::Pop(_)) => None,
            _ => self.pointers.classify(value),
        }
    }

    fn remember_store(&mut self, step: &Executed, pointer: Option<Pointer>) -> Option<()> {
        let address = step.address(*step.instruction.stores.first()?)?;
        self.memory
            .insert(address, (self.space.word(address, 0)?, pointer?));
        Some(())
    }

    fn reading(&mut self, step: &Executed) -> Option<String> {
        let load = *step.instruction.loads.first()?;
        let Some(address) = step.address(load) else {
            return Some("reads a variable of the thread".into());
        };
        let (through, pointer) = (
            self.pointer_under(load, step.before),
            self.loaded_pointer(step),
        );
        let place = self.pointers.place(address, load.size, through);
        if let Some(Pointer::Table(start)) = through {
            let offset = address.wrapping_sub(start) as i64;
            let is_rust = self.pointers.table(start).is_some_and(|it| it.is_rust);
            if offset >= 0
                && pointer.is_none()
                && (!is_rust || offset == 0 || offset >= RUST_HEADER)
            {
                self.events.push(Event::Slot(offset));
            }
        }
        if let Some(Pointer::Table(start)) = pointer
            && let Some(table) = self.pointers.table(start).filter(|_| step.loaded == Some(start))
            // A C++ object may lie in the frame; a Rust table pointer there was only put aside.
            && (through.is_some() || !table.is_rust || !self.pointers.is_stack(address))
            && !self.space.is_got(address)
        {
            if let (Some(Pointer::Object(owner)), false) = (through, table.is_rust)
                && self.pointers.classify(address) == through
            {
                self.pointers.note_type(owner, &table);
            }
            let sentence = format!("reads {place}: the table pointer, to {}", table.name);
            self.events.push(Event::TablePointer(table.name));
            return Some(sentence);
        }
        // The landing names a call's target.
        let value = step.loaded.filter(|_| step.landing.is_none());
        Some(
            match value.and_then(|value| self.pointers.value(value, pointer)) {
                Some(value) => format!("reads {place}: {value}"),
                None => format!("reads {place}"),
            },
        )
    }

    fn writing(&mut self, step: &Executed) -> Option<String> {
        let store = *step.instruction.stores.first()?;
        let Some(address) = step.address(store) else {
            return Some("writes a variable of the thread".into());
        };
        let value = self.space.read(address, store.size);
        let pointer = match step.instruction.operation {
            Operation::Copy(_, Operand::Register(from)) => self.pointer_in(from, step.before),
            _ => None,
        };
        self.remember_store(step, pointer);
        let place =
            self.pointers
                .place(address, store.size, self.pointer_under(store, step.before));
        Some(
            match value.and_then(|value| self.pointers.value(value, pointer)) {
                Some(value) => format!("writes {value} to {place}"),
                None => format!("writes to {place}"),
            },
        )
    }

    /// What happened to a register, or to the flags.
    fn effect(&mut self, step: &Executed) -> Option<String> {
        let (to, pointer) = match step.instruction.operation {
            Operation::Compare(left, right) => return Some(self.comparison(step, [left, right])),
            Operation::Copy(Operand::Register(to), Operand::Memory(_)) => {
                self.hold(to, step, self.loaded_pointer(step));
                return None;
            }
            _ if step.instruction.writes.contains(&Register::STACK) => {
                return Some("moves the stack pointer".into());
            }
            Operation::Copy(
                Operand::Register(Register::FRAME),
                Operand::Register(Register::STACK),
            ) => {
                self.hold(Register::FRAME, step, None);
                return Some("starts a frame".into());
            }
            Operation::Copy(Operand::Register(to), Operand::Register(from)) => {
                (to, self.pointer_in(from, step.before))
            }
            Operation::Address(to, memory) if memory.fixed_address().is_some() => {
                let value = step.after.value(to);
                let is_constant = self.pointers.place(value, 1, None) == "a constant";
                (
                    to,
                    self.pointers.classify(value).map(|it| match it {
                        Pointer::Object(_) if is_constant => Pointer::Constant,
                        other => other,
                    }),
                )
            }
            Operation::Address(to, memory) => {
                let from = [memory.base, memory.index.filter(|_| memory.scale == 1)];
                return self.moved(step, to, from);
            }
            Operation::Add(to, Operand::Register(more)) => {
                return self.moved(step, to, [Some(to), Some(more)]);
            }
            Operation::Add(to, _) => return self.moved(step, to, [Some(to), None]),
            _ => match step.instruction.writes[..] {
                [to, ..]
                    if step.instruction.loads.is_empty()
                        || step.instruction.reads.contains(&to)
                            && step.loaded != Some(step.after.value(to)) =>
                {
                    (to, None)
                }
                [] if step.instruction.is_comparison => return Some("compares".into()),
                _ => return None,
            },
        };
        Some(self.set(step, to, pointer))
    }

    fn set(&mut self, step: &Executed, register: Register, pointer: Option<Pointer>) -> String {
        let value = step.after.value(register);
        if let Some(part) = step.instruction.writes_part.clone() {
            let which = match (part.start, part.len()) {
                (0, 1) => "low byte",
                (0, _) => "low two bytes",
                _ => "second byte",
            };
            let number = (value >> (8 * part.start)) % (1 << (8 * part.len()));
            return format!("sets the {which} of {} to {number}", register.name());
        }
        let pointer = pointer.or_else(|| self.pointers.classify(value));
        self.hold(register, step, pointer);
        match self.pointers.value(value, pointer) {
            Some(value) => format!("sets {} to {value}", register.name()),
            None => format!("sets {}", register.name()),
        }
    }

    /// `to` has become a sum of the registers `from` and of other things.
    fn moved(
        &mut self,
        step: &Executed,
        to: Register,
        from: [Option<Register>; 2],
    ) -> Option<String> {
        let value = step.after.value(to);
        // The difference of two pointers is none, though one just past the end of a mapping is.
        let is_address = [value, value.wrapping_sub(1)]
            .iter()
            .any(|it| self.space.read(*it, 1).is_some());
        let origin = (from.into_iter().flatten())
            .find_map(|it| Some((it, self.pointer_in(it, step.before)?)))
            .filter(|_| is_address);
        match origin {
            Some((register, pointer @ Pointer::Object(_))) => {
                let bytes = value.wrapping_sub(step.before.value(register)) as i64;
                self.events
                    .extend((bytes != 0).then_some(Event::Adjustment(bytes)));
                self.hold(to, step, Some(pointer));
                Some(format!(
                    "adjusts the pointer by {bytes:+}, to {}",
                    self.pointers.value(value, Some(pointer))?
                ))
            }
            _ if self.space.is_code(value) => {
                Some(format!("sets {} to an address in the code", to.name()))
            }
            _ => Some(self.set(step, to, origin.map(|(_, pointer)| pointer))),
        }
    }

    fn comparison(&mut self, step: &Executed, operands: [Operand; 2]) -> String {
        let [left, right] = operands.map(|operand| match operand {
            Operand::Register(register) => Some(step.before.value(register)),
            Operand::Memory(_) => step.loaded,
            Operand::Constant(value) => Some(value as u64),
        });
        let outcome = if left == right { "equal" } else { "not equal" };
        let function = |value: Option<u64>| {
            self.pointers
                .function(value.filter(|it| self.space.is_code(*it))?)
        };
        match (function(left), function(right)) {
            (Some(name), Some(_)) if left == right => {
                format!("compares two addresses: both are that of {name}")
            }
            (Some(left), Some(right)) => {
                format!("compares the addresses of {left} and {right}: {outcome}")
            }
            _ => format!("compares: {outcome}"),
        }
    }

    fn transfer(&mut self, step: &Executed) -> String {
        let Some(landing) = step.landing else {
            return match step.transfer {
                Transfer::Case => "jumps to a case, through a jump table".into(),
                _ => "jumps".into(),
            };
        };
        self.events.push(Event::Landing(landing.to_owned()));
        let verb = if matches!(step.transfer, Transfer::Call(_)) {
            "calls"
        } else {
            "jumps"
        };
        let remark = self
            .merger(step, landing)
            .or_else(|| self.shared_slots(step))
            .or_else(|| self.thunk(step))
            .unwrap_or_default();
        match step.transfer.route() {
            Some(Route::Data) => format!("{verb} indirectly and lands in {landing}{remark}"),
            _ if verb == "calls" => format!("calls {landing} directly"),
            _ => format!("jumps directly to {landing}"),
        }
    }

    /// An optimised thunk may have no instruction that adjusts, since it shifts each address instead.
    fn thunk(&self, step: &Executed) -> Option<String> {
        let spot = self.space.spot(step.destination)?;
        let this = Thunk::parse(&spot.binary.symbol_containing(spot.address)?.mangled)?.this;
        (this.through.is_none() && this.fixed != 0)
            .then(|| format!(", whose job is to move the pointer by {:+}", this.fixed))
    }

    /// The Rust table that `step` reads, with its address.
    fn rust_table_read(&self, step: &Executed) -> Option<(u64, Table)> {
        let Pointer::Table(start) =
            self.pointer_under(*step.instruction.loads.first()?, step.before)?
        else {
            return None;
        };
        Some((start, self.pointers.table(start).filter(|it| it.is_rust)?))
    }

    /// rustc keeps one name for equal methods, so a slot may lead to another type's method.
    fn merger(&self, step: &Executed, landing: &str) -> Option<String> {
        let (_, table) = self.rust_table_read(step)?;
        let owner = self_type(landing)?;
        let is_other = |name: &String| name != owner && name.chars().all(is_word);
        (!table.types.is_empty() && table.types.iter().all(is_other)).then(|| {
            format!(
                ", which rustc merged with the equal method of {}",
                table.types.join(" and ")
            )
        })
    }

    /// Equal methods of one type are merged too, so a call of one may land under the other's name.
    fn shared_slots(&self, step: &Executed) -> Option<String> {
        let (start, _) = self.rust_table_read(step)?;
        let slots: Vec<String> = (RUST_HEADER / WORD..)
            .map_while(|slot| Some((slot, self.space.word(start, slot * WORD)?)))
            .take_while(|(_, target)| self.space.is_code(*target))
            .filter(|(_, target)| *target == step.destination)
            .map(|(slot, _)| slot.to_string())
            .collect();
        (slots.len() > 1).then(|| {
            let slots = slots.join(" and ");
            format!(", the one name that rustc kept for the equal methods in slots {slots}")
        })
    }
}

impl Executed<'_> {
    fn address(&self, memory: Memory) -> Option<u64> {
        memory.address(|register| self.before.value(register))
    }
}

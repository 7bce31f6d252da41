//! Each instruction's part in a call. Which calls are dispatch has been judged; this says how each
//! finds its callee, from the flow of data to it.

use super::names::Names;
use super::tables::{Lookups, Marks};
use crate::inspect::code::debug::Parameters;
use crate::inspect::code::{Call, Callee, Mark};
use crate::inspect::cpu::{Operand, Operation};
use crate::inspect::dispatch::flow::{Flow, Source};
use crate::inspect::dispatch::values::Values;
use crate::inspect::dispatch::{Function, Route, Transfer};
use std::collections::{BTreeSet, HashSet, VecDeque};

/// How many instructions are searched for a guard or a test before a call, or for a trap after a check.
const REACH: usize = 64;
/// The number of control-flow integrity among the checks of clang's sanitizers.
const CFI_CHECK: u8 = 2;
/// What clang calls in place of that trap, when it is asked for a diagnosis.
const CFI_HANDLER: &str = "__ubsan_handle_cfi_check_fail";

/// The marks by the positions of their instructions, and for one in the order in which things happen.
pub fn analyse(
    function: &Function,
    names: Names,
    parameters: &dyn Fn() -> Option<Parameters>,
) -> BTreeSet<(usize, Mark)> {
    let flow = function.flow();
    let mut lookups = Lookups {
        flow: &flow,
        values: Values::new(&flow),
        names,
        parameters,
    };
    let mut marks = BTreeSet::new();
    for (at, &transfer) in function.transfers.iter().enumerate() {
        if let Some((route, target)) = transfer.route().zip(function.target(at)) {
            let is_tail = matches!(transfer, Transfer::TailCall(_));
            marks.extend(call(&mut lookups, route, target, at, is_tail));
        }
        let others = [
            (transfer == Transfer::Case).then_some(Mark::JumpTable),
            function.has_retpoline(at).then_some(Mark::Retpoline),
            is_cfi_check(function, names, at).then_some(Mark::CfiCheck),
        ];
        marks.extend(others.into_iter().flatten().map(|mark| (at, mark)));
    }
    marks
}

fn call(lookups: &mut Lookups, route: Route, target: Operand, at: usize, is_tail: bool) -> Marks {
    let sources = lookups.flow.sources(target, at).into_iter();
    let loads = sources.filter_map(Source::loaded).map(|(site, _)| site);
    let name =
        callee_name(lookups.names, route).unwrap_or_else(|| "a function with no name".into());
    let mut guesses = BTreeSet::new();
    let (callee, mut marks) = match route {
        Route::Direct(_) => (Callee::Direct(name), Marks::new()),
        Route::Got(_) => {
            let marks = loads
                .filter(|site| *site != at)
                .map(|site| (site, Mark::GotEntry(name.clone())));
            (Callee::ThroughGot(name.clone()), marks.collect())
        }
        Route::Data => match (lookups.slot(target, at, at))
            .or_else(|| lookups.slot_of_known_table(target, at))
        {
            Some((offset, mut marks)) => {
                for (guess, guard) in guards(lookups, offset, at) {
                    marks.extend(guard);
                    guesses.insert(guess);
                }
                (Callee::Slot(offset), marks)
            }
            None => {
                let mut marks = member_pointer(lookups, target, at);
                let others: Vec<usize> = loads
                    .filter(|site| !marks.contains(&(*site, Mark::MemberSlot)))
                    .collect();
                marks.extend(others.into_iter().map(|site| (site, Mark::FunctionPointer)));
                (Callee::Pointer, marks)
            }
        },
    };
    let guesses = Vec::from_iter(guesses);
    marks.push((
        at,
        Mark::Call(Call {
            callee,
            is_tail,
            guesses,
        }),
    ));
    marks
}

fn callee_name(names: Names, route: Route) -> Option<String> {
    match route {
        Route::Direct(address) => names.function_at(address),
        Route::Got(entry) => names.got_entry(entry),
        Route::Data => None,
    }
}

/// Each function that the call's slot is compared with on the way to it, and the marks of that.
fn guards(lookups: &mut Lookups, offset: i64, call: usize) -> Vec<(String, Marks)> {
    let (flow, mut guards) = (lookups.flow, Vec::new());
    for at in on_the_way_to(flow, call) {
        let Operation::Compare(left, right) = flow.code[at].operation else {
            continue;
        };
        guards.extend(
            [(left, right), (right, left)]
                .into_iter()
                .find_map(|(slot, guess)| {
                    let route = Route::of(guess, at, &mut lookups.values, lookups.names.image);
                    let guess = callee_name(lookups.names, route)?;
                    let (_, mut marks) =
                        lookups.slot(slot, at, call).filter(|it| it.0 == offset)?;
                    marks.push((at, Mark::Guard(guess.clone())));
                    Some((guess, marks))
                }),
        );
    }
    guards
}

/// The marks of a call through a pointer to a member. That holds a function's address or a slot's
/// offset, and one bit that says which.
fn member_pointer(lookups: &mut Lookups, target: Operand, call: usize) -> Marks {
    let (flow, mut marks) = (lookups.flow, Marks::new());
    for source in flow.sources(target, call) {
        if let Some((site, table_loads)) = lookups.chosen_slot(source, call)
            && let Some(test) = on_the_way_to(flow, site).find(|at| flow.code[*at].tests_lowest_bit)
        {
            marks.extend(table_loads);
            marks.extend([(test, Mark::MemberTest), (site, Mark::MemberSlot)]);
        }
    }
    marks
}

/// The instructions that can run shortly before that at `end` with no call between, the nearest first.
fn on_the_way_to(flow: &Flow, end: usize) -> impl Iterator<Item = usize> {
    let (mut pending, mut seen) = (VecDeque::from([end]), HashSet::new());
    let next = move || {
        let at = pending.pop_front()?;
        let is_call = |at: usize| matches!(flow.code[at].operation, Operation::Call(_));
        pending.extend(
            flow.predecessors[at]
                .iter()
                .filter(|it| !is_call(**it) && seen.insert(**it)),
        );
        Some(at)
    };
    std::iter::from_fn(next).take(REACH)
}

/// Whether the function starts with a failure of CFI, as when no class could pass its check.
pub fn always_fails_cfi(function: &Function, names: Names) -> bool {
    (function.code.first())
        .is_some_and(|first| fails_cfi(function, names, first.address) == Some(true))
}

/// Whether the instruction at `at` is a branch of which one way leads straight to a failure of CFI.
fn is_cfi_check(function: &Function, names: Names, at: usize) -> bool {
    let Operation::Branch(taken) = function.code[at].operation else {
        return false;
    };
    [taken, function.code[at].end()]
        .into_iter()
        .any(|start| fails_cfi(function, names, start) == Some(true))
}

fn fails_cfi(function: &Function, names: Names, mut address: u64) -> Option<bool> {
    for _ in 0..REACH {
        let at = *function.positions.get(&address)?;
        let instruction = &function.code[at];
        if let Some(route) = function.transfers[at].route() {
            return Some(callee_name(names, route)?.starts_with(CFI_HANDLER));
        }
        address = match instruction.operation {
            Operation::Trap => return Some(instruction.failed_check == Some(CFI_CHECK)),
            Operation::Jump(_) => instruction.direct_target()?,
            operation if operation.is_transfer() => return None,
            _ => instruction.end(),
        };
    }
    None
}

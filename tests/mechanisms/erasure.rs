use crate::tracked::{
    Aligned16, AlignedToPage, EmptyButAligned, Fault, Tracked, take_counts, with_fault,
};
use dispatch_lab::mechanisms::erasure::{
    AnyValue, ByFunctions, ByTable, ByVirtual, Function, SharedPtr, sort,
};
use dispatch_lab::mechanisms::shapes::{Area, TSquare};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::cell::Cell;
use std::cmp::Ordering;
use std::rc::Rc;

macro_rules! for_each_payload {
    ($check:ident) => {
        $check::<()>();
        $check::<EmptyButAligned>();
        $check::<u8>();
        $check::<Box<u8>>();
        $check::<[u8; 9]>();
        $check::<[usize; 2]>();
        $check::<Aligned16>();
        $check::<[usize; 3]>();
        $check::<AlignedToPage>();
    };
}

/// Takes a value through cloning, moving, use and dropping, and through a panic in each.
fn check_value<P: Default, E: Clone>(erase: fn(Tracked<P>) -> E, area: fn(&E) -> f64) {
    let expected = size_of::<P>() as f64;
    let original = erase(Tracked::new());
    let moved = Box::new(original.clone());
    drop(original);
    assert_eq!(take_counts(), (2, 1));

    with_fault(Fault::Clone, || E::clone(&moved));
    with_fault(Fault::Use, || area(&moved));
    assert_eq!((area(&moved), take_counts()), (expected, (0, 0)));

    with_fault(Fault::Drop, || drop(moved));
    assert_eq!(take_counts(), (0, 1));
}

#[test]
fn the_three_methods_own_their_values() {
    fn check<P: Default + 'static>() {
        check_value::<P, _>(ByVirtual::new, Area::area);
        check_value::<P, _>(ByFunctions::new, Area::area);
        check_value::<P, _>(ByTable::new, Area::area);
    }
    for_each_payload!(check);
}

#[test]
fn a_function_owns_its_callable() {
    fn check<P: Default + 'static>() {
        check_value::<P, _>(
            |tracked| Function::new(move |()| tracked.area()),
            |function| function.call(()),
        );
    }
    for_each_payload!(check);
}

#[test]
fn an_any_owns_its_value_until_it_is_taken() {
    fn check<P: Default + 'static>() {
        check_value::<P, _>(AnyValue::new, |any| {
            any.downcast_ref::<Tracked<P>>().unwrap().area()
        });
        let any = AnyValue::new(Tracked::<P>::new());
        let any = any.downcast::<String>().unwrap_err();
        let value = any.downcast::<Tracked<P>>().unwrap();
        assert_eq!(take_counts(), (1, 0));
        drop(value);
        assert_eq!(take_counts(), (0, 1));
    }
    for_each_payload!(check);
}

#[test]
fn size_and_alignment_decide_what_is_inline() {
    fn inline<P: Default + 'static>() -> [bool; 2] {
        let tracked = Tracked::<P>::new();
        let any = AnyValue::new(tracked.clone());
        let function = Function::new(move |()| tracked.area());
        [any.is_inline(), function.is_inline()]
    }
    assert_eq!(inline::<()>(), [true, true]);
    assert_eq!(inline::<usize>(), [true, true]);
    assert_eq!(inline::<[usize; 2]>(), [false, true]);
    assert_eq!(inline::<[usize; 3]>(), [false, false]);
    assert_eq!(inline::<Aligned16>(), [false, false]);
    assert_eq!(inline::<EmptyButAligned>(), [false, false]);
}

#[test]
fn handles_have_the_sizes_of_their_models() {
    let sizes = [
        size_of::<Function<i32, i32>>(),
        size_of::<AnyValue>(),
        size_of::<SharedPtr<i32>>(),
        size_of::<ByFunctions>(),
        size_of::<ByTable>(),
    ];
    assert_eq!(sizes.map(|size| size / size_of::<usize>()), [4, 2, 2, 4, 2]);
}

#[test]
fn an_inline_callable_keeps_its_state_and_a_clone_has_its_own() {
    let calls = Cell::new(0);
    let counter = Function::new(move |()| calls.replace(calls.get() + 1));
    assert_eq!([counter.call(()), counter.call(())], [0, 1]);
    let copy = counter.clone();
    assert_eq!([copy.call(()), copy.call(()), counter.call(())], [2, 3, 2]);
}

#[test]
fn an_any_changes_only_as_its_exact_type() {
    let mut any = AnyValue::new(1_u32);
    let copy = any.clone();
    assert_eq!(any.downcast_mut::<i32>(), None);
    *any.downcast_mut::<u32>().unwrap() += 1;
    assert_eq!(any.downcast_ref(), Some(&2_u32));
    assert_eq!(copy.downcast_ref(), Some(&1_u32));
}

#[test]
fn the_last_owner_destroys_the_whole_value_once() {
    fn check<P: Default + 'static>() {
        let with_deleter = |value| SharedPtr::with_deleter(Box::new(value), drop);
        for share in [SharedPtr::new, with_deleter] {
            let whole = share(Tracked::<P>::new());
            with_fault(Fault::Use, || {
                SharedPtr::project(whole.clone(), |value| {
                    value.area();
                    value
                })
            });
            let part = SharedPtr::project(whole.clone(), |value| value as &dyn Area);
            assert_eq!(SharedPtr::use_count(&part), 2);
            drop(whole);
            assert_eq!(part.area(), size_of::<P>() as f64);
            assert_eq!(take_counts(), (1, 0));
            with_fault(Fault::Drop, || drop(part));
            assert_eq!(take_counts(), (0, 1));
        }
    }
    for_each_payload!(check);
}

#[test]
fn a_deleter_gets_an_unsized_value_and_is_itself_dropped() {
    let received = Rc::new(Cell::new(0.0));
    let sink = Rc::clone(&received);
    let square: Box<dyn Area> = Box::new(TSquare {
        height: 3,
        ..TSquare::default()
    });
    let shared = SharedPtr::with_deleter(square, move |square| sink.set(square.area()));
    drop(shared.clone());
    assert_eq!(received.get(), 0.0);
    drop(shared);
    assert_eq!((received.get(), Rc::strong_count(&received)), (9.0, 1));
}

/// Ordered by its key; comparing it uses the tracked value, which may panic.
struct Keyed<P>(u8, Tracked<P>);

impl<P> Ord for Keyed<P> {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.0 == 0 {
            self.1.area();
        }
        self.0.cmp(&other.0)
    }
}

impl<P> PartialOrd for Keyed<P> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<P> PartialEq for Keyed<P> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<P> Eq for Keyed<P> {}

#[test]
fn a_panic_in_the_comparator_loses_no_element() {
    fn check<P: Default>() {
        let mut elements = [3, 0, 5, 1, 0, 4, 2].map(|key| Keyed(key, Tracked::<P>::new()));
        with_fault(Fault::Use, || sort(&mut elements));
        sort(&mut elements);
        assert_eq!(elements.map(|element| element.0), [0, 0, 1, 2, 3, 4, 5]);
        assert_eq!(take_counts(), (7, 7));
    }
    for_each_payload!(check);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn sorting_agrees_with_the_standard_library(mut pairs: Vec<(u8, i64)>, mut units: Vec<()>) {
        let mut expected = (pairs.clone(), units.clone());
        expected.0.sort_unstable();
        sort(&mut pairs);
        sort(&mut units);
        prop_assert_eq!((pairs, units), expected);
    }
}

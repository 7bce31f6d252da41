//! One sorting routine for every type.

use std::cmp::Ordering;

/// Compares the two elements at these addresses.
pub type Comparator = unsafe fn(*const u8, *const u8) -> Ordering;

/// Sorts `elements` with [`qsort`]. Only the comparator is compiled again for each `T`.
///
/// ```
/// use dispatch_lab::mechanisms::erasure::sort;
///
/// let (mut numbers, mut words) = ([3, 1, 2], ["to", "be", "or"]);
/// sort(&mut numbers);
/// sort(&mut words);
/// assert_eq!((numbers, words), ([1, 2, 3], ["be", "or", "to"]));
/// ```
pub fn sort<T: Ord>(elements: &mut [T]) {
    // SAFETY: `qsort` passes only addresses of elements, and moves none during a comparison.
    let compare: Comparator = |left, right| unsafe { T::cmp(&*left.cast(), &*right.cast()) };
    let (count, base) = (elements.len(), elements.as_mut_ptr().cast());
    // SAFETY: The slice is borrowed exclusively, and `compare` is for the type of its elements.
    unsafe { qsort(base, count, size_of::<T>(), compare) };
}

/// Sorts `count` elements of `size` bytes each, knowing nothing else of their type.
///
/// It is a heapsort: not stable, but never quadratic. It only swaps, so every element is still
/// there if `compare` panics.
///
/// # Safety
/// `base` must point to that many elements, which nothing else uses during the call and which may
/// be moved by copying their bytes. `compare` must be safe to call with any two of them.
pub unsafe fn qsort(base: *mut u8, count: usize, size: usize, compare: Comparator) {
    if size == 0 {
        return;
    }
    let heap = Heap {
        base,
        size,
        compare,
    };
    for root in (0..count / 2).rev() {
        // SAFETY: The caller vouches for `count` elements.
        unsafe { heap.sift_down(root, count) };
    }
    for last in (1..count).rev() {
        // SAFETY: `last` is above zero and below `count`.
        unsafe {
            heap.swap(0, last);
            heap.sift_down(0, last);
        }
    }
}

/// The arguments of [`qsort`]. Its methods must be given indices within the array.
struct Heap {
    base: *mut u8,
    size: usize,
    compare: Comparator,
}

impl Heap {
    unsafe fn sift_down(&self, mut parent: usize, end: usize) {
        while parent < end / 2 {
            let mut child = 2 * parent + 1;
            // SAFETY: `parent < child < end`, the sibling is checked, and the array reaches `end`.
            unsafe {
                if child + 1 < end && self.is_less(child, child + 1) {
                    child += 1;
                }
                if !self.is_less(parent, child) {
                    return;
                }
                self.swap(parent, child);
            }
            parent = child;
        }
    }

    unsafe fn is_less(&self, left: usize, right: usize) -> bool {
        // SAFETY: Both are elements, for which the caller of `qsort` vouched for `compare`.
        unsafe { (self.compare)(self.address(left), self.address(right)) }.is_lt()
    }

    unsafe fn swap(&self, left: usize, right: usize) {
        // SAFETY: These are two different elements, so they do not overlap. The copy is untyped,
        // so padding and pointers survive it.
        unsafe { std::ptr::swap_nonoverlapping(self.address(left), self.address(right), self.size) }
    }

    fn address(&self, index: usize) -> *mut u8 {
        self.base.wrapping_add(index * self.size)
    }
}

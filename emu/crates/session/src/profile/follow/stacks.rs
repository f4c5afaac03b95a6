//! Tells stacks apart by where the stack pointer goes, so that those of tasks need no symbols.

use std::ops::Range;

const MAX_STACKS: usize = 256;
/// A computed stack pointer at most this far down allocates on the same stack.
const LARGEST_ARRAY: u32 = 64 << 10;
/// The core itself stores on a stack that is not in use, so code may go on this far below what it was seen to hold:
/// under an exception frame in a handler, and else under the return address of a call to another security state.
const HANDLER_SLACK: u32 = 256;
const THREAD_SLACK: u32 = 8;

/// The values that the stack pointer has had.
#[derive(Clone, Copy)]
pub struct StackExtent {
    pub top: u32,
    pub lowest: u32,
}

pub struct StackTracker {
    pub all: Vec<StackExtent>,
    /// None before the run, and on stacks past the limit.
    pub current: Option<usize>,
    main: Option<Range<u64>>,
}

impl StackTracker {
    pub fn new(main: Option<Range<u64>>) -> Self {
        Self { all: Vec::new(), current: None, main }
    }

    pub fn reach(&mut self, sp: u32) {
        if let Some(index) = self.current {
            self.all[index].lowest = self.all[index].lowest.min(sp);
        }
    }

    /// Makes the stack that holds `sp` the current one.
    pub fn switch(&mut self, sp: u32, in_handler: bool) {
        let near = || self.holding(sp, if in_handler { HANDLER_SLACK } else { THREAD_SLACK });
        self.current = self.holding(sp, 0).or_else(near).or_else(|| {
            let is_kept = self.all.len() < MAX_STACKS;
            self.all.extend(is_kept.then_some(StackExtent { top: sp, lowest: sp }));
            is_kept.then(|| self.all.len() - 1)
        });
        self.reach(sp);
    }

    /// The same for a stack pointer that the program has worked out.
    pub fn move_to(&mut self, from: u32, sp: u32) {
        let in_main = |sp: u32| self.main.as_ref().is_some_and(|main| (main.start..=main.end).contains(&sp.into()));
        let is_allocation = sp < from && if in_main(from) { in_main(sp) } else { from - sp <= LARGEST_ARRAY };
        if is_allocation && self.holding(sp, 0).is_none() { self.reach(sp) } else { self.switch(sp, false) }
    }

    fn holding(&self, sp: u32, slack: u32) -> Option<usize> {
        self.all.iter().position(|stack| (stack.lowest.saturating_sub(slack)..=stack.top).contains(&sp))
    }
}

//! Buffers and pipes that a thread keeps for reuse.

use std::cell::RefCell;

use crate::clock;

/// A spare that is not needed for a whole period is dropped.
const PERIOD_MILLIS: u64 = 1000;
/// The clock is read once in this many returns.
const RETURNS_PER_CHECK: u32 = 64;

/// A stack of at most `MOST` unused items, for a `thread_local!`.
///
/// A task can take an item on one thread and return it on another. The first thread then makes a
/// new one, so a stack that kept all that it got would slowly fill up with items that no one needs.
pub(crate) struct Spares<T, const MOST: usize>(RefCell<Stack<T>>);

struct Stack<T> {
    items: Vec<T>,
    /// How many at the bottom have not been taken in this period.
    unneeded: usize,
    returns: u32,
    period_end_millis: u64,
}

impl<T, const MOST: usize> Spares<T, MOST> {
    pub const fn new() -> Self {
        Self(RefCell::new(Stack {
            items: Vec::new(),
            unneeded: 0,
            returns: 0,
            period_end_millis: 0,
        }))
    }

    /// The item that was returned last, which is the likeliest to be in cache.
    #[inline]
    pub fn take(&self) -> Option<T> {
        let mut stack = self.0.borrow_mut();
        let item = stack.items.pop();
        stack.unneeded = stack.unneeded.min(stack.items.len());
        item
    }

    #[inline]
    pub fn give_back(&self, item: T) {
        let mut stack = self.0.borrow_mut();
        if stack.items.len() < MOST {
            stack.items.push(item);
        }
        stack.returns = stack.returns.wrapping_add(1);
        if stack.returns.is_multiple_of(RETURNS_PER_CHECK) {
            stack.drop_unneeded(clock::millis());
        }
    }
}

impl<T> Stack<T> {
    #[cold]
    fn drop_unneeded(&mut self, now_millis: u64) {
        if now_millis >= self.period_end_millis {
            self.items.drain(..self.unneeded);
            self.unneeded = self.items.len();
            self.period_end_millis = now_millis + PERIOD_MILLIS;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Spares;

    #[test]
    fn it_keeps_what_a_batch_needs_and_drops_what_other_threads_left() {
        const BATCH: usize = 256;
        let spares = Spares::<(), 1024>::new();
        let kept = || spares.0.borrow().items.len();
        let set_period_end = |millis| spares.0.borrow_mut().period_end_millis = millis;
        set_period_end(u64::MAX);
        (0..2048).for_each(|_| spares.give_back(()));
        assert_eq!(kept(), 1024);
        for _ in 0..3 {
            let batch = [(); BATCH].map(|()| spares.take().expect("none has to be made"));
            set_period_end(0);
            batch.into_iter().for_each(|item| spares.give_back(item));
        }
        assert_eq!(kept(), BATCH);
    }
}

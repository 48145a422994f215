use std::cell::{Cell, RefCell};

use crate::Provider;
use crate::exports::test::wide::bundles::{self, Bundle, Slot};
use crate::exports::test::wide::counters::{self, Counter, CounterBorrow, GuestCounter};

thread_local! {
    static DROPPED: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

pub struct Count(Cell<u32>);

fn counter(value: u32) -> Counter {
    Counter::new(Count::new(value))
}

fn value(counter: Counter) -> u32 {
    counter.get::<Count>().0.get()
}

impl GuestCounter for Count {
    fn new(value: u32) -> Self {
        Count(Cell::new(value))
    }

    fn add(&self, amount: u32) -> u32 {
        self.0.update(|value| value + amount);
        self.0.get()
    }

    fn merge(a: Counter, b: Counter) -> Counter {
        counter(value(a) + value(b))
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        DROPPED.with_borrow_mut(|dropped| dropped.push(self.0.get()));
    }
}

impl counters::Guest for Provider {
    type Counter = Count;

    fn dropped() -> Vec<u32> {
        let mut dropped = DROPPED.with_borrow(Vec::clone);
        dropped.sort();
        dropped
    }
}

impl bundles::Guest for Provider {
    fn pack(first: u32, rest: Vec<u32>, spare: Option<u32>) -> Result<Bundle, String> {
        let slot = |value| if value == 0 { Slot::Empty } else { Slot::Full(counter(value)) };
        let rest = rest.into_iter().map(|value| (value.to_string(), slot(value))).collect();
        Ok(Bundle { first: counter(first), rest, spare: spare.map(counter) })
    }

    fn total(counters: Vec<CounterBorrow<'_>>, extra: Option<CounterBorrow<'_>>) -> u32 {
        counters.iter().chain(&extra).map(|counter| counter.get::<Count>().0.get()).sum()
    }

    fn unpack(bundle: Bundle) -> Vec<u32> {
        let rest = bundle.rest.into_iter().map(|(_, slot)| match slot {
            Slot::Empty => 0,
            Slot::Full(counter) => value(counter),
        });
        [value(bundle.first)].into_iter().chain(rest).chain(bundle.spare.map(value)).collect()
    }
}

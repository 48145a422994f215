use cotillion_sdk::{Component, Components, Context, Result};
use exports::test::wide::shelf;
use test::wide::counters::Counter;

cotillion_sdk::generate!(path: ["../../../wit", "../wide-provider/wit"], world: "test:wide/keeper");

struct Keeper(Vec<Counter>);

impl Component for Keeper {
    fn start(_: Components, _: Context) -> Result<Self> {
        Ok(Keeper(Vec::new()))
    }
}

impl shelf::Guest for Keeper {
    fn touch(counter: &Counter) -> u32 {
        counter.add(1)
    }

    fn keep(counter: Counter) {
        Self::with(|keeper| keeper.0.push(counter));
    }

    fn give_back() -> Option<Counter> {
        Self::with(|keeper| keeper.0.pop())
    }

    fn crash(_: &Counter) -> Result<(), String> {
        std::arch::wasm32::unreachable()
    }
}

cotillion_sdk::component!(Keeper);
export!(Keeper);

use std::time::Duration;

use cotillion_sdk::{Component, Components, Context, Next, Result, Worker};

struct Clock {
    interval: Duration,
    ticks: u64,
}

impl Component for Clock {
    fn start(_components: Components, context: Context) -> Result<Self> {
        let interval = Duration::from_millis(context.config_or("interval-ms", 1000)?);
        Ok(Clock { interval, ticks: 0 })
    }

    fn stop(&mut self) -> Result<()> {
        println!("stopped after {} ticks", self.ticks);
        Ok(())
    }
}

impl Worker for Clock {
    fn work(&mut self) -> Result<Next> {
        self.ticks += 1;
        println!("tick {}", self.ticks);
        Ok(Next::After(self.interval))
    }
}

cotillion_sdk::component!(Clock: Worker);

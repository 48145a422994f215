use std::time::Duration;

use cotillion_sdk::{Component, Components, Context, Handle, Next, Result, Worker};

struct Report {
    tally: Handle,
    shown: String,
}

impl Report {
    fn top(&self) -> Result<String> {
        Ok(String::from_utf8(self.tally.call("top", "3")?)?)
    }
}

impl Component for Report {
    fn start(components: Components, _: Context) -> Result<Self> {
        Ok(Report { tally: components.get("tally")?, shown: String::new() })
    }

    fn stop(&mut self) -> Result<()> {
        // The tally started earlier, so it is still running.
        println!("in the end: {}", self.top()?);
        Ok(())
    }
}

impl Worker for Report {
    fn work(&mut self) -> Result<Next> {
        let top = self.top()?;
        if top != self.shown {
            println!("so far: {top}");
            self.shown = top;
        }
        Ok(Next::After(Duration::from_secs(1)))
    }
}

cotillion_sdk::component!(Report: Worker);

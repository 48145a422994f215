use cotillion_sdk::anyhow::Context as _;
use cotillion_sdk::{Callable, Component, Components, Context, Result, ensure};

struct Counter {
    total: i64,
}

impl Component for Counter {
    fn start(_components: Components, context: Context) -> Result<Self> {
        let total = context.config_or("from", 0)?;
        println!("counting from {total}");
        Ok(Counter { total })
    }

    fn stop(&mut self) -> Result<()> {
        println!("counted to {}", self.total);
        Ok(())
    }
}

impl Callable for Counter {
    fn call(&mut self, operation: &str, payload: Vec<u8>) -> Result<Vec<u8>> {
        ensure!(operation == "add", "there is no operation {operation}; this component has: add");
        let amount = String::from_utf8(payload)?.parse()?;
        self.total = self.total.checked_add(amount).context("the total would overflow")?;
        Ok(self.total.to_string().into())
    }
}

cotillion_sdk::component!(Counter: Callable);

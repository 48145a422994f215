use cotillion_sdk::{Component, Components, Context, Result};

struct Plain(Option<String>);

impl Component for Plain {
    fn start(_: Components, context: Context) -> Result<Self> {
        Ok(Plain(context.config("value")))
    }

    fn value(&self) -> Option<String> {
        self.0.clone()
    }
}

cotillion_sdk::component!(Plain);

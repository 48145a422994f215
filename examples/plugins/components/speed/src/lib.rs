use cotillion_sdk::{Component, Components, Context, Result};
use example::pipeline::stage::{self as next, Download};

cotillion_sdk::generate!(path: "../../wit", world: "plugin");

struct Speed;

impl Component for Speed {
    fn start(_: Components, _: Context) -> Result<Self> {
        Ok(Speed)
    }
}

impl exports::example::pipeline::stage::Guest for Speed {
    fn push(mut download: Download) -> Result<(), String> {
        // The bug that this example is about: `seconds` may be 0.
        let speed = download.bytes / download.seconds;
        download.notes.push(format!("{} kB/s", speed / 1000));
        next::push(&download)
    }
}

cotillion_sdk::component!(Speed);
export!(Speed);

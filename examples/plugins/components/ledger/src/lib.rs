use cotillion_sdk::{Component, Components, Context, Result};
use exports::example::pipeline::stage::{self, Download};

cotillion_sdk::generate!(path: "../../wit", world: "sink");

struct Ledger {
    entries: u64,
}

impl Component for Ledger {
    fn start(_: Components, _: Context) -> Result<Self> {
        Ok(Ledger { entries: 0 })
    }

    fn stop(&mut self) -> Result<()> {
        println!("recorded {} downloads", self.entries);
        Ok(())
    }
}

impl stage::Guest for Ledger {
    fn push(Download { id, user, notes, .. }: Download) -> Result<(), String> {
        Self::with(|ledger| {
            ledger.entries += 1;
            println!("entry {}: download {id} by {user}, {}", ledger.entries, notes.join(", "));
        });
        Ok(())
    }
}

cotillion_sdk::component!(Ledger);
export!(Ledger);

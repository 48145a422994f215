use std::cell::RefCell;
use std::collections::BTreeMap;

use cotillion_sdk::anyhow::Context;
use cotillion_sdk::{Error, Result};
use script::Command;
use test::scripted::things::{self, Thing};

script_component::scripted!(commands);
cotillion_sdk::generate!(path: "../scripted/wit", world: "consumer");

thread_local! {
    static SLOTS: RefCell<BTreeMap<String, Thing>> = const { RefCell::new(BTreeMap::new()) };
}

fn take(slot: &str) -> Result<Thing> {
    SLOTS.with_borrow_mut(|slots| slots.remove(slot)).with_context(|| format!("the slot {slot} is empty"))
}

fn put(slot: String, thing: Thing) {
    SLOTS.with_borrow_mut(|slots| slots.insert(slot, thing));
}

fn commands(command: &mut Command) -> Result<String> {
    match command.name {
        "link" => return things::run(&command.text()?).map_err(Error::msg),
        "link-or-trap" => return Ok(things::run_or_trap(&command.text()?)),
        "new" => put(command.word()?, Thing::new(&command.text()?)),
        "open" | "reserve" => {
            let (slot, on_drop, on_open) = (command.word()?, command.optional()?.unwrap_or_default(), command.text()?);
            put(slot, Thing::open(&on_drop, &on_open, command.name == "reserve").map_err(Error::msg)?);
        }
        "use" => {
            let (slot, script) = (command.word()?, command.text()?);
            return SLOTS
                .with_borrow(|slots| slots.get(&slot).context("the slot is empty")?.run(&script).map_err(Error::msg));
        }
        "pair" => {
            let (a, b) = (command.word()?, command.word()?);
            return SLOTS.with_borrow(|slots| things::pair(&slots[&a], &slots[&b])).map_err(Error::msg);
        }
        "consume" => things::consume(take(&command.word()?)?).map_err(Error::msg)?,
        "close" => drop(take(&command.word()?)?),
        _ => return script_component::commands(command),
    }
    Ok(String::new())
}

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use async_script::Command;
use cotillion_sdk_async::anyhow::Context;
use cotillion_sdk_async::{Error, Result};
use test::scripted::things::{self, Thing};

async_component::scripted!(commands);
cotillion_sdk_async::generate!(path: "../async-scripted/wit", world: "consumer");

thread_local! {
    static SLOTS: RefCell<BTreeMap<String, Rc<Thing>>> = const { RefCell::new(BTreeMap::new()) };
}

fn get(slot: &str) -> Result<Rc<Thing>> {
    SLOTS.with_borrow(|slots| slots.get(slot).cloned()).context("the slot is empty")
}

fn take(slot: &str) -> Result<Thing> {
    SLOTS.with_borrow_mut(|slots| slots.remove(slot)).and_then(Rc::into_inner).context("the slot is empty or in use")
}

fn put(slot: String, thing: Thing) {
    SLOTS.with_borrow_mut(|slots| slots.insert(slot, Rc::new(thing)));
}

async fn commands(mut command: Command) -> Result<String> {
    match command.name.as_str() {
        "link" => return things::run(command.text()).await.map_err(Error::msg),
        "link-or-trap" => return Ok(things::run_or_trap(&command.text())),
        "new" => put(command.word()?, Thing::new(&command.text())),
        "open" | "reserve" => {
            let (slot, on_drop, on_open) = (command.word()?, command.optional().unwrap_or_default(), command.text());
            put(slot, Thing::open(on_drop, on_open, command.name == "reserve").await.map_err(Error::msg)?);
        }
        "use" => return get(&command.word()?)?.run(command.text()).await.map_err(Error::msg),
        "pair" => return things::pair(&*get(&command.word()?)?, &*get(&command.word()?)?).await.map_err(Error::msg),
        "consume" => things::consume(take(&command.word()?)?).await.map_err(Error::msg)?,
        "close" => drop(take(&command.word()?)?),
        _ => return async_component::commands(command).await,
    }
    Ok(String::new())
}

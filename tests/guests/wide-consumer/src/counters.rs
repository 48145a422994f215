//! Commands on a stack of counters.

use std::cell::RefCell;

use cotillion_sdk::anyhow::Context;
use cotillion_sdk::{Error, Result};
use script::Command;

use crate::test::wide::bundles::{self, Bundle, Slot};
use crate::test::wide::counters::{self, Counter};
use crate::test::wide::shelf;

thread_local! {
    static STACK: RefCell<Vec<Counter>> = const { RefCell::new(Vec::new()) };
}

fn push(counter: Counter) {
    STACK.with_borrow_mut(|stack| stack.push(counter));
}

fn pop() -> Result<Counter> {
    STACK.with_borrow_mut(Vec::pop).context("the stack is empty")
}

fn top<T>(action: impl FnOnce(&Counter) -> T) -> Result<T> {
    STACK.with_borrow(|stack| stack.last().map(action)).context("the stack is empty")
}

pub fn run(command: &mut Command) -> Result<String> {
    match command.name {
        "push" => push(Counter::new(command.parse()?)),
        "pop" => drop(pop()?),
        "add" => {
            let amount = command.parse()?;
            return Ok(top(|counter| counter.add(amount))?.to_string());
        }
        "merge" => push(Counter::merge(pop()?, pop()?)),
        "dropped" => return Ok(format!("{:?}", counters::dropped())),
        "pack" => {
            let (first, spare) = (command.parse()?, command.parse()?);
            let rest = command.text()?.split(' ').map(str::parse).collect::<Result<Vec<_>, _>>()?;
            let bundle = bundles::pack(first, &rest, Some(spare)).map_err(Error::msg)?;
            let rest = bundle.rest.into_iter().filter_map(|(_, slot)| match slot {
                Slot::Empty => None,
                Slot::Full(counter) => Some(counter),
            });
            [bundle.first].into_iter().chain(rest).chain(bundle.spare).for_each(push);
        }
        "pack-gaps" => drop(bundles::pack(1, &vec![0; command.parse()?], Some(2)).map_err(Error::msg)?),
        "total" => {
            let total = |stack: &Vec<Counter>| bundles::total(&stack.iter().collect::<Vec<_>>(), stack.first());
            return Ok(STACK.with_borrow(total).to_string());
        }
        "unpack" => {
            let (spare, mut stack) = (pop().ok(), STACK.take().into_iter());
            let first = stack.next().context("the stack is empty")?;
            let rest = stack.map(Slot::Full).chain([Slot::Empty]).map(|slot| ("slot".to_owned(), slot)).collect();
            return Ok(format!("{:?}", bundles::unpack(Bundle { first, rest, spare })));
        }
        "touch" => return Ok(top(shelf::touch)?.to_string()),
        "keep" => shelf::keep(pop()?),
        "take-back" => push(shelf::give_back().context("the shelf is empty")?),
        "crash-keeper" => top(shelf::crash)?.map_err(Error::msg)?,
        _ => return script_component::commands(command),
    }
    Ok(String::new())
}

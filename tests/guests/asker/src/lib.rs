use cotillion_sdk::{Error, Result};
use script::Command;
use test::native::{oracle, tickets};

script_component::scripted!(commands);
cotillion_sdk::generate!(world: "asker");

fn commands(command: &mut Command) -> Result<String> {
    match command.name {
        "ask" => oracle::ask(&command.text()?).map_err(Error::msg),
        "ticket" => Ok(tickets::next()),
        _ => script_component::commands(command),
    }
}

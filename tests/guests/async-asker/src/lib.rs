use async_script::Command;
use cotillion_sdk_async::{Error, Result};
use test::native::{oracle, tickets};

async_component::scripted!(commands);
cotillion_sdk_async::generate!(world: "asker");

async fn commands(mut command: Command) -> Result<String> {
    match command.name.as_str() {
        "ask" => oracle::ask(command.text()).await.map_err(Error::msg),
        "ticket" => Ok(tickets::next()),
        _ => async_component::commands(command).await,
    }
}

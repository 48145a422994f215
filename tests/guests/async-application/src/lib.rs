#[path = "../../application/src/manage.rs"]
mod manage;

use async_script::Command;
use cotillion_sdk_async::{Error, Result};
use test::application::members;

async_component::scripted!(commands);
cotillion_sdk_async::generate!(path: ["../../../wit", "../../../wit/plugins", "wit"], world: "test:application/application");
export!(Guest);

async fn commands(mut command: Command) -> Result<String> {
    let outcome = match command.name.as_str() {
        "in" => members::run(command.word()?, command.text()).await.map_err(manage::unanswered).flatten(),
        "number" => members::number(command.word()?).await.map(|it| it.to_string()).map_err(manage::unanswered),
        "plugin" => manage::plugin(&command.text()),
        "who" => Ok(manage::who()),
        _ => return async_component::commands(command).await,
    };
    outcome.map_err(Error::msg)
}

impl exports::test::application::witness::Guest for Guest {
    /// It waits first, so that other calls are in the instance when it asks.
    async fn who() -> String {
        _ = async_script::Shell::new(async_script::standard).run("sleep 20").await;
        manage::who()
    }
}

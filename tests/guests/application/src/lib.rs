mod manage;

use cotillion_sdk::{Error, Result};
use script::Command;
use test::application::members;

script_component::scripted!(commands);
cotillion_sdk::generate!(path: ["../../../wit", "../../../wit/plugins", "wit"], world: "test:application/application");
export!(Guest);

fn commands(command: &mut Command) -> Result<String> {
    let outcome = match command.name {
        "in" => members::run(&command.word()?, &command.text()?).map_err(manage::unanswered).flatten(),
        "number" => members::number(&command.word()?).map(|it| it.to_string()).map_err(manage::unanswered),
        "plugin" => manage::plugin(&command.text()?),
        "who" => Ok(manage::who()),
        _ => return script_component::commands(command),
    };
    outcome.map_err(Error::msg)
}

impl exports::test::application::witness::Guest for Guest {
    fn who() -> String {
        manage::who()
    }
}

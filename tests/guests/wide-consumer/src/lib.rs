mod counters;
mod random;
mod values;

use cotillion_sdk::Result;
use script::Command;
use test::wide::{errors, text};

script_component::scripted!(commands);
cotillion_sdk::generate!(path: ["../../../wit", "../wide-provider/wit"], world: "test:wide/consumer");

fn commands(command: &mut Command) -> Result<String> {
    Ok(match command.name {
        "echo-values" => values::echo_values(command.parse()?, command.parse()?)?,
        "echo-bytes" => values::echo_bytes(command.parse()?)?,
        "echo-tracks" => values::echo_tracks(command.parse()?)?,
        "count-gaps" => format!("{:?}", test::wide::values::count_gaps(&vec![None; command.parse()?])),
        "zeroes" => format!("{:?}", test::wide::values::zeroes(command.parse()?).map(|bytes| bytes.len())),
        "echo-text" => text::echo(&command.text()?),
        "as-string" => format!("{:?}", errors::as_string(&command.text()?)),
        "as-call-error" => format!("{:?}", errors::as_call_error(&command.text()?)),
        "as-unavailable" => format!("{:?}", errors::as_unavailable(&command.text()?)),
        "as-other" => format!("{:?}", errors::as_other(&command.text()?)),
        "as-neither" => format!("{:?}", errors::as_neither(&command.text()?)),
        _ => counters::run(command)?,
    })
}

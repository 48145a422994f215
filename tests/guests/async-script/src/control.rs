//! Control flow, tasks and waiting.

use std::path::Path;
use std::time::Duration;

use cotillion_sdk_async::futures::future::{select, try_join_all};
use cotillion_sdk_async::{Result, ensure, sleep, spawn, wit_bindgen};

use crate::{Command, plain, system};

const A_YEAR_IN_MS: u64 = 365 * 24 * 3600 * 1000;

pub async fn run(mut command: Command) -> Result<String> {
    let shell = command.shell.clone();
    match command.name.as_str() {
        "say" => return Ok(command.text()),
        "plain" => return plain(&command.text()),
        "quiet" => drop(shell.run(command.text()).await?),
        "try" => return Ok(shell.run(command.text()).await.unwrap_or_else(|error| format!("error: {error:#}"))),
        "if" => {
            let equal = command.word()? == command.word()?;
            let (then, otherwise) = (command.word()?, command.text());
            return shell.run(if equal { then } else { otherwise }).await;
        }
        "repeat" => {
            let (times, script) = (command.parse::<u64>()?, command.text());
            for _ in 0..times {
                shell.run(&script).await?;
            }
        }
        "forever" => {
            let script = command.text();
            loop {
                shell.run(&script).await?;
            }
        }
        "spawn" => {
            let task = shell.run(command.text());
            spawn(async { task.await.inspect_err(|error| eprintln!("the task failed: {error:#}")) });
        }
        "race" => return select(shell.run(command.word()?), shell.run(command.word()?)).await.factor_first().0,
        "together" => {
            let (times, script) = (command.parse::<u64>()?, command.text());
            return Ok(try_join_all((0..times).map(|_| shell.run(&script))).await?.join(" "));
        }
        "yield" => wit_bindgen::yield_async().await,
        "hang" => std::future::pending().await,
        "sleep" => sleep(Duration::from_millis(command.amount()?.min(A_YEAR_IN_MS))).await,
        "gate" => {
            let name = command.word()?;
            ensure!(Path::new("/gates").is_dir(), r#"`gate` needs allow.read."/gates" = "gates""#);
            println!("waiting at gate {name}");
            while !Path::new("/gates").join(&name).exists() {
                sleep(Duration::from_millis(25)).await;
            }
        }
        _ => return system::run(command).await,
    }
    Ok(String::new())
}

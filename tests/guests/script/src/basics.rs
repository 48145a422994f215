//! Output, control flow, variables and waiting.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::{Command, faults};

const A_YEAR_IN_MS: u64 = 365 * 24 * 3600 * 1000;

thread_local! {
    static VARIABLES: RefCell<BTreeMap<String, String>> = const { RefCell::new(BTreeMap::new()) };
}

fn get(key: &str) -> String {
    VARIABLES.with_borrow(|variables| variables.get(key).cloned().unwrap_or_default())
}

fn set(key: String, value: String) {
    VARIABLES.with_borrow_mut(|variables| variables.insert(key, value));
}

pub fn run(command: &mut Command) -> Result<String> {
    let shell = command.shell;
    match command.name {
        "say" => return command.text(),
        "quiet" => drop(shell.run(&command.text()?)?),
        "log" => println!("{}", command.text()?),
        "warn" => eprintln!("{}", command.text()?),
        "print" => {
            print!("{}", command.text()?);
            std::io::stdout().flush()?;
        }
        "error" => bail!(command.text()?),
        "try" => return Ok(shell.run(&command.text()?).unwrap_or_else(|error| format!("error: {error:#}"))),
        "if" => {
            let equal = command.word()? == command.word()?;
            let (then, otherwise) = (command.word()?, command.text()?);
            return shell.run(if equal { &then } else { &otherwise });
        }
        "repeat" => {
            let (times, script) = (command.parse::<u64>()?, command.text()?);
            for _ in 0..times {
                shell.run(&script)?;
            }
        }
        "chance" => {
            if wasip2::random::insecure::get_insecure_random_u64() % 100 < command.parse()? {
                return shell.run(&command.text()?);
            }
        }
        "set" => set(command.word()?, command.text()?),
        "get" => return Ok(get(&command.word()?)),
        "count" => {
            let key = command.word()?;
            let count = (get(&key).parse().unwrap_or(0u64) + 1).to_string();
            set(key, count.clone());
            return Ok(count);
        }
        "bytes" => return Ok("x".repeat(command.parse()?)),
        "char" => return Ok(char::try_from(command.parse::<u32>()?)?.into()),
        "length" => return Ok(command.text()?.len().to_string()),
        "env" => {
            return Ok(match command.optional()? {
                Some(name) => std::env::var(name)?,
                None => std::env::vars().map(|(name, _)| name).collect::<Vec<_>>().join(" "),
            });
        }
        "args" => return Ok(std::env::args().collect::<Vec<_>>().join(" ")),
        "sleep" => sleep(Duration::from_millis(command.amount()?.min(A_YEAR_IN_MS))),
        "gate" => {
            let name = command.word()?;
            if !Path::new("/gates").is_dir() {
                bail!(r#"`gate` needs allow.read = {{ "/gates" = "gates" }}"#);
            }
            println!("waiting at gate {name}");
            while !Path::new("/gates").join(&name).exists() {
                sleep(Duration::from_millis(10));
            }
        }
        _ => return faults::run(command),
    }
    Ok(String::new())
}

//! Output, files, config, logging and exit, and ways to use up what the host holds for a guest.

use std::fmt::Debug;
use std::mem::forget;

use cotillion_sdk_async::Result;
use cotillion_sdk_async::anyhow::{Context, anyhow};
use cotillion_sdk_async::futures::future::join;
use cotillion_sdk_async::wasip3::filesystem::preopens::get_directories;
use cotillion_sdk_async::wasip3::filesystem::types::{Descriptor, DescriptorFlags, OpenFlags, PathFlags};
use cotillion_sdk_async::wasip3::{self, cli, wit_stream};
use cotillion_sdk_async::wit_bindgen::{FutureReader, StreamReader};
use wasi::logging::logging::{Level, log};

use crate::{Command, network};

cotillion_sdk_async::generate!(path: "../config-and-logging/wit", world: "settings");

pub async fn run(mut command: Command) -> Result<String> {
    match command.name.as_str() {
        "stdout" => pour(command.text() + "\n", cli::stdout::write_via_stream).await?,
        "stderr" => pour(command.text() + "\n", cli::stderr::write_via_stream).await?,
        "flood" => {
            let line = format!("flood {}\n", ".".repeat(993));
            let (mut writer, reader) = wit_stream::new();
            let _outcome = cli::stdout::write_via_stream(reader);
            for _ in 0..command.amount()?.div_ceil(line.len() as u64) {
                writer.write_all(line.clone().into()).await;
            }
        }
        "env" => {
            let name = command.word()?;
            let found = cli::environment::get_environment().into_iter().find(|(key, _)| *key == name);
            return Ok(found.context("it is not set")?.1);
        }
        "exit" => cli::exit::exit_with_code(command.parse()?),
        "random" => return Ok(wasip3::random::random::get_random_bytes(command.parse()?).len().to_string()),
        "read" => {
            let (content, outcome) =
                open(&mut command, OpenFlags::empty(), DescriptorFlags::READ).await?.read_via_stream(0);
            let content = content.collect().await;
            outcome.await?;
            return Ok(String::from_utf8(content)?);
        }
        "write" => {
            let file = open(&mut command, OpenFlags::CREATE | OpenFlags::TRUNCATE, DescriptorFlags::WRITE).await?;
            pour(command.text(), |content| file.write_via_stream(content, 0)).await?;
        }
        "symlink" => {
            let (folder, name) = (granted(&command.word()?)?, command.word()?);
            folder.symlink_at(command.word()?, name).await?;
        }
        "standard-config" => return wasi::config::store::get(&command.word()?)?.context("it is not set"),
        "standard-log" => log(Level::Warn, "", &command.text()),
        "hoard" => (0..command.amount()?).for_each(|_| forget(wasip3::http::types::Fields::new())),
        "hoard-streams" => (0..command.amount()?).for_each(|_| forget(wit_stream::new::<u8>())),
        _ => return network::run(command).await,
    }
    Ok(String::new())
}

fn granted(path: &str) -> Result<Descriptor> {
    Ok(get_directories().into_iter().find(|(_, name)| name == path).context("not granted")?.0)
}

/// Takes a granted folder and a path in it, which goes to the host as it is.
async fn open(command: &mut Command, open: OpenFlags, access: DescriptorFlags) -> Result<Descriptor> {
    let folder = granted(&command.word()?)?;
    Ok(folder.open_at(PathFlags::SYMLINK_FOLLOW, command.word()?, open, access).await?)
}

/// Writes `text` as a whole stream, and waits for the verdict of the function that takes it.
async fn pour<E: Debug + 'static>(
    text: String,
    sink: impl FnOnce(StreamReader<u8>) -> FutureReader<Result<(), E>>,
) -> Result<()> {
    let (mut writer, reader) = wit_stream::new();
    let outcome = sink(reader);
    let write = async move { writer.write_all(text.into()).await };
    join(outcome.into_future(), write).await.0.map_err(|error| anyhow!("{error:?}"))
}

use anyhow::{Result, bail};
use script::{Command, Shell, exchange};
use wasi::config::store;
use wasi::logging::logging::{Level, log};
use wasip2::http::types::{IncomingRequest, ResponseOutparam};

wit_bindgen::generate!({ generate_all });

fn commands(command: &mut Command) -> Result<String> {
    match command.name {
        "config" => Ok(format!("{:?}", store::get(&command.word()?)?)),
        "all-config" => Ok(format!("{:?}", store::get_all()?)),
        "log-at" => {
            log(level(&command.word()?)?, &command.word()?, &command.text()?);
            Ok(String::new())
        }
        _ => script::standard(command),
    }
}

fn level(name: &str) -> Result<Level> {
    Ok(match name {
        "trace" => Level::Trace,
        "debug" => Level::Debug,
        "info" => Level::Info,
        "warn" => Level::Warn,
        "error" => Level::Error,
        "critical" => Level::Critical,
        _ => bail!("there is no level {name}"),
    })
}

struct Stock;

impl wasip2::exports::http::incoming_handler::Guest for Stock {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        exchange::serve(Shell(commands), request, out, |_| None);
    }
}

wasip2::http::proxy::export!(Stock);

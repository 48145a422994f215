use async_script::{Shell, standard};
use cotillion_sdk_async::wasip3;

struct Stock;

impl wasip3::exports::cli::run::Guest for Stock {
    async fn run() -> Result<(), ()> {
        let script = wasip3::cli::environment::get_arguments()[1..].join(" ");
        Shell::new(standard).run(script).await.map(drop).map_err(|error| eprintln!("error: {error:#}"))
    }
}

wasip3::cli::command::export!(Stock);

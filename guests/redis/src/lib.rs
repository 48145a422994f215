//! Redis behind the `cotillion:redis` and `wasi:keyvalue` interfaces. Each instance is one connection.

mod commands;
mod keyvalue;
mod queue;
mod reply;
mod session;

use std::time::Duration;

use connection::Connection;
use cotillion_sdk::{Component, Components, Context, Hook};

use self::bindings::exports::cotillion::redis::commands::{Error, Reply};
use self::session::{Session, Settings};

mod bindings {
    cotillion_sdk::generate!(
        path: ["wit", "../memory-store/wit"],
        inline: "
            package cotillion:redis-component;

            world redis {
                include cotillion:redis/provider@0.1.0;
                include wasi:keyvalue/exports@0.2.0-draft;
            }
        ",
        world: "cotillion:redis-component/redis",
    );
}

struct Redis(Connection<Session>);

impl Component for Redis {
    fn start(_: Components, context: Context) -> cotillion_sdk::Result<Self> {
        let connection = Connection::open(context.clone(), Settings::from_config(&context)?)?;
        let check = Hook::readiness("connection").description("Redis answers");
        context
            .register(check, |Redis(connection)| connection.run(Session::ping)?.map_err(cotillion_sdk::Error::msg))?;
        Ok(Redis(connection))
    }

    fn abortable() -> bool {
        true
    }
}

/// Runs commands in one round trip. `wait` is how long they may rightly block on the server.
fn exchange(commands: &[&[&[u8]]], wait: Duration) -> Result<Vec<Reply>, Error> {
    Ok(Redis::with(|Redis(connection)| connection.run(|session| session.exchange(commands, wait)))?)
}

/// Runs one command, whose error reply is an error.
fn call(command: &[&[u8]]) -> Result<Reply, Error> {
    reply::checked(exchange(&[command], Duration::ZERO)?.remove(0))
}

cotillion_sdk::component!(Redis: Hooks);
bindings::export!(Redis with_types_in bindings);

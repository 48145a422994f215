//! PostgreSQL behind the `cotillion:postgres/sql` interface. Each instance is one connection.

mod array;
mod exports;
mod session;
mod settings;
mod sign_in;
mod statements;
mod value;
mod wire;

use connection::Connection;
use cotillion_sdk::{Component, Components, Context, Hook, Result};

use self::bindings::exports::cotillion::postgres::sql;
use self::session::Session;
use self::settings::Settings;

mod bindings {
    cotillion_sdk::generate!(world: "provider");
}

struct Postgres(Connection<Session>);

impl Component for Postgres {
    fn start(_: Components, context: Context) -> Result<Self> {
        let connection = Connection::open(context.clone(), Settings::from_config(&context)?)?;
        let check = Hook::readiness("connection").description("PostgreSQL answers");
        context.register(check, |Postgres(connection)| Ok(connection.run(Session::ping)?))?;
        Ok(Postgres(connection))
    }

    fn stop(&mut self) -> Result<()> {
        if let Some(session) = self.0.close() {
            session.terminate();
        }
        Ok(())
    }

    fn abortable() -> bool {
        true
    }
}

cotillion_sdk::component!(Postgres: Hooks);
bindings::export!(Postgres with_types_in bindings);

use std::time::Duration;

use cotillion_sdk::{Component, Components, Context, Next, Result, Worker};
use example::pipeline::stage::{self, Download};

cotillion_sdk::generate!(path: "../../wit", world: "source");

const USERS: [&str; 3] = ["north@example.com", "south@example.org", "west@example.net"];

struct Feed {
    pause: Duration,
    sent: u64,
}

impl Component for Feed {
    fn start(_: Components, context: Context) -> Result<Self> {
        Ok(Feed { pause: Duration::from_millis(context.config_or("pause-ms", 700)?), sent: 0 })
    }
}

impl Worker for Feed {
    fn work(&mut self) -> Result<Next> {
        self.sent += 1;
        let id = self.sent;
        let user = USERS[id as usize % USERS.len()].to_owned();
        let download = Download { id, user, bytes: 60_000 * id };
        if let Err(error) = stage::push(&download) {
            eprintln!("download {id} was skipped: {error}");
        }
        Ok(Next::After(self.pause))
    }
}

cotillion_sdk::component!(Feed: Worker);

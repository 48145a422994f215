//! A system in which tests/guests/db-probe makes the calls that a test asks for.

use std::ops::Deref;

use cotillion_test_support::http::{Pending, Request};
use cotillion_test_support::{Host, Project, Value, json, project};

use crate::servers::{Postgres, Redis};

pub struct Probe(pub Host);

/// What to add to each component's table.
#[derive(Default)]
pub struct Keys<'a> {
    pub postgres: &'a str,
    pub redis: &'a str,
    pub probe: &'a str,
    pub other: &'a str,
}

impl Probe {
    pub fn start(postgres: &Postgres, redis: &Redis, keys: Keys<'_>) -> Self {
        let project = project!(
            r#"
            [components.postgres]
            wasm = "builtin:postgres"
            config.url = "{}"
            allow.connect = ["{}"]
            {}

            [components.redis]
            wasm = "builtin:redis"
            config.url = "{}"
            allow.connect = ["{}"]
            {}

            [components.probe]
            wasm = "db_probe.wasm"
            uses = ["postgres", "redis"]
            listen = "127.0.0.1:0"
            {}

            [components.other]
            wasm = "db_probe.wasm"
            uses = ["postgres", "redis"]
            listen = "127.0.0.1:0"
            {}

            [admin]
            control = "control.sock"
            listen = "127.0.0.1:0"
            "#,
            postgres.url(),
            postgres.address(),
            keys.postgres,
            redis.url(),
            redis.address(),
            keys.redis,
            keys.probe,
            keys.other,
        );
        Probe(project.start())
    }

    /// Takes one call, or a list of them.
    pub fn begin(&self, calls: Value) -> Pending {
        self.begin_as("probe", calls)
    }

    pub fn begin_as(&self, caller: &str, calls: Value) -> Pending {
        let calls = if calls.is_array() { calls } else { json!([calls]) };
        Request::new("POST", self.address(caller), "/").body(calls.to_string()).begin()
    }

    /// `{"Ok": ...}` or `{"Err": ...}`, for the last of the calls.
    #[track_caller]
    pub fn call(&self, call: Value) -> Value {
        self.begin(call).wait().json().as_array_mut().unwrap().pop().unwrap()
    }

    #[track_caller]
    pub fn ok(&self, call: Value) -> Value {
        let answer = self.call(call);
        answer.get("Ok").unwrap_or_else(|| panic!("the call failed: {answer}")).clone()
    }

    /// What the error's `case` holds.
    #[track_caller]
    pub fn error(&self, case: &str, call: Value) -> Value {
        let answer = self.call(call);
        answer["Err"].get(case).unwrap_or_else(|| panic!("this is no {case} error: {answer}")).clone()
    }

    /// The first row of a query with no parameters.
    #[track_caller]
    pub fn row(&self, sql: &str) -> Value {
        self.ok(json!({ "query": [sql, []] }))["rows"][0].take()
    }
}

impl Deref for Probe {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.0
    }
}

/// A system of only `builtin:postgres` or `builtin:redis`.
pub fn alone(guest: &str, url: &str, grant: &str, keys: &str) -> Project {
    project!("[components.client]\nwasm = 'builtin:{guest}'\nconfig.url = '{url}'\nallow.connect = ['{grant}']\n{keys}")
}

#[track_caller]
pub fn assert_starts(project: &Project) {
    let outcome = project.output(&["run", "--once"]);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
}

/// The message with which the start fails.
#[track_caller]
pub fn start_error(project: &Project) -> String {
    let mut host = project.run_with(&["--once"]);
    assert_eq!(host.wait_exit(), 1);
    host.wait_event("component_start_failed").message().to_owned()
}

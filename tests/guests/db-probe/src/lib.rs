//! `POST /` takes a list of [`Call`]s and answers with `{"Ok": ...}` or `{"Err": ...}` for each.
//!
//! A transaction that a request leaves open is not dropped, as in a language that collects its garbage late.
//! `config.on-stop` is a statement to run in the stop.

use cotillion::postgres::sql::{self, Transaction, Value};
use cotillion::redis::commands::{self, Argument};
use cotillion::redis::queue;
use cotillion_sdk::anyhow::Context as _;
use cotillion_sdk::http::{Body, Handler, Incoming, Request, Response, after_response};
use cotillion_sdk::{Component, Components, Context, Result};
use serde::Deserialize;
use serde_json::json;

cotillion_sdk::generate!(
    path: ["../../../wit/postgres", "../../../wit/redis"],
    inline: "
        package test:db-probe;

        world probe {
            include cotillion:postgres/client@0.1.0;
            include cotillion:redis/client@0.1.0;
        }
    ",
    world: "test:db-probe/probe",
    additional_derives: [serde::Serialize, serde::Deserialize],
);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Call {
    Query(String, Vec<Value>),
    Execute(String, Vec<Value>),
    RunScript(String),
    RunScriptAfterwards(String),
    Begin,
    QueryWithin(String, Vec<Value>),
    ExecuteWithin(String, Vec<Value>),
    RunScriptWithin(String),
    Commit,
    Rollback,
    Drop,
    Panic,
    Get(String),
    Set(String, Vec<u8>, Option<u64>),
    SetIfAbsent(String, Vec<u8>, Option<u64>),
    Delete(String),
    Increment(String, i64),
    Expire(String, u64),
    Publish(String, Vec<u8>),
    Command(String, Vec<Argument>),
    Pipeline(Vec<commands::Request>),
    Transaction(Vec<commands::Request>),
    Send(String, Vec<u8>),
    Receive(String, u32, u32),
    Acknowledge(String, String),
    /// Sets a key to this many bytes, and says whether they come back.
    RoundTrip(usize),
}

struct Probe {
    on_stop: Option<String>,
    transaction: Option<Transaction>,
}

impl Component for Probe {
    fn start(_: Components, context: Context) -> Result<Self> {
        Ok(Probe { on_stop: context.config("on-stop"), transaction: None })
    }

    fn stop(&mut self) -> Result<()> {
        self.transaction = None;
        Ok(self.on_stop.as_deref().map_or(Ok(()), sql::run_script)?)
    }
}

impl Probe {
    fn open(&self) -> Result<&Transaction> {
        self.transaction.as_ref().context("no transaction is open")
    }

    fn take(&mut self) -> Result<Transaction> {
        self.transaction.take().context("no transaction is open")
    }
}

impl Handler for Probe {
    fn handle(&mut self, request: Request<Incoming>) -> Result<Response<Body>> {
        let calls: Vec<Call> = serde_json::from_slice(&request.into_body().bytes(1 << 24)?)?;
        let answers = calls.into_iter().map(|call| self.answer(call)).collect::<Result<Vec<_>>>()?;
        Ok(Response::new(json!(answers).to_string().into()))
    }
}

impl Probe {
    fn answer(&mut self, call: Call) -> Result<serde_json::Value> {
        let done = json!({ "Ok": null });
        Ok(match call {
            Call::Query(text, parameters) => json!(sql::query(&text, &parameters)),
            Call::Execute(text, parameters) => json!(sql::execute(&text, &parameters)),
            Call::RunScript(text) => json!(sql::run_script(&text)),
            Call::RunScriptAfterwards(text) => {
                after_response(move |_: &mut Probe| Ok(sql::run_script(&text)?));
                done
            }
            Call::Begin => {
                json!(sql::begin().map(|transaction| std::mem::forget(self.transaction.replace(transaction))))
            }
            Call::QueryWithin(text, parameters) => json!(self.open()?.query(&text, &parameters)),
            Call::ExecuteWithin(text, parameters) => json!(self.open()?.execute(&text, &parameters)),
            Call::RunScriptWithin(text) => json!(self.open()?.run_script(&text)),
            Call::Commit => json!(Transaction::commit(self.take()?)),
            Call::Rollback => {
                Transaction::rollback(self.take()?);
                done
            }
            Call::Drop => {
                self.take()?;
                done
            }
            Call::Panic => panic!("as asked"),
            Call::Get(key) => json!(commands::get(&key)),
            Call::Set(key, value, ttl) => json!(commands::set(&key, &value, ttl)),
            Call::SetIfAbsent(key, value, ttl) => json!(commands::set_if_absent(&key, &value, ttl)),
            Call::Delete(key) => json!(commands::delete(&key)),
            Call::Increment(key, by) => json!(commands::increment(&key, by)),
            Call::Expire(key, ttl) => json!(commands::expire(&key, ttl)),
            Call::Publish(channel, message) => json!(commands::publish(&channel, &message)),
            Call::Command(name, arguments) => json!(commands::command(&name, &arguments)),
            Call::Pipeline(requests) => json!(commands::pipeline(&requests)),
            Call::Transaction(requests) => json!(commands::transaction(&requests)),
            Call::Send(name, payload) => json!(queue::send(&name, &payload)),
            Call::Receive(name, wait, redeliver) => json!(queue::receive(&name, wait, redeliver)),
            Call::Acknowledge(name, id) => json!(queue::acknowledge(&name, &id)),
            Call::RoundTrip(length) => {
                let value: Vec<u8> = (0..=250).cycle().take(length).collect();
                let back = commands::set("large", &value, None).and_then(|()| commands::get("large"));
                json!(back.map(|back| back == Some(value)))
            }
        })
    }
}

cotillion_sdk::component!(Probe: Handler);

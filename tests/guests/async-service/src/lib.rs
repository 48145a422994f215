//! Counts ticks in a background task, and keeps notes in PostgreSQL.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use cotillion::postgres::sql::{self, Transaction, Value};
use cotillion_sdk_async::futures::stream::{self, StreamExt};
use cotillion_sdk_async::http::{Body, Handler, Request, Response};
use cotillion_sdk_async::{Component, Components, Context, Hook, Result, Signal, Task, bail, sleep, spawn, timeout};

cotillion_sdk_async::generate!(world: "client");
cotillion_sdk_async::component!(Notes: Handler, Hooks);

struct Notes {
    ticks: Rc<Cell<u64>>,
    ticker: Cell<Option<Task<Result<()>>>>,
}

impl Component for Notes {
    async fn start(_: Components, context: Context) -> Result<Self> {
        context.register(Hook::readiness("database"), Notes::ping)?;
        let ticks = Rc::new(Cell::new(0));
        let ticker = spawn(tick(ticks.clone(), context.stop_signal()));
        Ok(Notes { ticks, ticker: Cell::new(Some(ticker)) })
    }

    async fn stop(&self) -> Result<()> {
        match self.ticker.take() {
            Some(ticker) => ticker.await,
            None => Ok(()),
        }
    }
}

async fn tick(ticks: Rc<Cell<u64>>, stop: Signal) -> Result<()> {
    while stop.interrupt(sleep(Duration::from_millis(10))).await.is_ok() {
        ticks.update(|ticks| ticks + 1);
    }
    add_note(format!("stopped after {} ticks", ticks.get())).await
}

async fn add_note(text: String) -> Result<()> {
    let transaction = sql::begin().await?;
    transaction.execute("insert into notes (text) values ($1)".into(), vec![Value::Text(text)]).await?;
    Ok(Transaction::commit(transaction).await?)
}

async fn count_notes() -> Result<usize> {
    Ok(sql::query("select from notes".into(), vec![]).await?.rows.len())
}

impl Notes {
    async fn ping(&self) -> Result<()> {
        sql::execute("select".into(), vec![]).await?;
        Ok(())
    }
}

impl Handler for Notes {
    async fn handle(&self, request: Request<Body>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        Ok(Response::new(match (head.method.as_str(), head.uri.path()) {
            ("GET", "/ticks") => self.ticks.get().to_string().into(),
            ("GET", "/notes") => count_notes().await?.to_string().into(),
            ("GET", "/notes/quickly") => timeout(Duration::from_millis(200), count_notes()).await??.to_string().into(),
            ("POST", "/notes") => add_note(body.text(1000).await?).await?.into(),
            ("POST", "/leak") => sql::begin().await.map(std::mem::forget)?.into(),
            ("POST", "/panic") => panic!("as asked"),
            ("POST", "/echo") => body,
            ("GET", "/countdown") => Body::stream(stream::iter(["3", "2", "1"]).map(Ok)),
            ("GET", "/broken") => Body::stream(stream::iter(["3", ""]).then(async |chunk| match chunk {
                "" => bail!("out of numbers"),
                _ => Ok(chunk),
            })),
            _ => return Ok(Response::builder().status(404).body(Body::empty())?),
        }))
    }
}

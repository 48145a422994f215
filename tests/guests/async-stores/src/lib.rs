use cotillion::redis::commands;
use cotillion_sdk_async::http::{Body, Handler, Request, Response};
use cotillion_sdk_async::{Component, Components, Context, Result};
use wasi::keyvalue::{atomics, store};

cotillion_sdk_async::generate!(world: "app");
cotillion_sdk_async::component!(Counter: Handler);

struct Counter(store::Bucket);

impl Component for Counter {
    async fn start(_: Components, _: Context) -> Result<Self> {
        Ok(Counter(store::open("counts".into()).await?))
    }
}

impl Handler for Counter {
    async fn handle(&self, _: Request<Body>) -> Result<Response<Body>> {
        let in_bucket = atomics::increment(&self.0, "requests".into(), 1).await?;
        Ok(Response::new(format!("{in_bucket} {}", commands::increment("requests".into(), 1).await?).into()))
    }
}

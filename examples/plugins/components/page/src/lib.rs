//! A customer's web page, which counts its visitors in a bucket that no other plugin can open.

use cotillion_sdk::http::{Body, Handler, Incoming, Request, Response};
use cotillion_sdk::{Component, Components, Context, Result};
use wasi::keyvalue::{atomics, store};

cotillion_sdk::generate!(path: "../../../../wit/keyvalue", world: "imports");

struct Page(store::Bucket);

impl Component for Page {
    fn start(_: Components, _: Context) -> Result<Self> {
        Ok(Page(store::open("counts")?))
    }
}

impl Handler for Page {
    fn handle(&mut self, _: Request<Incoming>) -> Result<Response<Body>> {
        Ok(Response::new(format!("Welcome, visitor {}\n", atomics::increment(&self.0, "visitors", 1)?).into()))
    }
}

cotillion_sdk::component!(Page: Handler);

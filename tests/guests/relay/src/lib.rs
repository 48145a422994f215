//! Answers `/OPERATION` by calling the component `app` with the request's body. A failure gives 422.

use cotillion_sdk::http::{Body, Handler, Incoming, Request, Response};
use cotillion_sdk::{CallError, Component, Components, Context, Handle, Result};

struct Relay(Handle);

impl Component for Relay {
    fn start(components: Components, _context: Context) -> Result<Self> {
        let app = components.get("app")?;
        println!("the value of app is {}", app.value().unwrap_or_default());
        Ok(Relay(app))
    }
}

impl Handler for Relay {
    fn handle(&mut self, request: Request<Incoming>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        match self.0.call(&head.uri.path()[1..], body.bytes(1 << 20)?) {
            Ok(answer) => Ok(Response::new(answer.into())),
            Err(CallError::Failed(error)) => Ok(Response::builder().status(422).body(error.into())?),
            Err(error) => Err(error.into()),
        }
    }
}

cotillion_sdk::component!(Relay: Handler);

use cotillion_sdk::http::{Body, Handler, Incoming, Request, Response, header};
use cotillion_sdk::{Component, Components, Context, Result};

struct Site {
    greeting: String,
}

impl Component for Site {
    fn start(_components: Components, context: Context) -> Result<Self> {
        Ok(Site { greeting: context.config_or("greeting", "Hello".to_owned())? })
    }
}

impl Handler for Site {
    fn handle(&mut self, request: Request<Incoming>) -> Result<Response<Body>> {
        let text = format!("{} from {}\n", self.greeting, request.uri().path());
        Ok(Response::builder().header(header::CONTENT_TYPE, "text/plain; charset=utf-8").body(text.into())?)
    }
}

cotillion_sdk::component!(Site: Handler);

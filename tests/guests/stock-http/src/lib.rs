use script::{Shell, exchange};
use wasip2::http::types::{IncomingRequest, ResponseOutparam};

struct Stock;

impl wasip2::exports::http::incoming_handler::Guest for Stock {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        exchange::serve(Shell(script::standard), request, out, |_| std::env::var("HANDLER").ok());
    }
}

wasip2::http::proxy::export!(Stock);

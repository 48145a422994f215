use async_script::{Shell, exchange, standard};
use cotillion_sdk_async::wasip3;
use wasip3::http::types::{ErrorCode, Request, Response};

struct Stock;

impl wasip3::exports::http::handler::Guest for Stock {
    async fn handle(request: Request) -> Result<Response, ErrorCode> {
        exchange::serve(Shell::new(standard), request, None).await
    }
}

wasip3::http::service::export!(Stock);

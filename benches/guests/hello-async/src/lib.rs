use cotillion_sdk_async::wasip3::http::types::{ErrorCode, Fields, Request, Response};
use cotillion_sdk_async::wasip3::{self, wit_bindgen, wit_future, wit_stream};

struct Hello;

impl wasip3::exports::http::handler::Guest for Hello {
    async fn handle(_: Request) -> Result<Response, ErrorCode> {
        let ((mut body, contents), (trailers, no_trailers)) = (wit_stream::new(), wit_future::new(|| Ok(None)));
        let (response, _) = Response::new(Fields::new(), Some(contents), no_trailers);
        wit_bindgen::spawn_local(async move {
            body.write_all(b"Hello, world!\n".to_vec()).await;
            drop((body, trailers));
        });
        Ok(response)
    }
}

wasip3::http::service::export!(Hello);

//! Answers an HTTP request with a script. It uses `wasi:http` directly, so that it can break its rules.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use cotillion_sdk_async::anyhow::{Context, anyhow};
use cotillion_sdk_async::futures::channel::oneshot;
use cotillion_sdk_async::http::{Body, Request};
use cotillion_sdk_async::wasip3::http::types::{self, ErrorCode, Fields};
use cotillion_sdk_async::wasip3::http_compat::{BodyWriter, http_from_wasi_request};
use cotillion_sdk_async::{Result, bail, ensure, spawn};

use crate::{Command, Shell};

pub(crate) struct Exchange {
    request: Request<Cell<Option<Body>>>,
    status: Cell<u16>,
    headers: RefCell<Vec<(String, Vec<u8>)>>,
    response: RefCell<Response>,
}

#[derive(Default)]
enum Response {
    Unsent(oneshot::Sender<types::Response>),
    Streaming(BodyWriter),
    #[default]
    Over,
}

/// Runs the request's `x-script` header, or else `default`. The script goes on after the head is returned.
pub async fn serve(
    shell: Shell,
    request: types::Request,
    default: Option<String>,
) -> Result<types::Response, ErrorCode> {
    let (sender, head) = oneshot::channel();
    let exchange = Rc::new(Exchange {
        request: http_from_wasi_request(request)?.map(|body| Cell::new(Some(Body::new(body)))),
        status: Cell::new(200),
        headers: RefCell::default(),
        response: RefCell::new(Response::Unsent(sender)),
    });
    let script = exchange.header("x-script").or(default).unwrap_or_else(|| "say ok".to_owned());
    spawn(async move {
        let outcome = Shell { exchange: Some(exchange.clone()), ..shell }.run(script).await;
        if let Err(error) = exchange.conclude(outcome).await {
            eprintln!("the script failed: {error:#}");
        }
    });
    head.await.map_err(|_| ErrorCode::InternalError(Some("the script abandoned the response".to_owned())))
}

pub(crate) async fn run(mut command: Command) -> Result<String> {
    let Some(exchange) = command.shell.exchange.clone() else {
        return command.run_plain();
    };
    match command.name.as_str() {
        "path" => return Ok(exchange.request.uri().path_and_query().context("there is no path")?.to_string()),
        "origin" => {
            let uri = exchange.request.uri();
            return Ok(format!(
                "{}://{}",
                uri.scheme_str().unwrap_or_default(),
                uri.authority().context("there is no authority")?
            ));
        }
        "request-header" => return Ok(exchange.header(&command.word()?).unwrap_or_default()),
        "body" => return exchange.body()?.text(u64::MAX).await,
        "status" => exchange.status.set(command.parse()?),
        "header" => exchange.headers.borrow_mut().push((command.word()?, command.text().into())),
        "send" => exchange.send(command.text().into()).await?,
        "echo" => {
            let mut body = exchange.body()?;
            while let Some(chunk) = body.chunk().await? {
                exchange.send(chunk.into()).await?;
            }
        }
        "finish" => exchange.finish().await?,
        "abandon" => drop(exchange.response.take()),
        _ => return command.run_plain(),
    }
    Ok(String::new())
}

impl Exchange {
    fn header(&self, name: &str) -> Option<String> {
        self.request.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
    }

    fn body(&self) -> Result<Body> {
        self.request.body().take().context("the body was read already")
    }

    /// Sends the head, if it has not gone yet.
    fn take_writer(&self) -> Result<BodyWriter> {
        match self.response.take() {
            Response::Unsent(out) => {
                let (writer, content, trailers) = BodyWriter::new();
                let (head, _) = types::Response::new(Fields::from_list(&self.headers.take())?, Some(content), trailers);
                head.set_status_code(self.status.get()).map_err(|()| anyhow!("bad status"))?;
                out.send(head).map_err(|_| anyhow!("the call was cancelled"))?;
                Ok(writer)
            }
            Response::Streaming(writer) => Ok(writer),
            Response::Over => bail!("the response is over"),
        }
    }

    async fn send(&self, bytes: Vec<u8>) -> Result<()> {
        let mut writer = self.take_writer()?;
        ensure!(bytes.is_empty() || writer.stream_writer.write_all(bytes).await.is_empty(), "the client has gone");
        self.response.replace(Response::Streaming(writer));
        Ok(())
    }

    async fn finish(&self) -> Result<()> {
        let BodyWriter { stream_writer, result_writer, .. } = self.take_writer()?;
        drop(stream_writer);
        // The host need not read the trailers, for example after a whole `Content-Length`.
        _ = result_writer.write(Ok(None)).await;
        Ok(())
    }

    async fn conclude(&self, outcome: Result<String>) -> Result<()> {
        let output = match (&*self.response.borrow(), outcome) {
            (Response::Over, outcome) => return outcome.map(drop),
            (Response::Unsent(_), Err(error)) => {
                self.status.set(422);
                format!("error: {error:#}")
            }
            (_, outcome) => outcome?,
        };
        self.send(output.into()).await?;
        self.finish().await
    }
}

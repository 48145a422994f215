//! Answers an HTTP request with a script. It uses `wasi:http` directly, so that it can break its rules.

use std::cell::RefCell;
use std::io::{Read, Write};

use anyhow::{Context, Result, anyhow, bail};
use wasip2::http::types::{Fields, IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam};
use wasip2::io::streams::OutputStream;

use crate::{Command, Shell};

struct Exchange {
    request: IncomingRequest,
    status: u16,
    headers: Vec<(String, Vec<u8>)>,
    response: Response,
}

enum Response {
    Unsent(ResponseOutparam),
    Streaming(OutputStream, OutgoingBody),
    Over,
}

thread_local! {
    static CURRENT: RefCell<Option<Exchange>> = const { RefCell::new(None) };
}

/// Runs the request's `x-script` header, or else the script that `default` gives for its path.
pub fn serve(shell: Shell, request: IncomingRequest, out: ResponseOutparam, default: impl Fn(&str) -> Option<String>) {
    let path = request.path_with_query().unwrap_or_default();
    let script = header(&request, "x-script").or_else(|| default(&path));
    CURRENT.set(Some(Exchange { request, status: 200, headers: Vec::new(), response: Response::Unsent(out) }));
    let outcome = shell.run(script.as_deref().unwrap_or("say ok"));
    let exchange = CURRENT.take().expect("it was set above");
    if let Err(error) = exchange.conclude(outcome) {
        eprintln!("the script failed: {error:#}");
    }
}

pub(crate) fn run(command: &mut Command) -> Result<String> {
    match command.name {
        "path" => return current(|exchange| Ok(exchange.request.path_with_query().unwrap_or_default())),
        "origin" => {
            return current(|Exchange { request, .. }| {
                let scheme =
                    if matches!(request.scheme(), Some(wasip2::http::types::Scheme::Https)) { "https" } else { "http" };
                Ok(format!("{scheme}://{}", request.authority().unwrap_or_default()))
            });
        }
        "request-header" => {
            let name = command.word()?;
            return current(|exchange| Ok(header(&exchange.request, &name).unwrap_or_default()));
        }
        "body" => {
            let mut body = Vec::new();
            current(|exchange| exchange.receive(|_, chunk| Ok(body.write_all(chunk)?)))?;
            return Ok(String::from_utf8(body)?);
        }
        "status" => {
            let status = command.parse()?;
            current(|exchange| Ok(std::mem::replace(&mut exchange.status, status)))?;
        }
        "header" => {
            let header = (command.word()?, command.text()?.into());
            current(|exchange| {
                exchange.headers.push(header);
                Ok(())
            })?;
        }
        "send" => {
            let text = command.text()?;
            current(|exchange| exchange.send(text.as_bytes()))?;
        }
        "echo" => current(|exchange| exchange.send(b"").and_then(|()| exchange.receive(Exchange::send)))?,
        "finish" => current(Exchange::finish)?,
        "abandon" => drop(current(|exchange| Ok(exchange.take_response()))?),
        _ => return command.unknown(),
    }
    Ok(String::new())
}

fn current<T>(action: impl FnOnce(&mut Exchange) -> Result<T>) -> Result<T> {
    CURRENT.with_borrow_mut(|exchange| action(exchange.as_mut().context("no request is being served")?))
}

fn header(request: &IncomingRequest, name: &str) -> Option<String> {
    request.headers().get(name).first().map(|value| String::from_utf8_lossy(value).into())
}

impl Exchange {
    fn take_response(&mut self) -> Response {
        std::mem::replace(&mut self.response, Response::Over)
    }

    fn receive(&mut self, mut each: impl FnMut(&mut Self, &[u8]) -> Result<()>) -> Result<()> {
        let body = self.request.consume().map_err(|()| anyhow!("the body was read already"))?;
        let mut stream = body.stream().expect("the stream is taken once");
        let mut buffer = vec![0; 64 * 1024];
        loop {
            match Read::read(&mut stream, &mut buffer)? {
                0 => return Ok(()),
                length => each(self, &buffer[..length])?,
            }
        }
    }

    fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.response = match self.take_response() {
            Response::Unsent(out) => {
                let head = OutgoingResponse::new(Fields::from_list(&self.headers)?);
                head.set_status_code(self.status).map_err(|()| anyhow!("bad status"))?;
                let body = head.body().expect("the body is taken once");
                ResponseOutparam::set(out, Ok(head));
                Response::Streaming(body.write().expect("the stream is taken once"), body)
            }
            other => other,
        };
        let Response::Streaming(stream, _) = &mut self.response else {
            bail!("the response is over");
        };
        stream.write_all(bytes)?;
        Ok(Write::flush(stream)?)
    }

    fn finish(&mut self) -> Result<()> {
        self.send(b"")?;
        if let Response::Streaming(stream, body) = self.take_response() {
            drop(stream);
            OutgoingBody::finish(body, None)?;
        }
        Ok(())
    }

    fn conclude(mut self, outcome: Result<String>) -> Result<()> {
        let output = match (&self.response, outcome) {
            (Response::Over, outcome) => return outcome.map(drop),
            (Response::Unsent(_), Err(error)) => {
                self.status = 422;
                format!("error: {error:#}")
            }
            (_, outcome) => outcome?,
        };
        self.send(output.as_bytes())?;
        self.finish()
    }
}

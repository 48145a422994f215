use std::cell::RefCell;
use std::collections::VecDeque;

use anyhow::anyhow;
use http::{Request, Response, StatusCode, Uri};
use wasip2::exports::http::incoming_handler;
use wasip2::http::types::{IncomingRequest, OutgoingResponse, ResponseOutparam, Scheme};

use super::{Body, Incoming, head, rules};
use crate::{Component, Exported, Result};

/// Serves the requests that arrive at the component's `listen` address.
pub trait Handler: Component {
    /// Answers one request. An error is logged, the client gets a bare 500, and the instance lives on.
    fn handle(&mut self, request: Request<Incoming>) -> Result<Response<Body>>;
}

type Task = Box<dyn FnOnce() -> Result<()>>;

thread_local! {
    /// Present while a request is being served.
    static AFTERWARDS: RefCell<Option<VecDeque<Task>>> = const { RefCell::new(None) };
}

/// Runs `task` once the current response has been sent, or has failed.
///
/// The client does not wait for it, but a drain does. An error is logged.
///
/// # Panics
///
/// If no request is being served.
pub fn after_response<C: Component>(task: impl FnOnce(&mut C) -> Result<()> + 'static) {
    AFTERWARDS.with_borrow_mut(|tasks| {
        let tasks = tasks.as_mut().expect("`after_response` is only for use while serving a request");
        tasks.push_back(Box::new(|| C::with(task)));
    });
}

impl<C: Handler> incoming_handler::Guest for Exported<C> {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        AFTERWARDS.set(Some(VecDeque::new()));
        let outcome = convert(request).ok().map(|request| C::with(|component| component.handle(request)));
        let (head, body) = rules::respond(outcome, split);
        let outgoing = head.body().expect("the body is taken once");
        ResponseOutparam::set(out, Ok(head));
        if let Err(error) = body.send(outgoing) {
            eprintln!("the response was cut off: {error:#}");
        }
        while let Some(task) = AFTERWARDS.with_borrow_mut(|tasks| tasks.as_mut()?.pop_front()) {
            if let Err(error) = task() {
                eprintln!("work after the response failed: {error:#}");
            }
        }
        AFTERWARDS.set(None);
    }
}

fn convert(request: IncomingRequest) -> Result<Request<Incoming>> {
    let mut uri = Uri::builder().path_and_query(request.path_with_query().unwrap_or_else(|| "/".to_owned()));
    if let Some(authority) = request.authority().filter(|authority| !authority.is_empty()) {
        let secure = matches!(request.scheme(), Some(Scheme::Https));
        uri = uri.authority(authority).scheme(if secure { "https" } else { "http" });
    }
    let mut converted = Request::new(());
    *converted.uri_mut() = uri.build()?;
    *converted.method_mut() = head::method_from(request.method())?;
    *converted.headers_mut() = head::headers_from(request.headers())?;
    Ok(converted.map(|()| Incoming::of(request)))
}

fn split(response: Response<Body>) -> Result<(OutgoingResponse, Body)> {
    let (parts, body) = response.into_parts();
    let head = OutgoingResponse::new(head::fields_from(&parts.headers, rules::response_length(&parts, body.length()))?);
    if parts.status != StatusCode::OK {
        head.set_status_code(parts.status.as_u16())
            .map_err(|()| anyhow!("the host refuses the status {}", parts.status))?;
    }
    Ok((head, body))
}

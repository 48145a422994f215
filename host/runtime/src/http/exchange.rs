//! One request inside an instance, in either version of `wasi:http`.

use std::fmt::Debug;
use std::sync::Arc;

use http::uri::{Authority, Scheme};
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use wasmtime::{AsContextMut, Result};
use wasmtime_wasi_http::{FieldMap, WasiBody, p2, p3};

use super::body::{Download, Upload};
use super::pace::Progress;
use super::server::{Body, RequestBody};
use crate::Kind;
use crate::instance::{Door, Job};
use crate::program::{Handler, P2Handler, P3Handler};
use crate::version::Version;

type Respond = oneshot::Sender<Response<Body>>;

/// Sends the response as soon as there is a head, and ends when the guest has done all its work.
pub(super) fn job(
    request: Request<RequestBody>,
    authority: Authority,
    progress: Arc<Progress>,
    respond: Respond,
) -> impl Job<()> {
    Door::job(move |door| {
        let request = request.map(|body| Upload::new(body, progress.clone()));
        match door.instance.program.known.handler.expect("the plan has checked that what listens has a handler") {
            Handler::P2(export) => Box::pin(exchange_p2(door, export, request, progress, respond)),
            Handler::P3(export) => Box::pin(exchange_p3(door, export, request, authority, progress, respond)),
        }
    })
}

async fn exchange_p2(
    door: &mut Door<'_>,
    export: P2Handler,
    request: Request<Upload>,
    progress: Arc<Progress>,
    respond: Respond,
) -> Result<()> {
    // The guest could keep the outparam past its call, so the sender stays where this can take it back.
    let shared = Arc::new(parking_lot::Mutex::new((Some(respond), None)));
    let arguments = door.with(|mut store, _| {
        let (shared, progress) = (shared.clone(), progress.clone());
        let mut http = store.data_mut().sandbox.http();
        let request = http.new_incoming_request(p2::bindings::http::types::Scheme::Http, request)?;
        let outparam = http.new_response_outparam_from_callback(move |answer| {
            let (respond, error) = &mut *shared.lock();
            match (answer, respond.take()) {
                (Ok(response), Some(respond)) => send(respond, response, progress, None),
                (answer, _) => *error = answer.err(),
            }
        })?;
        wasmtime::error::Ok((request, outparam))
    })?;
    door.call(export, arguments).await?;
    progress.handler_returned();
    let unsent = std::mem::take(&mut *shared.lock());
    let version = &*door.instance.version;
    match unsent {
        (Some(_), _) => version.policy.warn("the handler returned without a response"),
        (None, Some(code)) => warn_of_error(version, code),
        (None, None) => {}
    }
    if version.kind == Kind::Handler {
        door.flush().await;
    }
    Ok(())
}

async fn exchange_p3(
    door: &mut Door<'_>,
    export: P3Handler,
    request: Request<Upload>,
    authority: Authority,
    progress: Arc<Progress>,
    respond: Respond,
) -> Result<()> {
    let (head, body) = request.into_parts();
    let version = &*door.instance.version;
    let request = door.with(|mut store, _| {
        let http = store.data_mut().sandbox.http();
        let (headers, path) = (FieldMap::new_immutable(http.hooks, head.headers), head.uri.into_parts().path_and_query);
        let (request, _) =
            p3::Request::new(head.method, Some(Scheme::HTTP), Some(authority), path, headers, None, body);
        http.table.push(request)
    })?;
    match door.call(export, (request,)).await?.0 {
        Err(code) => {
            warn_of_error(version, code);
            drop(respond);
        }
        Ok(response) => {
            let response = door.with(|mut store, _| {
                let response = store.data_mut().sandbox.table.delete(response)?;
                response.into_http(store.as_context_mut(), async { Ok(()) })
            })?;
            // The guest's tasks write the body after the call has returned.
            let (alive, dropped) = oneshot::channel();
            send(respond, response, progress, Some(alive));
            _ = dropped.await;
        }
    }
    match version.kind {
        Kind::Handler => door.background_tasks().await,
        Kind::WarmHandler => door.count_background_tasks()?,
        _ => {}
    }
    Ok(())
}

fn send(respond: Respond, response: Response<WasiBody>, progress: Arc<Progress>, alive: Option<oneshot::Sender<()>>) {
    _ = respond.send(response.map(|body| Download::new(body, progress, alive).boxed_unsync()));
}

fn warn_of_error(version: &Version, code: impl Debug) {
    let text = version.policy.clean(&format!("{code:?}"));
    version.policy.warn(&format!("the handler gave an error in place of a response: {text}"));
}

//! One request inside an instance, in either version of `wasi:http`.

use std::fmt::Debug;
use std::sync::Arc;

use http::uri::Scheme;
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use wasmtime::component::Resource;
use wasmtime::{AsContextMut, Result};
use wasmtime_wasi_http::p2::bindings::http::types::Scheme as P2Scheme;
use wasmtime_wasi_http::{FieldMap, WasiHttpView, p2, p3};

use super::body::{download, upload};
use super::origin::Origin;
use super::server::{Body, RequestBody};
use super::watchdog::Progress;
use crate::instance::{Definition, Export, Guest, Job, Lease, Template};
use crate::plan::{HANDLER, Kind};

type P2Handler = Export<(Resource<p2::types::HostIncomingRequest>, Resource<p2::types::HostResponseOutparam>), ()>;
type P3Handler =
    Export<(Resource<p3::Request>,), (Result<Resource<p3::Response>, p3::bindings::http::types::ErrorCode>,)>;

#[derive(Clone, Copy)]
pub(super) enum HandlerExport {
    P2(P2Handler),
    P3(P3Handler),
}

impl HandlerExport {
    pub fn of(template: &Template) -> Result<Option<Self>> {
        let (p3, p2) = HANDLER.split_at(1);
        Ok(template.export(p3, "handle")?.map(Self::P3).or(template.export(p2, "handle")?.map(Self::P2)))
    }
}

pub(super) struct Exchange {
    pub request: Request<RequestBody>,
    pub origin: Origin,
    pub max_body: u64,
    pub progress: Arc<Progress>,
    /// Gets the response as soon as there is a head.
    pub respond: oneshot::Sender<Response<Body>>,
    /// For a member, it keeps the drain of its set waiting.
    pub _set: Option<Lease>,
}

/// The job ends when the guest has done all its work.
pub(super) fn job(export: HandlerExport, exchange: Exchange) -> impl Job<()> {
    Guest::job(move |guest| match export {
        HandlerExport::P2(export) => Box::pin(exchange_p2(guest, export, exchange)),
        HandlerExport::P3(export) => Box::pin(exchange_p3(guest, export, exchange)),
    })
}

async fn exchange_p2(guest: &mut Guest<'_>, export: P2Handler, exchange: Exchange) -> Result<()> {
    let Exchange { request, origin, max_body, progress, respond, _set } = exchange;
    let request = request.map(|body| upload(body, max_body, progress.clone()));
    // The guest could keep the outparam past its call, so the sender stays where this can take it back.
    let shared = Arc::new(parking_lot::Mutex::new((Some(respond), None)));
    let arguments = guest.with(|mut store, _| {
        let (shared, progress) = (shared.clone(), progress.clone());
        let mut http = store.data_mut().http();
        let request =
            http.new_incoming_request(if origin.is_secure { P2Scheme::Https } else { P2Scheme::Http }, request)?;
        let outparam = http.new_response_outparam_from_callback(move |answer| {
            let (respond, error) = &mut *shared.lock();
            match (answer, respond.take()) {
                (Ok(response), Some(respond)) => _ = respond.send(response.map(|body| download(body, progress, None))),
                (answer, _) => *error = answer.err(),
            }
        })?;
        wasmtime::error::Ok((request, outparam))
    })?;
    guest.call(export, arguments).await?;
    progress.handler_returned();
    let unsent = std::mem::take(&mut *shared.lock());
    let definition = &*guest.instance.definition;
    match unsent {
        (Some(_), _) => definition.log.warn("the handler returned without a response"),
        (None, Some(code)) => warn_of_error(definition, code),
        (None, None) => {}
    }
    if definition.kind() == Kind::Handler {
        guest.flush().await;
    }
    Ok(())
}

async fn exchange_p3(guest: &mut Guest<'_>, export: P3Handler, exchange: Exchange) -> Result<()> {
    let Exchange { request, origin, max_body, progress, respond, _set } = exchange;
    let (head, body) = request.map(|body| upload(body, max_body, progress.clone())).into_parts();
    let definition = &*guest.instance.definition;
    let request = guest.with(|mut store, _| {
        let http = store.data_mut().http();
        let (headers, path) = (FieldMap::new_immutable(http.hooks, head.headers), head.uri.into_parts().path_and_query);
        let scheme = if origin.is_secure { Scheme::HTTPS } else { Scheme::HTTP };
        let (request, _) =
            p3::Request::new(head.method, Some(scheme), Some(origin.authority), path, headers, None, body);
        http.table.push(request)
    })?;
    match guest.call(export, (request,)).await?.0 {
        Err(code) => {
            warn_of_error(definition, code);
            drop(respond);
        }
        Ok(response) => {
            let response = guest.with(|mut store, _| {
                let response = store.data_mut().table.delete(response)?;
                response.into_http(store.as_context_mut(), async { Ok(()) })
            })?;
            // The guest's tasks write the body after the call has returned.
            let (alive, dropped) = oneshot::channel();
            _ = respond.send(response.map(|body| download(body, progress, Some(alive))));
            // The request has failed, but is over only once its task shows that it is not stuck.
            if let Ok(mut rest) = dropped.await {
                rest.frame().await;
            }
        }
    }
    match definition.kind() {
        Kind::Handler => guest.background_tasks().await,
        Kind::WarmHandler => guest.count_background_tasks()?,
        _ => {}
    }
    Ok(())
}

fn warn_of_error(definition: &Definition, code: impl Debug) {
    let text = definition.log.clean(&format!("{code:?}"));
    definition.log.warn(&format!("the handler gave an error in place of a response: {text}"));
}

//! What is behind a port, and each request's way through it.

use std::sync::Arc;

use cotillion_lifecycle::pool::VersionId;
use cotillion_lifecycle::{InFlight, Traffic};
use http::{Method, Request, Response, StatusCode};

use super::access::Access;
use super::handler::{Upstream, plain};
use super::listener::Routes;
use super::origin::{Origin, Peer, client_of};
use super::server::{Body, Client, RequestBody};
use super::{Identity, rules};
use crate::instance::Definition;

/// A version of a component or of a listener that has a port open.
pub(super) struct Endpoint {
    pub name: String,
    pub version: VersionId,
    /// Counts the requests that no component's does.
    pub traffic: Traffic,
    pub routing: Routing,
}

pub(super) enum Routing {
    /// One route, for every request.
    Component(Arc<Definition>),
    Routes(Arc<Routes>),
}

/// A request that has been routed, or refused.
pub(super) struct Admitted {
    upstream: Result<(Upstream, Origin), StatusCode>,
    access: Option<Box<Access>>,
}

impl Endpoint {
    pub fn identity(&self) -> Option<Arc<Identity>> {
        if let Routing::Routes(routes) = &self.routing { routes.identity.clone() } else { None }
    }

    /// The guard keeps a drain waiting.
    pub fn admit<B>(&self, request: &mut Request<B>, peer: &Peer) -> (Admitted, InFlight) {
        let (mut traffic, mut access) = (&self.traffic, None);
        let mut resolve = || match &self.routing {
            Routing::Component(definition) => {
                let origin = Origin::of(request, peer, definition.settings().listen, None)?;
                rules::mend_request(request)?;
                Ok((
                    Upstream { definition: definition.clone(), member: None, has_own_origin: true, max_body: None },
                    origin,
                ))
            }
            Routing::Routes(routes) => {
                let settings = &routes.settings;
                access = settings.access_log.then(|| Access::begin(&self.name, request, peer.address().clone()));
                let origin = Origin::of(request, peer, Some(settings.listen), Some(&settings.trusted_proxies))?;
                if let Some((access, client)) = access.as_mut().and_then(|it| Some((it, client_of(request.headers())?)))
                {
                    (access.client, access.host) = (client.clone(), origin.host().into_owned());
                }
                rules::mend_request(request)?;
                let (upstream, own) = routes.resolve(request, &origin)?;
                traffic = own.unwrap_or(traffic);
                access.iter_mut().for_each(|access| access.to = upstream.name());
                Ok((upstream, origin))
            }
        };
        (Admitted { upstream: resolve(), access }, traffic.begin_request())
    }
}

impl Admitted {
    /// This is polled in the task of the connection, or of the stream on HTTP/2. It is dropped if the client hangs up.
    pub async fn answer(self, request: Request<RequestBody>, client: Client) -> Response<Body> {
        let is_head = request.method() == Method::HEAD;
        let mut response = match self.upstream {
            Ok((upstream, origin)) => upstream.answer(request, origin, client).await,
            Err(status) => plain(status),
        };
        rules::mend_response(&mut response, is_head);
        match self.access {
            Some(access) => access.attach(response),
            None => response,
        }
    }
}

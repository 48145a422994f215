//! One version of a `[listeners.NAME]` table: its routes, and its part in the lifecycle.

use std::collections::HashSet;
use std::sync::Arc;

use cotillion_lifecycle::pool::{Route, VersionId, VersionSpec};
use cotillion_lifecycle::{Context, Driver, Error, Instance, Traffic, Value};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use http::{Request, StatusCode};

use super::endpoint::{Endpoint, Routing};
use super::handler::Upstream;
use super::origin::Origin;
use super::{Identity, Port, path};
use crate::component::Component;
use crate::manifest::{self, Destination, MemberName, Router};
use crate::sets::PluginSet;

pub(crate) struct Listener {
    pub spec: VersionSpec,
    name: String,
    routes: Arc<Routes>,
    port: Arc<Port>,
}

pub(super) struct Routes {
    pub settings: manifest::Listener,
    pub identity: Option<Arc<Identity>>,
    router: Router,
    /// One for each route.
    destinations: Vec<(Arc<Component>, Destination)>,
}

impl Listener {
    pub fn new(
        name: &str,
        settings: manifest::Listener,
        destinations: Vec<(Arc<Component>, Destination)>,
        identity: Option<Identity>,
        port: Arc<Port>,
    ) -> Self {
        let router = Router::new(&settings.routes).expect("reading a manifest refuses routes that clash");
        let routes = Arc::new(Routes { settings, identity: identity.map(Arc::new), router, destinations });
        let spec = VersionSpec { id: VersionId::new(), instances: 1, queue_limit: 0, excluded: Arc::default() };
        Self { spec, name: name.to_owned(), routes, port }
    }

    /// The components and sets that its routes lead to.
    pub fn components(&self) -> HashSet<&str> {
        self.routes.destinations.iter().map(|(_, it)| &*it.component).collect()
    }

    pub fn is_same(&self, settings: &manifest::Listener, identity: Option<&Identity>) -> bool {
        self.routes.settings == *settings && self.routes.identity.as_deref() == identity
    }
}

impl Driver for Listener {
    fn start(&self, _: Context) -> BoxFuture<'static, Result<Arc<dyn Instance>, Error>> {
        Box::pin(async { Ok(Arc::new(Started) as _) })
    }

    fn open(&self, traffic: Traffic) -> Result<(), Error> {
        let routing = Routing::Routes(self.routes.clone());
        self.port.open(Endpoint { name: self.name.clone(), version: self.spec.id, traffic, routing })
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        OptionFuture::from(self.port.close(self.spec.id)).map(drop).boxed()
    }

    fn route(&self, route: Route) {
        if route == Route::Open {
            self.port.serve(self.spec.id);
        }
    }
}

struct Started;

impl Instance for Started {
    fn value(&self) -> Value {
        Arc::new(())
    }

    fn stop(&self) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }
}

impl Routes {
    /// Finds whom a request is for, and gives it the path that they are to see.
    pub fn resolve<B>(
        &self,
        request: &mut Request<B>,
        origin: &Origin,
    ) -> Result<(Upstream, Option<&Traffic>), StatusCode> {
        let (host, raw) = (origin.host(), request.uri().path());
        let (found, cleaned) = match raw.strip_prefix('/') {
            None => (None, None),
            Some(plain) if path::is_plain(raw) => (self.find(&host, plain.split('/')), None),
            Some(_) => {
                let cleaned = path::without_dots(raw);
                let found = self.find(&host, path::decoded(&cleaned).iter().map(|it| &**it));
                // Guests differ in what they take for a separator, and must not be able to see another route in it.
                if found != self.find(&host, path::loosely(&cleaned)[1..].split('/')) {
                    return Err(StatusCode::BAD_REQUEST);
                }
                (found, Some(cleaned))
            }
        };
        let (index, name) = found.ok_or(StatusCode::NOT_FOUND)?;
        let (route, (component, destination)) = (&self.settings.routes[index], &self.destinations[index]);
        if route.strip || cleaned.is_some() {
            let depth = if route.strip { route.path.depth() } else { 0 };
            let rest = cleaned.as_deref().unwrap_or(raw).splitn(depth + 2, '/').nth(depth + 1).unwrap_or_default();
            let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
            let target = format!("/{rest}{query}");
            path::replace(request, target)?;
        }
        let definition = component.serving().ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
        let has_own_origin = matches!(destination.member, Some(MemberName::Label(_)));
        let member = |name: String| definition.get::<PluginSet>()?.name_like(&name, has_own_origin);
        let member = name.map(|name| member(name).ok_or(StatusCode::NOT_FOUND)).transpose()?;
        Ok((Upstream { definition, member, has_own_origin, max_body: route.max_body }, component.traffic.get()))
    }

    /// The place of a route, and the name of its member.
    fn find<'a>(
        &self,
        host: &str,
        mut segments: impl Iterator<Item = &'a str> + Clone,
    ) -> Option<(usize, Option<String>)> {
        let index = self.router.find(host, segments.clone())?;
        let name = match &self.destinations[index].1.member {
            None => None,
            Some(MemberName::Fixed(name)) => Some(&**name),
            Some(MemberName::Label(place)) => host.rsplit('.').nth(*place),
            Some(MemberName::Segment(place)) => segments.nth(*place),
        };
        Some((index, name.map(str::to_owned)))
    }
}

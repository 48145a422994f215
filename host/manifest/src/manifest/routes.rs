//! Where each route leads.

use super::Manifest;
use crate::diagnostic::Result;
use crate::parse::Node;
use crate::settings::listener::Route;
use crate::settings::order::no_such_component;
use crate::settings::routing::placeholder;
use crate::settings::set::check_member_name;

/// What a route's `to` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// A component, or a set.
    pub component: String,
    /// For a set, which of its members.
    pub member: Option<MemberName>,
}

/// Where the name of a route's member comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberName {
    /// The route itself.
    Fixed(String),
    /// This label of the request's host, counted from the right.
    Label(usize),
    /// This segment of its path.
    Segment(usize),
}

impl Manifest {
    /// The error says why the route leads nowhere, which none of this manifest's own does.
    pub fn destination(&self, route: &Route) -> Result<Destination, String> {
        let is_set = |name: &str| self.components.get(name).map(|it| it.settings.set().is_some());
        let (component, member) = match (is_set(&route.to), route.to.split_once('/')) {
            (Some(false), _) => (&*route.to, None),
            (Some(true), _) => return Err(format!("`{0}` is a set: name a member, as in `{0}/{{plugin}}`", route.to)),
            (None, Some((set, member))) if is_set(set) == Some(true) => (set, Some(member_name(route, member)?)),
            (None, Some((set, _))) => return Err(format!("there is no set named `{set}`")),
            (None, None) => return Err(format!("there is no component named `{}`", route.to)),
        };
        Ok(Destination { component: component.to_owned(), member })
    }
}

fn member_name(route: &Route, member: &str) -> Result<MemberName, String> {
    let Some(name) = placeholder(member) else {
        return check_member_name(member).map(|()| MemberName::Fixed(member.to_owned())).map_err(Into::into);
    };
    let in_host = route.host.as_ref().and_then(|host| host.place_of(name)).map(MemberName::Label);
    let place = in_host.or_else(|| route.path.place_of(name).map(MemberName::Segment));
    place.ok_or_else(|| format!("neither `host` nor `path` has {{{name}}}"))
}

pub(super) fn check(manifest: &Manifest, table: &Node<'_>) -> Result<()> {
    for (route, item) in manifest.listeners[table.key].routes.iter().zip(table.child("routes").items()) {
        let (to, known) = (item.child("to"), manifest.components.keys().map(String::as_str));
        let is_unknown = !route.to.contains('/') && !manifest.components.contains_key(&route.to);
        let explain = |why| if is_unknown { no_such_component(&to, &route.to, known) } else { to.error(why) };
        table.cx.keep(manifest.destination(route).map_err(explain));
    }
    let is_taken = manifest.components.get(table.key).is_some_and(|it| it.settings.listen.is_some())
        || manifest.components.contains_key(&format!("listeners.{}", table.key));
    match is_taken {
        true => {
            Err(table.key_error("events could not tell this listener from a component").help("choose another name"))
        }
        false => Ok(()),
    }
}

//! A `[listeners.NAME]` table, taken alone.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use ipnet::IpNet;

use super::component::check_name;
use super::routing::{Pattern, Router};
use crate::diagnostic::Result;
use crate::parse::Node;
use crate::parse::Value;
use crate::parse::declare::table;
use crate::parse::value::values;
use crate::shape::Shape;

table! {
    /// A port, and the routes from it to components and members.
    pub struct Listener {
        /// Its address. Port 0 picks a free one.
        [required] listen: SocketAddr = (Ipv4Addr::LOCALHOST, 0).into();
        /// Serve HTTPS with these files. Default: plain HTTP.
        tls: Option<Certificate>;
        /// The addresses and networks whose X-Forwarded-For, -Proto and -Host are believed. Default: none.
        trusted_proxies: Vec<IpNet>;
        /// Log each request. Default: false.
        access_log: bool;
        /// The most specific one that fits a request serves it.
        [required] routes: Vec<Route>;
    } then check_listener
}

table! {
    /// A listener's files, which have not been opened yet.
    pub struct Certificate {
        /// A PEM file with the certificate, and then its chain.
        [required] cert: PathBuf => secret_file;
        /// A PEM file with its private key. It may be the same file.
        [required] key: PathBuf => secret_file;
    } then has_both
}

table! {
    /// Which requests go where.
    pub struct Route {
        /// A name such as "example.com", in which {name} is one label. Default: any.
        host: Option<Pattern> => |it| Pattern::host(&it.text()?).map_err(|why| it.error(why));
        /// "/a" is that path, and "/a/*" is all below it too. {name} is one segment. Default: "/*".
        path: Pattern = Pattern::everything();
        /// A component, or SET/MEMBER, where the member may be a {name}.
        [required] to: String;
        /// Take off the part of the path before the *. Default: false.
        strip: bool;
        /// Answer 413 to a larger body. Default: none.
        max_body: Option<u64>;
    } then check_route
}

values! {
    IpNet = Shape::Text => |it| it.word(r#"addresses and networks, such as "10.0.0.0/8""#, |word| {
        word.parse().or_else(|_| word.parse::<IpAddr>().map(IpNet::from)).ok()
    });
    Pattern = Shape::Text => |it| Pattern::path(&it.text()?).map_err(|why| it.error(why));
}

fn secret_file(node: &Node<'_>) -> Result<PathBuf> {
    PathBuf::read(node).inspect(|path| _ = node.cx.expanded.borrow_mut().inputs.files.insert(path.clone()))
}

fn require(table: &Node<'_>, what: &str, keys: &[&'static str]) -> Result<()> {
    match keys.iter().find(|key| !table.child(key).is_set()) {
        Some(key) => Err(table.error(format!("{what} needs `{key}`"))),
        None => Ok(()),
    }
}

fn has_both(_: &mut Certificate, table: &Node<'_>) -> Result<()> {
    require(table, "`tls`", &["cert", "key"])
}

fn check_route(route: &mut Route, table: &Node<'_>) -> Result<()> {
    require(table, "a route", &["to"])?;
    let names: Vec<_> = route.host.iter().chain([&route.path]).flat_map(Pattern::names).collect();
    if let Some(name) = names.iter().find(|name| names.iter().filter(|other| other == name).count() > 1) {
        return Err(table.error(format!("this route has {{{name}}} twice")));
    } else if route.strip && !route.path.is_open() {
        return Err(table.child("strip").key_error("`strip` needs a path that ends in `/*`"));
    }
    Ok(())
}

fn check_listener(listener: &mut Listener, table: &Node<'_>) -> Result<()> {
    check_name(table.key).map_err(|why| table.key_error(why))?;
    require(table, "a listener", &["listen", "routes"])?;
    let items: Vec<_> = table.child("routes").items().collect();
    if items.is_empty() {
        return Err(table.child("routes").expected("at least one route"));
    } else if let Err((first, second)) = Router::new(&listener.routes)
        && table.cx.errors.borrow().is_empty()
    {
        let message = format!("this route takes the same requests as the one to `{}`", listener.routes[first].to);
        return Err(items[second].error(message).help("remove one, or give it another `host` or `path`"));
    }
    Ok(())
}

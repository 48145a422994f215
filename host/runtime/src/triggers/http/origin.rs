//! Who sent a request, and to which scheme and authority.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};

use http::header::{FORWARDED, HOST};
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Uri};
use ipnet::IpNet;

const CLIENT_ADDRESS: HeaderName = HeaderName::from_static("cotillion-client-address");

/// The other end of a connection.
pub(super) struct Peer {
    ip: IpAddr,
    text: HeaderValue,
    is_secure: bool,
}

impl Peer {
    pub fn new(ip: IpAddr, is_secure: bool) -> Self {
        let ip = ip.to_canonical();
        Self { ip, text: text_of(ip), is_secure }
    }

    pub fn address(&self) -> &HeaderValue {
        &self.text
    }
}

pub(super) struct Origin {
    pub is_secure: bool,
    pub authority: Authority,
}

impl Origin {
    /// Leaves the request with no header that a client could pass off as the host's.
    ///
    /// A component's own port has no list of `proxies`, and leaves their headers to the guest.
    pub fn of<B>(
        request: &mut Request<B>,
        peer: &Peer,
        address: Option<SocketAddr>,
        proxies: Option<&[IpNet]>,
    ) -> Result<Self, StatusCode> {
        let mut origin =
            Self { is_secure: peer.is_secure, authority: authority(request, address).ok_or(StatusCode::BAD_REQUEST)? };
        let is_trusted = |ip: &IpAddr| proxies.is_some_and(|all| all.iter().any(|network| network.contains(ip)));
        let (is_proxied, mut client) = (is_trusted(&peer.ip), peer.text.clone());
        let is_forged = |name: &&HeaderName| {
            begins(name, "cotillion-")
                || proxies.is_some()
                    && !is_proxied
                    && (begins(name, "x-forwarded-") || begins(name, "x-real-ip") || *name == FORWARDED)
        };
        for name in Vec::from_iter(request.headers().keys().filter(is_forged).cloned()) {
            request.headers_mut().remove(name);
        }
        if is_proxied {
            let headers = request.headers();
            // Each proxy adds the address that it saw, so all before the last that is not one of ours is hearsay.
            let hops = forwarded(headers, "for").into_iter().rev().map_while(ip_of);
            let first =
                hops.scan(true, |is_believed, ip| std::mem::replace(is_believed, is_trusted(&ip)).then_some(ip));
            client = first.last().map_or(client, text_of);
            origin.is_secure =
                forwarded(headers, "proto").pop().map_or(peer.is_secure, |it| it.eq_ignore_ascii_case("https"));
            if let Some(host) = forwarded(headers, "host").pop() {
                origin.authority = host.parse().map_err(|_| StatusCode::BAD_REQUEST)?;
            }
        }
        request.headers_mut().try_insert(CLIENT_ADDRESS, client).map_err(|_| StatusCode::BAD_REQUEST)?;
        origin.put_in(request).ok_or(StatusCode::BAD_REQUEST)?;
        Ok(origin)
    }

    /// In lower case, with no port and no final dot.
    pub fn host(&self) -> Cow<'_, str> {
        let host = self.authority.host().trim_end_matches('.');
        if host.bytes().any(|byte| byte.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
    }

    /// A guest must find the authority that it was routed by, wherever it looks.
    fn put_in<B>(&self, request: &mut Request<B>) -> Option<()> {
        let authority = Some(self.authority.as_str()).filter(|it| !it.contains('@'))?;
        if let Some(host) = request.headers_mut().get_mut(HOST).filter(|host| *host != authority) {
            *host = authority.try_into().ok()?;
        }
        if request.uri().authority().is_some_and(|own| own.as_str() != authority) {
            let mut parts = std::mem::take(request.uri_mut()).into_parts();
            parts.authority = Some(self.authority.clone());
            *request.uri_mut() = Uri::from_parts(parts).ok()?;
        }
        Some(())
    }
}

/// HTTP/1.0 need not name a host, but `wasi:http` must have one.
fn authority<B>(request: &mut Request<B>, address: Option<SocketAddr>) -> Option<Authority> {
    if request.headers().get_all(HOST).iter().nth(1).is_some() {
        return None;
    } else if let Some(authority) = request.uri().authority() {
        return Some(authority.clone());
    } else if request.version() == http::Version::HTTP_10 && !request.headers().contains_key(HOST) {
        request.headers_mut().insert(HOST, address?.to_string().try_into().ok()?);
    }
    request.headers().get(HOST)?.as_bytes().try_into().ok()
}

/// To CGI and WSGI, `_` is the same as `-`.
#[inline]
fn begins(name: &HeaderName, start: &str) -> bool {
    let is_same = |(own, wanted)| own == wanted || (own, wanted) == (b'_', b'-');
    name.as_str().len() >= start.len() && name.as_str().bytes().zip(start.bytes()).all(is_same)
}

/// The values of `X-Forwarded-KEY`, or those of `Forwarded` if the proxy writes no `X-Forwarded-For`. The latest is last.
fn forwarded<'a>(headers: &'a HeaderMap, key: &str) -> Vec<&'a str> {
    let items = |name: &str| headers.get_all(name).into_iter().flat_map(|it| it.as_bytes().split(|byte| *byte == b','));
    let items =
        |name: &str| items(name).map(|item| str::from_utf8(item).unwrap_or_default().trim()).collect::<Vec<_>>();
    if headers.contains_key("x-forwarded-for") || !headers.contains_key(FORWARDED) {
        return items(&format!("x-forwarded-{key}"));
    }
    let value = |item: &'a str| {
        let mut pairs = item.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.trim_matches('"'))
    };
    let mut values: Vec<_> = items(FORWARDED.as_str()).into_iter().rev().map_while(value).collect();
    values.reverse();
    values
}

fn ip_of(text: &str) -> Option<IpAddr> {
    let ip = text.trim_matches(['[', ']']).parse().or_else(|_| text.parse().map(|it: SocketAddr| it.ip()));
    ip.ok().map(|ip: IpAddr| ip.to_canonical())
}

fn text_of(ip: IpAddr) -> HeaderValue {
    ip.to_string().try_into().expect("an address is ASCII")
}

/// The address of a request's client, once it has an [`Origin`].
pub(super) fn client_of(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.get(CLIENT_ADDRESS)
}

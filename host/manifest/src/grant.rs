//! Patterns for `allow.connect`, `allow.bind` and `allow.http`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use derive_more::Display;
use ipnet::IpNet;

/// Why some text is not a pattern. It never repeats the text, which may be a URL with a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PatternError(&'static str);

/// The host part of a grant. Names are in lower case, with no final dot.
#[derive(Clone, Debug, Display, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostPattern {
    /// `*`: every name and every address.
    #[display("*")]
    Any,
    /// One name.
    Name(String),
    /// `*.example.com`, held as `example.com`: names at any depth below it, but not itself.
    #[display("*.{_0}")]
    Below(String),
    /// An address or a block of them.
    #[display("{}", network_text(_0))]
    Network(IpNet),
}

impl HostPattern {
    /// Whether this covers a DNS name, in any case and with or without its final dot.
    pub fn matches_name(&self, name: &str) -> bool {
        let Some(name) = normal_name(name) else { return false };
        match self {
            Self::Any => true,
            Self::Name(granted) => name == *granted,
            Self::Below(parent) => name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.')),
            Self::Network(_) => false,
        }
    }

    /// Whether this covers an address in itself. An IPv4-mapped address counts as the IPv4 one.
    pub fn matches_ip(&self, ip: IpAddr) -> bool {
        match self {
            Self::Any => true,
            Self::Network(network) => network.contains(&ip.to_canonical()),
            Self::Name(_) | Self::Below(_) => false,
        }
    }

    pub(crate) fn is_wildcard(&self) -> bool {
        matches!(self, Self::Any | Self::Below(_))
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (Self::Network(network), Self::Network(other)) => network.contains(other),
            (Self::Below(_), Self::Below(name)) => self == other || self.matches_name(name),
            (_, Self::Name(name)) => self.matches_name(name),
            _ => false,
        }
    }

    fn parse(text: &str) -> Result<Self, PatternError> {
        if text == "*" {
            return Ok(Self::Any);
        }
        if let Some(parent) = text.strip_prefix("*.") {
            return normal_name(parent).map(Self::Below).ok_or(PatternError("`*.` must be followed by a host name"));
        }
        let (address, prefix) = text.split_once('/').map_or((text, None), |(address, prefix)| (address, Some(prefix)));
        match (ip_literal(address), prefix) {
            (Some(ip), None) => Ok(Self::Network(ip.to_canonical().into())),
            (Some(ip), Some(prefix)) => (prefix.parse().ok())
                .and_then(|length| IpNet::new(ip, length).ok())
                .map(|network| Self::Network(network.trunc()))
                .ok_or(PatternError("the length after `/` does not fit the address")),
            (None, _) if text.contains(':') => {
                Err(PatternError("an IPv6 address goes in brackets, as in `[::1]:5432` or `[fd00::]/8:*`"))
            }
            (None, _) => normal_name(text)
                .map(Self::Name)
                .ok_or(PatternError("the host is not an ASCII name, `*.name`, an address or a block of addresses")),
        }
    }
}

fn network_text(network: &IpNet) -> String {
    let address = if network.addr().is_ipv6() { format!("[{}]", network.addr()) } else { network.addr().to_string() };
    if network.prefix_len() < network.max_prefix_len() {
        format!("{address}/{}", network.prefix_len())
    } else {
        address
    }
}

/// An entry of `allow.connect` or `allow.bind`.
#[derive(Clone, Debug, Display, PartialEq, Eq)]
#[display("{host}:{}", port.map_or("*".to_owned(), |port| port.to_string()))]
#[non_exhaustive]
pub struct NetGrant {
    /// Which hosts.
    pub host: HostPattern,
    /// Which port; `None` is `*`.
    pub port: Option<u16>,
    /// It covers no loopback, private or link-local address, whatever name leads there.
    pub is_public_only: bool,
}

impl NetGrant {
    /// Whether this lets a name be looked up. What it resolves to is then granted on the same port.
    pub fn matches_name(&self, name: &str) -> bool {
        self.host.matches_name(name)
    }

    /// Whether this covers a port.
    pub fn matches_port(&self, port: u16) -> bool {
        self.port.is_none_or(|granted| granted == port)
    }
}

impl FromStr for NetGrant {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        if text.contains("://") {
            return Err(PatternError("this takes a host and a port, not a URL"));
        }
        let (host, port) = split_port(text.trim());
        let host = HostPattern::parse(host)?;
        let port = port.ok_or(PatternError("the port is missing: add one, or `:*` for any"))?;
        Ok(Self { host, port: parse_port(port)?, is_public_only: false })
    }
}

/// The scheme of an origin.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// `http`.
    #[display("http")]
    Http,
    /// `https`.
    #[display("https")]
    Https,
}

impl Scheme {
    /// The port that an origin has if it names none.
    pub fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

/// An entry of `allow.http`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OriginGrant {
    /// Which scheme.
    pub scheme: Scheme,
    /// Which hosts and port, with the scheme's default filled in.
    pub authority: NetGrant,
}

impl OriginGrant {
    /// This grant as part of one of `wider`, if any covers it.
    pub(crate) fn within(&self, wider: &[Self]) -> Option<Self> {
        let covers = |Self { scheme, authority }: &&Self| {
            *scheme == self.scheme
                && authority.host.covers(&self.authority.host)
                && (authority.port.is_none() || authority.port == self.authority.port)
        };
        let is_public_only = wider.iter().filter(covers).map(|it| it.authority.is_public_only).min()?;
        Some(Self { scheme: self.scheme, authority: NetGrant { is_public_only, ..self.authority.clone() } })
    }

    /// Whether this covers a request. `host` is as `http::Uri::host` gives it: IPv6 in brackets.
    pub fn matches(&self, scheme: Scheme, host: &str, port: Option<u16>) -> bool {
        scheme == self.scheme
            && self.authority.matches_port(port.unwrap_or(scheme.default_port()))
            && match ip_literal(host) {
                Some(ip) => self.authority.host.matches_ip(ip),
                None => self.authority.host.matches_name(host),
            }
    }
}

impl FromStr for OriginGrant {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let (scheme, rest) = match text.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (Scheme::Http, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (Scheme::Https, rest),
            _ => return Err(PatternError("an origin begins with `https://` or `http://`")),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let is_block = rest.split_once('/').is_some_and(|(address, _)| ip_literal(address).is_some());
        if rest.contains(['@', '?', '#']) || (rest.contains('/') && !is_block) {
            return Err(PatternError("an origin has no path, query or user: a grant covers the whole of it"));
        }
        let (host, port) = split_port(rest);
        // With no port after it, `10.0.0.1/8` may as well be an address and a path.
        if is_block && port.is_none() {
            return Err(PatternError("an origin has no path, and a block of addresses needs a port or `:*`"));
        }
        let port = port.map_or(Ok(Some(scheme.default_port())), parse_port)?;
        Ok(Self { scheme, authority: NetGrant { host: HostPattern::parse(host)?, port, is_public_only: false } })
    }
}

impl fmt::Display for OriginGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let NetGrant { host, port, .. } = &self.authority;
        if *port == Some(self.scheme.default_port()) && !matches!(host, HostPattern::Network(_)) {
            write!(f, "{}://{host}", self.scheme)
        } else {
            write!(f, "{}://{}", self.scheme, self.authority)
        }
    }
}

fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, Some(port)),
        _ => (text, None),
    }
}

fn parse_port(text: &str) -> Result<Option<u16>, PatternError> {
    match text {
        "*" => Ok(None),
        _ => text.parse().map(Some).map_err(|_| PatternError("the port is not a number up to 65535, or `*`")),
    }
}

fn ip_literal(text: &str) -> Option<IpAddr> {
    match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inner) => inner.parse::<Ipv6Addr>().ok().map(IpAddr::from),
        None => text.parse::<Ipv4Addr>().ok().map(IpAddr::from),
    }
}

/// A DNS name in lower case with no final dot. A numeric last label is refused, since resolvers read
/// `127.1` and `0x7f000001` as addresses.
fn normal_name(text: &str) -> Option<String> {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    let last = name.rsplit('.').next()?;
    let is_number = match last.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|b| b.is_ascii_hexdigit()),
        None => last.bytes().all(|b| b.is_ascii_digit()),
    };
    (name.len() <= 253 && name.split('.').all(is_label) && !is_number).then_some(name)
}

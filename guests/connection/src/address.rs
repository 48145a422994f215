use std::fmt;
use std::net::IpAddr;

use cotillion_sdk::anyhow::{Context as _, anyhow};
use cotillion_sdk::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

/// Where a server listens. It displays as `allow.connect` would have it.
#[derive(Clone)]
pub struct Address {
    /// A name or an IP address, with no brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost") || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// `config.url`, taken apart and percent-decoded.
pub struct ServerUrl {
    pub scheme: String,
    pub address: Address,
    pub user: Option<String>,
    /// `config.password`, or else the URL's.
    pub password: Option<String>,
    /// The path, without its slash.
    pub database: Option<String>,
    pub parameters: Vec<(String, String)>,
}

const ESCAPE: &str = "write a password's #, / and ? as %23, %2F and %3F, or give it as config.password";

impl ServerUrl {
    /// No error repeats any of the URL: in one that is mistyped, any part may be the password.
    pub fn from_config(context: &Context, schemes: [&str; 2], default_port: u16) -> Result<Self> {
        let form = format!("{}://USER:PASSWORD@HOST:PORT/DATABASE", schemes[0]);
        let url = Url::parse(&context.require::<String>("url")?)
            .map_err(|error| anyhow!("config.url is not of the form {form} ({error}); {ESCAPE}"))?;
        ensure!(schemes.contains(&url.scheme()), "config.url must begin with {}://", schemes.join(":// or "));
        ensure!(
            url.fragment().is_none() && !url.path().contains('@') && !url.query().unwrap_or("").contains('@'),
            "config.url has a # or a stray @; {ESCAPE}"
        );
        let host = match url.host().with_context(|| format!("config.url has no host: its form is {form}"))? {
            Host::Ipv6(ip) => ip.to_string(),
            host => host.to_string(),
        };
        let parameters = url.query().unwrap_or("").split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            Ok((decode(key)?, decode(value)?))
        });
        let present = |text: &str| Some(text).filter(|text| !text.is_empty()).map(decode).transpose();
        Ok(ServerUrl {
            scheme: url.scheme().to_owned(),
            address: Address { host, port: url.port().unwrap_or(default_port) },
            user: present(url.username())?,
            password: context.config("password").or(present(url.password().unwrap_or(""))?),
            database: present(url.path().trim_matches('/'))?,
            parameters: parameters.collect::<Result<_>>()?,
        })
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.ok().context("config.url has an escape that is not UTF-8: write a literal % as %25")?.into_owned())
}

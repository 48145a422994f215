//! What `config` says about the server and the session.

use std::fmt;
use std::time::Duration;

use tokio_postgres::config::{ChannelBinding, Host, SslMode};

use crate::extensions::stores::config::Config;
use crate::extensions::stores::server::Address;

/// What hosted services put in a URL for other clients, and means nothing to this one.
const IGNORED: [&str; 5] = ["connection_limit", "gssencmode", "pgbouncer", "pool_timeout", "supa"];

pub(in crate::extensions::stores) struct Settings {
    pub addresses: Vec<Address>,
    /// `None` if the URL does not say.
    mode: Option<SslMode>,
    pub driver: tokio_postgres::Config,
    pub statement_cache: usize,
}

impl Settings {
    pub fn read(config: Config<'_>, name: &str) -> Result<(Self, Option<Duration>), String> {
        let (url, mut mode, mut rest) = (config.url(["postgres", "postgresql"])?, None, Vec::new());
        let parse = |place: &str, query: &str| format!("postgres://{place}?{query}").parse::<tokio_postgres::Config>();
        for (key, value) in &url.parameters {
            let pair = format!("{key}={value}");
            match (*key, *value) {
                ("sslmode", "disable") | ("ssl", "false") => mode = Some(SslMode::Disable),
                ("sslmode", "allow" | "prefer") => mode = Some(SslMode::Prefer),
                ("sslmode", "require" | "verify-ca" | "verify-full") | ("ssl", "true") => mode = Some(SslMode::Require),
                ("sslmode", _) => {
                    return Err("sslmode in config.url is disable, prefer, require, verify-ca or verify-full".into());
                }
                ("sslrootcert", "system") => mode = mode.or(Some(SslMode::Require)),
                ("sslrootcert", _) => return Err("move sslrootcert from config.url to the component's tls.ca".into()),
                ("schema", "public") => {}
                _ if IGNORED.contains(key) => {}
                _ if *key != "hostaddr" && parse("", &pair).is_ok() => rest.push(pair),
                _ => return Err(format!("config.url has an unknown parameter, or a wrong value, in {key:?}")),
            }
        }
        let mut driver = parse(url.place, &rest.join("&")).map_err(|_| url.malformed())?;
        if driver.get_user().is_none() {
            driver
                .user(url.user.as_ref().ok_or("config.url has no user: write postgres://USER:PASSWORD@HOST/DATABASE")?);
        }
        url.password.as_ref().map(|password| driver.password(password));
        if driver.get_application_name().is_none() {
            driver.application_name(name);
        }
        let port = |index| driver.get_ports().get(index).or(driver.get_ports().last()).copied().unwrap_or(5432);
        let address = |(index, host): (usize, &Host)| match host {
            Host::Tcp(host) if !host.is_empty() => Some(Address { host: host.clone(), port: port(index) }),
            _ => None,
        };
        let addresses: Option<Vec<_>> = driver.get_hosts().iter().enumerate().map(address).collect();
        let addresses = addresses.filter(|it| !it.is_empty()).ok_or_else(|| url.malformed())?;
        let statement_cache = config.read("statement-cache", "a count", |text| text.parse().ok())?.unwrap_or(256);
        let connect_timeout = driver.get_connect_timeout().map(|it| Duration::from_hours(1).min(*it));
        Ok((Self { addresses, mode, driver, statement_cache }, connect_timeout))
    }

    /// A local server often offers a self-signed certificate, which would be refused.
    pub fn mode(&self, address: &Address) -> SslMode {
        let is_plain = address.is_loopback() && self.driver.get_channel_binding() != ChannelBinding::Require;
        self.mode.unwrap_or(if is_plain { SslMode::Disable } else { SslMode::Prefer })
    }

    /// Whether the URL asks for a connection with no TLS.
    pub fn is_clear(&self) -> bool {
        self.mode == Some(SslMode::Disable)
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(", "))
    }
}

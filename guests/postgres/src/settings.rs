//! What `config` says about the server and the session.

use connection::{Address, ServerUrl};
use cotillion_sdk::anyhow::Context as _;
use cotillion_sdk::{Context, Result, bail};

/// When to use TLS. Whenever it is used, the host verifies the certificate and its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Tls {
    Never,
    IfOffered,
    Always,
}

pub struct Settings {
    pub address: Address,
    pub tls: Tls,
    pub user: String,
    pub password: Option<String>,
    /// What the startup message says beside the user.
    pub startup: Vec<(&'static str, String)>,
    pub statement_cache: usize,
}

impl Settings {
    pub fn from_config(context: &Context) -> Result<Self> {
        let url = ServerUrl::from_config(context, ["postgres", "postgresql"], 5432)?;
        let (mut user, mut password) = (url.user, url.password);
        // A local server often offers a self-signed certificate, which would be refused.
        let mut tls = if url.address.is_loopback() { Tls::Never } else { Tls::IfOffered };
        let mut application = context.name();
        let mut startup = Vec::from_iter(url.database.map(|database| ("database", database)));
        for (key, value) in url.parameters {
            match (key.as_str(), value.as_str()) {
                ("sslmode", "disable") => tls = Tls::Never,
                ("sslmode", "prefer") => tls = Tls::IfOffered,
                ("sslmode", "require" | "verify-ca" | "verify-full") => tls = Tls::Always,
                ("sslmode", _) => bail!("sslmode in config.url is disable, prefer, require, verify-ca or verify-full"),
                ("user", _) => user = Some(value),
                ("password", _) => password = password.or(Some(value)),
                ("application_name", _) => application = value,
                ("options", _) => startup.push(("options", value)),
                ("channel_binding", "disable" | "prefer") => {}
                ("channel_binding", _) => bail!(
                    "remove channel_binding from config.url: wasi:tls cannot provide it, \
                     and sslmode=require verifies the server's certificate"
                ),
                ("sslrootcert", _) => bail!("move sslrootcert from config.url to the component's tls.ca"),
                ("connect_timeout", _) => bail!("move connect_timeout from config.url to config.connect-timeout"),
                _ => bail!(
                    "config.url has the unknown parameter {key:?}: \
                     those known are sslmode, application_name, options, user and password"
                ),
            }
        }
        startup.push(("application_name", application));
        // Values cross as text, and are parsed in these forms.
        startup.push(("client_encoding", "UTF8".to_owned()));
        startup.push(("DateStyle", "ISO".to_owned()));
        Ok(Settings {
            address: url.address,
            tls,
            user: user.context("config.url has no user: write postgres://USER:PASSWORD@HOST/DATABASE")?,
            password,
            startup,
            statement_cache: context.config_or("statement-cache", 256)?,
        })
    }
}

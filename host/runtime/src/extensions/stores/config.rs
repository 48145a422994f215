//! Reading a built-in provider's `config`.

use std::time::Duration;

use bytesize::ByteSize;
use percent_encoding::percent_decode_str;

use crate::manifest::Settings;

const ESCAPE: &str = "write a password's #, / and ? as %23, %2F and %3F, or give it as config.password";

#[derive(Clone, Copy)]
pub(super) struct Config<'a>(pub &'a Settings);

impl<'a> Config<'a> {
    pub fn text(self, key: &str) -> Option<&'a str> {
        self.0.config.get(key).map(|value| value.expose())
    }

    pub fn read<T>(self, key: &str, what: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, String> {
        self.text(key).map(|text| parse(text.trim()).ok_or_else(|| format!("config.{key} must be {what}"))).transpose()
    }

    pub fn size(self, key: &str) -> Result<Option<ByteSize>, String> {
        self.read(key, r#"a size, such as "16MiB""#, |text| text.parse().ok())
    }

    pub fn duration(self, key: &str) -> Result<Option<Duration>, String> {
        self.read(key, r#"a time above zero and within a year, in milliseconds or as in "1.5s""#, |text| {
            let duration = text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text));
            duration.ok().filter(|it| !it.is_zero() && *it <= Duration::from_hours(366 * 24))
        })
    }

    /// No error repeats any of the URL: in one that is mistyped, any part may be the password.
    pub fn url(self, schemes: [&str; 2]) -> Result<ServerUrl<'a>, String> {
        let url = self.text("url").ok_or("config.url is missing")?.trim();
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        if !schemes.contains(&&*scheme) {
            return Err(format!("config.url must begin with {}://", schemes.join(":// or ")));
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        if url.contains('#') || credentials.contains('/') || query.contains('@') {
            return Err(format!("config.url has a # or a stray @; {ESCAPE}"));
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let present = |text: &str| Some(text).filter(|text| !text.is_empty()).map(decode).transpose();
        let parameters = query.split('&').filter(|pair| !pair.is_empty());
        Ok(ServerUrl {
            scheme,
            user: present(user)?,
            password: self.text("password").map(str::to_owned).or(present(password)?),
            place: place.trim_end_matches('/'),
            parameters: parameters.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect(),
        })
    }
}

/// `config.url`, with its credentials taken out and decoded.
pub(super) struct ServerUrl<'a> {
    pub scheme: String,
    pub user: Option<String>,
    /// `config.password`, or else the URL's.
    pub password: Option<String>,
    /// The hosts and the path.
    pub place: &'a str,
    pub parameters: Vec<(&'a str, &'a str)>,
}

impl ServerUrl<'_> {
    pub fn malformed(&self) -> String {
        format!("config.url is not of the form {}://USER:PASSWORD@HOST:PORT/DATABASE; {ESCAPE}", self.scheme)
    }
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| "config.url has an escape that is not UTF-8: write a literal % as %25")?.into_owned())
}

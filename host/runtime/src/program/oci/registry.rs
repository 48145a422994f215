//! The network side of a pull, by the OCI distribution specification.

use std::error::Error;
use std::net::Ipv4Addr;
use std::time::Duration;

use oci_client::Reference;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use reqwest::header::{ACCEPT, RETRY_AFTER, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde_json::Value;

use super::artifact::Layer;
use super::credentials::{self, Credentials};
use super::{Digest, PullError};

const MANIFESTS: [&str; 4] =
    [OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE];
/// The size that the specification asks every client to take. It also bounds a token.
pub(super) const MAX_MANIFEST: u64 = 4 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest that a registry may stay silent.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses after a 429 or a 5xx, and the longest that its `Retry-After` can make one.
const PAUSES: [Duration; 4] =
    [Duration::from_millis(250), Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// One repository. It connects on first use, so a pull from the local copy touches nothing.
pub(super) struct Registry {
    repository: Reference,
    client: Option<Client>,
    /// Looked up at the first challenge.
    credentials: Option<Credentials>,
    authorization: Authorization,
}

enum Authorization {
    None,
    Password,
    Token(String),
}

impl Registry {
    pub fn new(repository: &Reference) -> Self {
        Self { repository: repository.clone(), client: None, credentials: None, authorization: Authorization::None }
    }

    /// It is verified against the reference's digest, or else the one that the registry states.
    pub async fn manifest(&mut self, reference: &Reference) -> Result<Vec<u8>, PullError> {
        let version = reference.digest().or(reference.tag()).unwrap_or("latest");
        let response = self.get(&format!("manifests/{version}"), &MANIFESTS.join(", ")).await?;
        let stated =
            response.headers().get("docker-content-digest").and_then(|it| Digest::parse(it.to_str().ok()?).ok());
        let expected = reference.digest().map(Digest::parse).transpose()?.or(stated);
        let manifest = self.read(response, MAX_MANIFEST, &|_| ()).await?.ok_or(PullError::ManifestTooLarge)?;
        match expected.filter(|expected| *expected != Digest::of(&manifest)) {
            Some(expected) => Err(PullError::Altered { expected: expected.to_string() }),
            None => Ok(manifest),
        }
    }

    /// It is verified against the layer's digest. A manifest's `urls`, which lead to other hosts, are not followed.
    pub async fn layer(
        &mut self,
        layer: &Layer,
        progress: &(dyn Fn(u64, u64) + Send + Sync),
    ) -> Result<Vec<u8>, PullError> {
        let response = self.get(&format!("blobs/{}", layer.digest), "*/*").await?;
        progress(0, layer.size);
        let wasm = self.read(response, layer.size, &|done| progress(done, layer.size)).await?;
        wasm.filter(|wasm| Digest::of(wasm) == layer.digest)
            .ok_or_else(|| PullError::Altered { expected: layer.digest.to_string() })
    }

    /// Any request may be challenged, since a token expires and a registry may guard only some of its paths.
    async fn get(&mut self, path: &str, accept: &str) -> Result<Response, PullError> {
        let (host, name) = (self.repository.resolve_registry(), self.repository.repository());
        let url = format!("{}://{host}/v2/{name}/{path}", if is_loopback(host) { "http" } else { "https" });
        let request = self.client()?.get(url).header(ACCEPT, accept);
        let mut response = self.send(&request, &self.authorization).await?;
        // A store that the registry has redirected to gets no credentials.
        if response.status() == StatusCode::UNAUTHORIZED && self.is_own(&response) {
            self.authorization = self.answer_challenge(&response).await?;
            response = self.send(&request, &self.authorization).await?;
        }
        match response.status() {
            StatusCode::NOT_FOUND => Err(PullError::NotFound { registry: self.name() }),
            _ => self.expect_success(response),
        }
    }

    fn is_own(&self, response: &Response) -> bool {
        response.url().authority() == self.repository.resolve_registry().trim_end_matches(":443")
    }

    async fn answer_challenge(&mut self, response: &Response) -> Result<Authorization, PullError> {
        if self.credentials.is_none() {
            self.credentials = Some(credentials::look_up(self.repository.registry()).await);
        }
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let mut challenges = headers.flat_map(|header| http_auth::parse_challenges(header).unwrap_or_default());
        let Some(bearer) = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Authorization::Password);
        };
        let parameter = |name| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, it)| it.to_unescaped())
        };
        let scope = format!("repository:{}:pull", self.repository.repository());
        let realm = parameter("realm").unwrap_or_default();
        if response.url().scheme() == "https" && !realm.starts_with("https://") {
            return Err(self.failed("its token service does not use HTTPS"));
        }
        let request = self.client()?.get(realm).query(&[("scope", Some(scope)), ("service", parameter("service"))]);
        let response = self.expect_success(self.send(&request, &Authorization::Password).await?)?;
        let body = self.read(response, MAX_MANIFEST, &|_| ()).await?.unwrap_or_default();
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(Authorization::Token(token.ok_or_else(|| self.failed("its token service gave no token"))?.to_owned()))
    }

    /// Tries again after a 429 or a 5xx.
    async fn send(&self, request: &RequestBuilder, authorization: &Authorization) -> Result<Response, PullError> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let request = request.try_clone().ok_or_else(|| self.failed("it named an address that is not a URL"))?;
            let request = match (authorization, self.credentials.as_ref().and_then(|it| it.password.as_ref())) {
                (Authorization::Token(token), _) => request.bearer_auth(token),
                (Authorization::Password, Some((user, password))) => request.basic_auth(user, Some(password)),
                _ => request,
            };
            let response = (request.send().await)
                .map_err(|error| PullError::Unreachable { registry: self.name(), cause: root_cause(&error) })?;
            let may_pass = response.status() == StatusCode::TOO_MANY_REQUESTS || response.status().is_server_error();
            let Some(pause) = pauses.next().filter(|_| may_pass) else { return Ok(response) };
            let asked = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
            tokio::time::sleep(asked.map_or(pause, Duration::from_secs).clamp(pause, LONGEST_PAUSE)).await;
        }
    }

    fn expect_success(&self, response: Response) -> Result<Response, PullError> {
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let account = self.credentials.as_ref().map_or("without asking for credentials", |it| &it.account);
                Err(PullError::Denied { registry: self.name(), account: account.to_owned() })
            }
            status => Err(self.failed(&format!("{} answered {status}", response.url().authority()))),
        }
    }

    /// Returns `None` as soon as the body is known to be over `limit`.
    async fn read(
        &self,
        mut response: Response,
        limit: u64,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Option<Vec<u8>>, PullError> {
        let (mut body, stated) = (Vec::new(), response.content_length().unwrap_or_default());
        while stated.max(body.len() as u64) <= limit {
            match response.chunk().await.map_err(|error| self.failed(&root_cause(&error)))? {
                Some(chunk) => body.extend_from_slice(&chunk),
                None => return Ok(Some(body)),
            }
            progress(body.len() as u64);
        }
        Ok(None)
    }

    fn client(&mut self) -> Result<Client, PullError> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        // The client panics with no provider. This fails only if the embedder has chosen one.
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that is built in")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
        let client = builder.user_agent(concat!("cotillion-host/", env!("CARGO_PKG_VERSION"))).build();
        let client = client.map_err(|error| self.failed(&root_cause(&error)))?;
        Ok(self.client.insert(client).clone())
    }

    fn name(&self) -> String {
        self.repository.registry().to_owned()
    }

    fn failed(&self, cause: &str) -> PullError {
        PullError::Failed { registry: self.name(), cause: cause.to_owned() }
    }
}

/// Only a registry on this machine is spoken to without TLS.
fn is_loopback(registry: &str) -> bool {
    let host = registry.split_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse().is_ok_and(|address: Ipv4Addr| address.is_loopback())
}

fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::is_loopback;

    #[test]
    fn only_loopback_goes_without_tls() {
        for registry in ["localhost", "localhost:5000", "127.0.0.1:5000", "127.1.2.3"] {
            assert!(is_loopback(registry), "{registry}");
        }
        for registry in ["localhost.example.com", "127.0.0.1.example.com:5000", "10.0.0.1:5000", "example.com"] {
            assert!(!is_loopback(registry), "{registry}");
        }
    }
}

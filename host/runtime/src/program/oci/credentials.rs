//! Reads what `docker login` stored.

use docker_credential::{CredentialRetrievalError, DockerCredential};

/// How to sign in, and what to say about it if the registry refuses.
pub(super) struct Credentials {
    /// With its user.
    pub password: Option<(String, String)>,
    pub account: String,
}

/// Anything short of a password gives an anonymous pull, which is all that a public component needs.
pub(super) async fn look_up(registry: &str) -> Credentials {
    // Docker files its own registry under this name.
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }.to_owned();
    // A credential helper is a child process.
    let found = tokio::task::spawn_blocking(move || docker_credential::get_credential(&server)).await;
    let reason = match found {
        Ok(Ok(DockerCredential::UsernamePassword(user, password))) => {
            return Credentials { account: format!("as {user}"), password: Some((user, password)) };
        }
        Ok(Ok(DockerCredential::IdentityToken(_))) => "an identity token is stored, and only passwords work".into(),
        Ok(Err(CredentialRetrievalError::NoCredentialConfigured)) => "none are stored for it".into(),
        Ok(Err(CredentialRetrievalError::ConfigNotFound | CredentialRetrievalError::ConfigReadError)) => {
            "$DOCKER_CONFIG or ~/.docker holds no valid config.json".into()
        }
        // Its output is left out, as it may hold a secret.
        Ok(Err(CredentialRetrievalError::HelperFailure { helper, .. })) => format!("{helper} gave none"),
        Ok(Err(error)) => error.to_string(),
        Err(error) => error.to_string(),
    };
    Credentials { password: None, account: format!("without credentials ({reason})") }
}

//! Turns the client's errors into WASI's.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};

use wasmtime_wasi_http::Error;

use super::Policy;

/// Why the connector gave up.
#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectError {
    #[error("the name did not resolve")]
    Name,
    #[error("no address of the name is granted")]
    Denied,
    #[error("there are too many connections")]
    Limit,
    #[error("the connection took too long")]
    Timeout,
}

/// A guest gets only a code, so what an operator could put right is logged as well.
pub(super) fn of_request(error: &(dyn StdError + 'static), origin: &str, policy: &Policy) -> Error {
    if let Some(error) = find::<rustls::Error>(error) {
        let untrusted = matches!(error, rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer));
        let help = if untrusted { "; to trust its issuer, set tls.ca" } else { "" };
        policy.log.warn(&format!("TLS with {origin} failed: {error}{help}"));
        return match error {
            rustls::Error::InvalidCertificate(_) => Error::TlsCertificateError,
            _ => Error::TlsProtocolError,
        };
    }
    match (find::<ConnectError>(error), find::<io::Error>(error).map(io::Error::kind)) {
        (Some(ConnectError::Name), _) => Error::DnsError { rcode: None, info_code: None },
        (Some(ConnectError::Denied), _) => {
            policy.deny(&format!("a request to {origin}"), "allow.http", origin);
            Error::HttpRequestDenied
        }
        (Some(ConnectError::Limit), _) => {
            policy
                .log
                .warn(&format!("was refused a connection to {origin}: it would hold {}", policy.descriptors.excess()));
            Error::ConnectionLimitReached
        }
        (Some(ConnectError::Timeout), _) | (_, Some(ErrorKind::TimedOut)) => Error::ConnectionTimeout,
        (_, Some(ErrorKind::ConnectionRefused)) => Error::ConnectionRefused,
        (_, Some(ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable | ErrorKind::AddrNotAvailable)) => {
            Error::DestinationIpUnroutable
        }
        (_, Some(_)) => Error::ConnectionTerminated,
        _ if find::<hyper::Error>(error).is_some_and(hyper::Error::is_incomplete_message) => {
            Error::HttpResponseIncomplete
        }
        _ => Error::HttpProtocolError,
    }
}

fn find<'a, E: StdError + 'static>(error: &'a (dyn StdError + 'static)) -> Option<&'a E> {
    // The `source` of an `io::Error` skips the error that it wraps.
    let next = |error: &&'a (dyn StdError + 'static)| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn StdError + 'static)),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), next).find_map(|error| error.downcast_ref())
}

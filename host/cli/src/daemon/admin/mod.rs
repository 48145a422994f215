//! The admin listener: health, status and metrics. It is read-only.

mod metrics;
mod prometheus;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Method, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::{process::Process, status};
use crate::output::text::json_line;

/// A connection past this many, or past a sixteenth of the process's descriptors, closes the oldest. So idle
/// connections cannot keep a probe out.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD: usize = 64 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// The pause after a failed accept, which usually means that descriptors have run out.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until the process ends, and returns the address that it bound.
pub async fn open(address: SocketAddr, process: Arc<Process>) -> anyhow::Result<SocketAddr> {
    let failed = || format!("cannot open the admin listener on {address}");
    let listener = TcpListener::bind(address).await.with_context(failed)?;
    let bound = listener.local_addr().with_context(failed)?;
    let most = (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize / 16).clamp(4, MAX_CONNECTIONS);
    tokio::spawn(async move {
        let mut connections = VecDeque::<JoinHandle<()>>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() >= most {
                connections.pop_front().inspect(|oldest| oldest.abort());
            }
            connections.push_back(tokio::spawn(serve(stream, process.clone())));
        }
    });
    Ok(bound)
}

async fn serve(stream: TcpStream, process: Arc<Process>) {
    let process = &*process;
    let service = service_fn(|request: http::Request<_>| async move {
        Ok::<_, Infallible>(answer(request.method(), request.uri().path(), process).await)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD).half_close(true);
    // An error here, such as a hang-up or a malformed request, affects only this client.
    _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(method: &Method, path: &str, process: &Process) -> Response<String> {
    if ![Method::GET, Method::HEAD].contains(method) {
        let mut response = json(StatusCode::METHOD_NOT_ALLOWED, &json!({ "error": "the admin listener is read-only" }));
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    match path.trim_end_matches('/') {
        "/health/ready" => probe_response(&status::readiness(process).await, "ready"),
        "/health/live" => probe_response(&status::liveness(process).await, "live"),
        "/status" => json(StatusCode::OK, &status::status(process)),
        "/metrics" => response(StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(process)),
        _ => {
            let paths = ["/health/ready", "/health/live", "/status", "/metrics"];
            json(StatusCode::NOT_FOUND, &json!({ "error": "no such path", "paths": paths }))
        }
    }
}

fn probe_response(body: &Value, field: &str) -> Response<String> {
    json(if body[field] == true { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, body)
}

fn json(status: StatusCode, body: &Value) -> Response<String> {
    response(status, "application/json", json_line(body))
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

//! OTLP, received by the test's own collector.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use cotillion_test_support::http::Request;
use cotillion_test_support::{Project, Value, assert_contains, project};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;

use crate::fail;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

/// Keeps every request, and answers 200.
struct Collector {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<http::Request<Bytes>>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Collector {
    fn new() -> Self {
        Self::with(None)
    }

    fn with(tls: Option<TlsAcceptor>) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let collector = Self { address: listener.local_addr().unwrap(), requests: Arc::default(), _runtime: runtime };
        let requests = collector.requests.clone();
        let service = service_fn(move |request: http::Request<Incoming>| {
            let requests = requests.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap().to_bytes();
                requests.lock().push(http::Request::from_parts(head, body));
                Ok::<_, Infallible>(http::Response::new(String::new()))
            }
        });
        collector._runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (server, service) = (hyper::server::conn::http1::Builder::new(), service.clone());
                match &tls {
                    Some(tls) => {
                        _ = tls
                            .accept(stream)
                            .await
                            .map(|it| tokio::spawn(server.serve_connection(TokioIo::new(it), service)))
                    }
                    None => _ = tokio::spawn(server.serve_connection(TokioIo::new(stream), service)),
                }
            }
        });
        collector
    }

    fn receive_from(&self, project: Project) -> Project {
        project.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", self.address)).env("NO_PROXY", "127.0.0.1")
    }

    /// What was exported as JSON: one entry for each resource of each export.
    fn exports(&self) -> Vec<Value> {
        let requests = self.requests.lock();
        let exports = requests.iter().filter(|request| request.uri() == "/v1/traces");
        exports.flat_map(|it| items(&serde_json::from_slice::<Value>(it.body()).unwrap()["resourceSpans"])).collect()
    }

    fn spans(&self) -> Vec<Value> {
        self.exports().iter().flat_map(|it| items(&it["scopeSpans"])).flat_map(|it| items(&it["spans"])).collect()
    }
}

fn items(array: &Value) -> Vec<Value> {
    array.as_array().unwrap().clone()
}

#[test]
fn one_trace_spans_a_request_and_the_calls_that_it_made() {
    let collector = Collector::new();
    let upstream = collector.address;
    let project = project!(
        r#"
        system.name = "orders"
        [components.db]
        wasm = "scripted.wasm"
        allow.http = ["http://{upstream}"]
        [components.api]
        wasm = "linked.wasm"
        uses = ["db"]
        listen = "127.0.0.1:0"
        "#
    );
    let mut host = collector.receive_from(project).env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json").start();
    let script = format!("call db (say one); link fetch http://{upstream}/onward");
    Request::script(host.address("api"), &script)
        .header("traceparent", &format!("00-{TRACE}-{CALLER}-01"))
        .header("tracestate", "acme=1")
        .header("tracestate", "other=2")
        .send()
        .expect_ok();
    assert_eq!(host.stop(), 0);

    let spans = collector.spans();
    let children = |parent: &Value| -> Vec<&Value> {
        spans.iter().filter(|span| span["traceId"] == TRACE && span["parentSpanId"] == *parent).collect()
    };
    let [request] = children(&CALLER.into())[..] else { panic!("no one span for the request: {spans:#?}") };
    let calls = children(&request["spanId"]);
    assert_eq!(calls.len(), 2, "{spans:#?}");
    assert!(calls.iter().all(|call| call.to_string().contains("db")), "{calls:#?}");

    let names: Vec<_> = spans.iter().map(|span| span["name"].as_str().unwrap()).collect();
    assert_contains(names.join("\n"), &["start db", "start api", "stop api", "stop db"]);
    assert_contains(
        collector.exports()[0]["resource"].to_string(),
        &[r#"{"key":"service.name","value":{"stringValue":"orders"}}"#],
    );

    let requests = collector.requests.lock();
    let onward = requests.iter().find(|request| request.uri() == "/onward").unwrap();
    let passed_on = onward.headers()["traceparent"].to_str().unwrap();
    assert!(passed_on.contains(TRACE) && !passed_on.contains(CALLER), "{passed_on}");
    assert_eq!(onward.headers()["tracestate"], "acme=1,other=2");
}

#[test]
fn the_standard_variables_set_it_up_and_turn_it_off() {
    let collector = Collector::new();
    let project = collector.receive_from(project!("components.a.wasm = 'plain.wasm'"));
    let run = |name: &str, value: &str| {
        let project = project.clone().env("OTEL_SERVICE_NAME", "billing").env(name, value);
        assert_eq!(project.output(&["run", "--once"]).code, 0);
        std::mem::take(&mut *collector.requests.lock())
    };
    assert!(run("OTEL_SDK_DISABLED", "True").is_empty());
    assert!(run("OTEL_TRACES_EXPORTER", "none").is_empty());
    assert!(run("OTEL_TRACES_SAMPLER", "always_off").is_empty());

    let zipped = run("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip").remove(0);
    assert!(zipped.headers()["content-encoding"] == "gzip" && zipped.body().starts_with(&[0x1f, 0x8b]));
    assert!(!run("OTEL_EXPORTER_OTLP_COMPRESSION", "none").is_empty());

    let export = run("OTEL_EXPORTER_OTLP_HEADERS", "x-team=payments").remove(0);
    assert_eq!(
        [&export.headers()["content-type"], &export.headers()["x-team"]],
        ["application/x-protobuf", "payments"]
    );
    assert_contains(String::from_utf8_lossy(export.body()), &["billing"]);

    assert_contains(
        fail(&project.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), 2, &["run"]),
        &["`grpc`", "http/protobuf"],
    );
}

#[test]
fn a_collector_that_never_answers_costs_only_a_warning() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let project = project!("components.a.wasm = 'plain.wasm'").env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint);
    let outcome = project.env("NO_PROXY", "127.0.0.1").output(&["run", "--once"]);
    assert_eq!(outcome.code, 0);
    assert_contains(outcome.stderr, &["WARN  host: the last spans were not exported"]);
}

#[test]
fn a_collector_is_trusted_by_the_certificate_that_the_environment_names() {
    let rcgen::CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let project = project!("components.a.wasm = 'plain.wasm'").env("NO_PROXY", "127.0.0.1");
    project.write("Collector.pem", cert.pem());
    #[expect(deprecated, reason = "the host uses ring too")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let collector =
        Collector::with(Some(Arc::new(config.with_single_cert(vec![cert.into()], signing_key.into()).unwrap()).into()));
    let project = project.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("https://{}", collector.address));
    for (file, code, is_exported) in [("", 0, false), ("absent.pem", 2, false), ("Collector.pem", 0, true)] {
        let outcome = project.clone().env("OTEL_EXPORTER_OTLP_CERTIFICATE", file).output(&["run", "--once"]);
        assert_eq!((outcome.code, !collector.requests.lock().is_empty()), (code, is_exported), "{}", outcome.stderr);
    }
}

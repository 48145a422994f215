//! Exporting spans over OTLP, as the standard `OTEL_*` variables say.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use cotillion_runtime::Diagnostic;
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use reqwest::blocking::Client;
use reqwest::{Certificate, Identity};

/// How long an exit waits for the collector to take the last spans.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Traces(SdkTracerProvider);

impl Traces {
    /// Sets the global tracer, if the environment names a collector or asks for the OTLP exporter.
    pub fn from_environment(system: &str) -> Result<Option<Self>, Diagnostic> {
        let is_wanted = match variable("OTEL_TRACES_EXPORTER").as_deref() {
            _ if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") => false,
            None => otlp_variable("ENDPOINT").is_some(),
            Some("otlp") => true,
            Some("none") => false,
            Some(other) => {
                return Err(Diagnostic::new(format!("OTEL_TRACES_EXPORTER is `{other}`; use `otlp` or `none`")));
            }
        };
        if !is_wanted {
            return Ok(None);
        }
        let protocol = match otlp_variable("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                return Err(Diagnostic::new(format!(
                    "the OTLP protocol `{other}` is not supported; set OTEL_EXPORTER_OTLP_PROTOCOL to `http/protobuf`, \
                     and use the collector's HTTP port, usually 4318"
                )));
            }
        };
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds with no more than a C compiler"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(protocol);
        let exporter = (client().and_then(|client| Ok(builder.with_http_client(client).build()?)))
            .map_err(|error| Diagnostic::new(format!("cannot export traces: {error:#}")))?;
        let exporter = WarnOnFailure { exporter, is_failing: AtomicBool::new(false) };
        let provider =
            SdkTracerProvider::builder().with_resource(resource(system)).with_batch_exporter(exporter).build();
        opentelemetry::global::set_text_map_propagator(TraceContextPropagator::new());
        opentelemetry::global::set_tracer_provider(provider.clone());
        Ok(Some(Self(provider)))
    }

    pub fn close(&self) {
        if let Err(error) = self.0.shutdown_with_timeout(FLUSH_TIMEOUT) {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}

/// The exporter's own client ignores the variables for TLS.
fn client() -> anyhow::Result<Client> {
    let timeout = otlp_variable("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(10_000);
    let mut builder = Client::builder().timeout(Duration::from_millis(timeout));
    if let Some(pem) = otlp_file("CERTIFICATE")? {
        let authorities = Certificate::from_pem_bundle(&pem).ok().filter(|all| !all.is_empty());
        builder = builder
            .tls_certs_only(authorities.context("the file of OTEL_EXPORTER_OTLP_CERTIFICATE holds no certificate")?);
    }
    match (otlp_file("CLIENT_CERTIFICATE")?, otlp_file("CLIENT_KEY")?) {
        (Some(certificate), Some(key)) => {
            builder = builder.identity(Identity::from_pem(&[certificate, key].join(&b'\n'))?)
        }
        (None, None) => {}
        _ => anyhow::bail!(
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY must be set together"
        ),
    }
    Ok(builder.build()?)
}

fn otlp_file(setting: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let path = |name: String| Some((std::env::var_os(&name).filter(|path| !path.is_empty())?, name));
    let read = |(path, name)| std::fs::read(&path).with_context(|| format!("cannot read {path:?}, which {name} names"));
    otlp_names(setting).into_iter().find_map(path).map(read).transpose()
}

/// The service is named after the system, unless the environment names it.
fn resource(system: &str) -> Resource {
    let detected = Resource::builder().build();
    match detected.get(&"service.name".into()) {
        Some(name) if !name.as_str().starts_with("unknown_service") => detected,
        _ => Resource::builder().with_service_name(system.to_owned()).build(),
    }
}

/// By the specification, an empty variable is unset and a word may be in any case.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn otlp_variable(setting: &str) -> Option<String> {
    otlp_names(setting).iter().find_map(|name| variable(name))
}

fn otlp_names(setting: &str) -> [String; 2] {
    ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{setting}"))
}

/// Warns once for each run of failed exports, which the SDK would keep to itself.
#[derive(Debug)]
struct WarnOnFailure {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for WarnOnFailure {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        if let (false, Err(error)) = (self.is_failing.swap(result.is_err(), Ordering::Relaxed), &result) {
            tracing::warn!("cannot export traces: {error}");
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

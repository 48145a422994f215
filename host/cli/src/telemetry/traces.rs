//! Exporting spans over OTLP, as the standard `OTEL_*` variables say.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cotillion_runtime::Diagnostic;
use opentelemetry_otlp::{Protocol, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};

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
        let exporter = (opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(protocol).build())
            .map_err(|error| Diagnostic::new(format!("cannot export traces: {error}")))?;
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
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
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

//! Spans, in OpenTelemetry's global tracer. With tracing off they cost nothing.

use std::collections::HashMap;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
pub(crate) use opentelemetry::trace::SpanKind;
use opentelemetry::trace::{Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, Value, global};

use super::Log;

const TRACEPARENT: &str = "traceparent";

/// The span that new ones are children of, if any.
#[derive(Clone, Default)]
pub(crate) struct Trace(Option<Arc<Context>>);

impl Trace {
    /// The client's span.
    pub fn from_headers(headers: &HeaderMap) -> Self {
        let header = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
        let fields: HashMap<_, _> = [TRACEPARENT, "tracestate"].into_iter().filter_map(header).collect();
        Self(Some(Arc::new(global::get_text_map_propagator(|it| it.extract_with_context(&Context::new(), &fields)))))
    }

    /// A value for `traceparent`.
    pub fn header(&self) -> Option<HeaderValue> {
        let (context, mut fields) = (self.0.as_ref()?, HashMap::new());
        global::get_text_map_propagator(|propagator| propagator.inject_context(context, &mut fields));
        fields.remove(TRACEPARENT)?.try_into().ok()
    }

    /// Makes this the parent of any spans that the guest itself makes.
    pub fn put_in(&self, headers: &mut HeaderMap) {
        headers.extend(self.header().map(|value| (http::HeaderName::from_static(TRACEPARENT), value)));
    }
}

/// Ends when it is dropped.
pub(crate) struct Span(Trace);

impl Span {
    pub fn begin(log: &Log, parent: &Trace, kind: SpanKind, name: impl FnOnce() -> String) -> Self {
        Self(Trace(log.is_traced.then(|| {
            let (tracer, parent) = (global::tracer("cotillion-host"), parent.0.as_deref().cloned().unwrap_or_default());
            let component = KeyValue::new("cotillion.component", log.name.clone());
            let span = tracer.span_builder(name()).with_kind(kind).with_attributes([component]);
            Arc::new(parent.with_span(span.start_with_context(&tracer, &parent)))
        })))
    }

    pub fn trace(&self) -> Trace {
        self.0.clone()
    }

    pub fn set<V: Into<Value>>(&self, key: &'static str, value: impl FnOnce() -> V) {
        if let Some(context) = &self.0.0 {
            context.span().set_attribute(KeyValue::new(key, value()));
        }
    }

    pub fn fail(&self, reason: &str) {
        if let Some(context) = &self.0.0 {
            context.span().set_status(Status::error(reason.to_owned()));
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if let Some(context) = &self.0.0 {
            context.span().end();
        }
    }
}

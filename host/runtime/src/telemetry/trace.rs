//! Spans, in OpenTelemetry's global tracer. With tracing off they cost nothing.

use std::collections::HashMap;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
pub(crate) use opentelemetry::trace::SpanKind;
use opentelemetry::trace::{Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, Value, global};

use super::Log;

const TRACEPARENT: &str = "traceparent";
const FIELDS: [&str; 2] = [TRACEPARENT, "tracestate"];

/// The span that new ones are children of, if any.
#[derive(Clone, Default)]
pub(crate) struct Trace(Option<Arc<Context>>);

impl Trace {
    /// The client's span.
    pub fn from_headers(headers: &HeaderMap) -> Self {
        // `tracestate` may be split over several fields.
        let values = |name| headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>();
        let fields = HashMap::from(FIELDS.map(|name| (name.to_owned(), values(name).join(","))));
        Self(Some(Arc::new(global::get_text_map_propagator(|it| it.extract_with_context(&Context::new(), &fields)))))
    }

    /// Makes this the parent of whatever gets these headers, unless they name one and it is not to `replace` that.
    pub fn put_in(&self, headers: &mut HeaderMap, replace: bool) {
        let Some(context) = self.0.as_ref().filter(|_| replace || !headers.contains_key(TRACEPARENT)) else { return };
        let mut fields = HashMap::new();
        global::get_text_map_propagator(|propagator| propagator.inject_context(context, &mut fields));
        for name in FIELDS {
            match fields
                .remove(name)
                .filter(|value| !value.is_empty())
                .and_then(|value| HeaderValue::try_from(value).ok())
            {
                Some(value) => headers.insert(name, value),
                None => headers.remove(name),
            };
        }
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

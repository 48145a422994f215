//! `wasi:logging`, into the host's log.

use wasmtime::component::{HasSelf, LinkerInstance};

use self::wasi::logging::logging::{Host, Level, add_to_linker_instance};
use crate::instance::StoreData;
use crate::telemetry::MAX_LINE;

wasmtime::component::bindgen!({
    path: "wit/logging",
    inline: "package cotillion:host; world imports { import wasi:logging/logging@0.1.0-draft; }",
});

const MAX_CONTEXT: usize = 256;

pub(super) fn define(interface: &mut LinkerInstance<'_, StoreData>) -> wasmtime::Result<()> {
    add_to_linker_instance::<_, HasSelf<StoreData>>(interface, |data| data)
}

impl Host for StoreData {
    fn log(&mut self, level: Level, context: String, message: String) {
        let (log, instance) = (&self.instance.definition.log, self.instance.context.instance());
        // A level that is turned off must not use up the rate that the others need.
        macro_rules! emit {
            ($level:expr) => {
                if tracing::enabled!(target: "guest", $level) || log.journal.is_some() {
                    let kept = &message.as_bytes()[..message.len().min(MAX_LINE)];
                    let lines = kept.split(|byte| *byte == b'\n').count();
                    if log.admit_output(kept.len() + context.len().min(MAX_CONTEXT), lines) {
                        let context = (!context.is_empty()).then(|| log.secrets.clip(&context, MAX_CONTEXT));
                        let (component, message) = (&log.name, log.secrets.clip(&message, MAX_LINE));
                        log.keep(&message);
                        tracing::event!(target: "guest", $level, component, instance, stream = "log", context, "{message}");
                    }
                }
            };
        }
        match level {
            Level::Trace => emit!(tracing::Level::TRACE),
            Level::Debug => emit!(tracing::Level::DEBUG),
            Level::Info => emit!(tracing::Level::INFO),
            Level::Warn => emit!(tracing::Level::WARN),
            Level::Error | Level::Critical => emit!(tracing::Level::ERROR),
        }
    }
}

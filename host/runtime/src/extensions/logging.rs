//! `wasi:logging`, into the host's log.

use std::sync::Arc;

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, LinkerInstance};

use self::wasi::logging::logging::{Host, Level, add_to_linker_instance};
use crate::error::LoadError;
use crate::instance::{ComponentInfo, Extension, ExtensionState, InstanceInfo, StoreData};
use crate::telemetry::{Log, MAX_LINE};

wasmtime::component::bindgen!({
    inline: "
        package wasi:logging@0.1.0-draft;
        interface logging {
            enum level { trace, debug, info, warn, error, critical }
            log: func(level: level, context: string, message: string);
        }
        world imports { import logging; }",
    path: [],
});

const MAX_CONTEXT: usize = 256;

pub(crate) struct Logging;

pub(crate) struct Logger {
    log: Arc<Log>,
    instance: u32,
}

impl Extension for Logging {
    type Config = Arc<Log>;
    type State = Logger;

    fn provides(&self, interface: &str) -> bool {
        interface == "wasi:logging/logging"
    }

    fn link(&self, _: &mut Linker<StoreData>, _: bool) -> Result<()> {
        Ok(())
    }

    fn draft(&self, _: &str) -> Option<fn(&mut LinkerInstance<'_, StoreData>) -> Result<()>> {
        Some(|interface| add_to_linker_instance::<_, HasSelf<Logger>>(interface, StoreData::state))
    }

    fn configure(&self, component: &ComponentInfo<'_>) -> Result<Arc<Log>, LoadError> {
        Ok(component.log.clone())
    }

    fn prepare(log: &Arc<Arc<Log>>, instance: &InstanceInfo<'_>) -> Result<Logger> {
        Ok(Logger { log: Arc::clone(log), instance: instance.context().instance() })
    }
}

impl ExtensionState for Logger {}

impl Host for Logger {
    fn log(&mut self, level: Level, context: String, message: String) {
        let Self { log, instance } = &*self;
        // A level that is turned off must not use up the rate that the others need.
        macro_rules! emit {
            ($level:expr) => {
                if tracing::enabled!(target: "guest", $level) {
                    let kept = &message.as_bytes()[..message.len().min(MAX_LINE)];
                    let lines = kept.split(|byte| *byte == b'\n').count();
                    if log.admit_output(kept.len() + context.len().min(MAX_CONTEXT), lines) {
                        let context = (!context.is_empty()).then(|| log.secrets.clip(&context, MAX_CONTEXT));
                        let (component, message) = (&log.name, log.secrets.clip(&message, MAX_LINE));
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

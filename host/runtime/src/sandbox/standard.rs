//! `wasi:config` and `wasi:logging`. Their versions are drafts, which match only exactly, though each has had
//! one shape throughout. So they are defined under whatever name a guest imports.

use wasmtime::component::{ComponentType, Lift, Linker, LinkerInstance, Lower};

use super::output::MAX_LINE;
use super::{Sandbox, Sandboxed};

const CONFIG: [&str; 2] = ["wasi:config/store", "wasi:config/runtime"];
const LOGGING: &str = "wasi:logging/logging";
const MAX_CONTEXT: usize = 256;

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "reading the manifest's table cannot fail")]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "made only by lifting")]
enum Level {
    #[component(name = "trace")]
    Trace,
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
    #[component(name = "critical")]
    Critical,
}

fn unversioned(import_name: &str) -> &str {
    import_name.split_once('@').map_or(import_name, |(name, _version)| name)
}

pub(crate) fn is_standard(import_name: &str) -> bool {
    let name = unversioned(import_name);
    CONFIG.contains(&name) || name == LOGGING
}

/// Defines the import if it is one of these, and says whether it was.
pub(crate) fn define_standard<T: Sandboxed>(linker: &mut Linker<T>, import_name: &str) -> wasmtime::Result<bool> {
    match unversioned(import_name) {
        name if CONFIG.contains(&name) => define_config(linker.instance(import_name)?)?,
        LOGGING => linker.instance(import_name)?.func_wrap(
            "log",
            |mut store, (level, context, message): (Level, String, String)| {
                log(store.data_mut().sandbox(), level, &context, &message);
                Ok(())
            },
        )?,
        _ => return Ok(false),
    }
    Ok(true)
}

fn define_config<T: Sandboxed>(mut interface: LinkerInstance<'_, T>) -> wasmtime::Result<()> {
    interface.func_wrap("get", |mut store, (key,): (String,)| {
        let config = &store.data_mut().sandbox().policy.settings.config;
        Ok((Ok::<_, ConfigError>(config.get(&key).map(|value| value.expose().to_owned())),))
    })?;
    interface.func_wrap("get-all", |mut store, ()| {
        let config = &store.data_mut().sandbox().policy.settings.config;
        let entries: Vec<_> = config.iter().map(|(key, value)| (key.clone(), value.expose().to_owned())).collect();
        Ok((Ok::<_, ConfigError>(entries),))
    })
}

fn log(Sandbox { policy, instance, .. }: &Sandbox, level: Level, context: &str, message: &str) {
    // A level that is turned off must not use up the rate that the others need.
    macro_rules! emit {
        ($level:expr) => {
            if tracing::enabled!(target: "guest", $level) {
                let kept = &message.as_bytes()[..message.len().min(MAX_LINE)];
                let lines = kept.split(|byte| *byte == b'\n').count();
                if policy.admit_output(kept.len() + context.len().min(MAX_CONTEXT), lines) {
                    let context = (!context.is_empty()).then(|| policy.secrets.clip(context, MAX_CONTEXT));
                    let message = policy.secrets.clip(message, MAX_LINE);
                    let component = &policy.name;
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

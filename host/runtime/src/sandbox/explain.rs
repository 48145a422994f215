//! Says why an instance died.

use bytesize::ByteSize;
use cotillion_lifecycle::{Error, ErrorKind};
use wasmtime::component::ResourceTableError;
use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::Sandbox;

const MAX_BACKTRACE: usize = 16 << 10;

impl Sandbox {
    /// The error of a call that ruined the store, in an operator's terms.
    pub fn explain(&self, error: &wasmtime::Error) -> Error {
        self.stderr.finish();
        let mut message = self.policy.clean(&self.cause(error));
        if self.memory.was_refused() {
            let limit = ByteSize(self.policy.settings.limits.memory);
            message = format!("ran out of memory at limits.memory ({limit}): {message}");
        }
        let explained = Error::new(ErrorKind::Trap, message);
        match error.downcast_ref::<WasmBacktrace>() {
            Some(backtrace) if !error.is::<I32Exit>() => {
                let text = backtrace.to_string();
                let frames = text.split_once('\n').map_or("", |(_heading, frames)| frames);
                explained.with_backtrace(self.policy.secrets.clip(frames, MAX_BACKTRACE))
            }
            _ => explained,
        }
    }

    fn cause(&self, error: &wasmtime::Error) -> String {
        if let Some(breach) = self.holdings.breach() {
            return breach.to_owned();
        }
        if let Some(I32Exit(status)) = error.downcast_ref() {
            return format!("called exit({status})");
        }
        match (error.downcast_ref::<Trap>(), self.stderr.panic()) {
            (Some(Trap::UnreachableCodeReached), Some(panic)) => return panic,
            (Some(Trap::StackOverflow), _) => return "stack overflow: call stack exhausted".to_owned(),
            (Some(trap), _) => return trap.to_string(),
            (None, _) => {}
        }

        // Wasmtime has no public type for most of these, so tests/sandbox/limits.rs pins their words.
        let limits = &self.policy.settings.limits;
        let root = error.root_cause().to_string();
        if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) || root.contains("handle limit exceeded") {
            format!("held more resources than limits.handles ({})", limits.handles)
        } else if root.contains("fuel allocated for hostcalls") {
            format!("passed more data in one call than limits.message ({})", ByteSize(limits.message))
        } else if root.starts_with("requested len") {
            format!("asked for more random bytes in one call than limits.message ({})", ByteSize(limits.message))
        } else {
            let backtrace = error.downcast_ref::<WasmBacktrace>().map(ToString::to_string);
            let causes = error.chain().map(ToString::to_string).filter(|cause| Some(cause) != backtrace.as_ref());
            causes.collect::<Vec<_>>().join(": ")
        }
    }
}

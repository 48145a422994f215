//! The resources behind the SDK's types, for `cotillion-sdk-async`. Not public interface.

#![allow(missing_docs, reason = "hidden")]

use std::time::Duration;

use crate::bindings::types;
use crate::{CallError, Components, Context, Handle, Hook, Signal};

pub fn new_components(components: types::Components) -> Components {
    Components(components)
}

pub fn new_context(context: types::Context) -> Context {
    Context::new(context)
}

pub fn context(context: &Context) -> &types::Context {
    &context.0
}

pub fn handle(handle: &Handle) -> &types::Handle {
    &handle.0
}

pub fn signal(signal: &Signal) -> &types::Signal {
    &signal.0
}

pub fn hook(hook: Hook) -> types::Hook {
    hook.0
}

pub fn call_error(error: types::CallError) -> CallError {
    CallError::new(error)
}

pub fn millis(duration: Duration) -> u32 {
    crate::signal::millis(duration)
}

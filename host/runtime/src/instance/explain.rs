//! Says why an instance died, in an operator's terms.

use bytesize::ByteSize;
use cotillion_lifecycle::{Error, ErrorKind};
use rustix::io::Errno;
use wasmtime::component::{Resource, ResourceTableError};
use wasmtime::{Store, Trap, WasmBacktrace};

use super::{Death, Ending, Fate, StoreData};

const MAX_BACKTRACE: usize = 16 << 10;

/// `error` has ruined the store.
pub(super) fn explain(store: &mut Store<StoreData>, error: &wasmtime::Error) -> Death {
    let ending = store.data().extensions.iter().find_map(|(_, state)| state.explain(error));
    let definition = store.data().instance.definition.clone();
    let mut message = definition.log.clean(&match &ending {
        Some(Ending::Exit(status)) => format!("called exit({status})"),
        Some(Ending::Fault(fault)) => fault.clone(),
        None => cause(store, error),
    });
    if store.data().memory.was_refused() {
        message = format!(
            "ran out of memory at limits.memory ({}): {message}",
            ByteSize(definition.settings().limits.memory)
        );
    }
    let error = match (error.downcast_ref(), error.downcast_ref::<WasmBacktrace>()) {
        (Some(&Errno::NOMEM), _) => {
            let help = "the process is out of address space; set `engine.reservation` lower, such as \"64MiB\"";
            Error::new(ErrorKind::Host, format!("{message}: {help}"))
        }
        (_, Some(backtrace)) if !matches!(ending, Some(Ending::Exit(_))) => {
            let text = backtrace.to_string();
            let frames = text.split_once('\n').map_or("", |(_heading, frames)| frames);
            Error::new(ErrorKind::Trap, message).with_backtrace(definition.log.secrets.clip(frames, MAX_BACKTRACE))
        }
        _ => Error::new(ErrorKind::Trap, message),
    };
    Death { fate: if matches!(ending, Some(Ending::Exit(0))) { Fate::Exited } else { Fate::Trapped }, error }
}

fn cause(store: &mut Store<StoreData>, error: &wasmtime::Error) -> String {
    let limits = store.data().instance.definition.settings().limits;
    // The error for a full table of the guest's own handles has no type, but the table still takes no more.
    let mut is_full = || Resource::<()>::new_own(0).try_into_resource_any(&mut *store).is_err();
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => "stack overflow: call stack exhausted".to_owned(),
        Some(trap) => trap.to_string(),
        None if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) || is_full() => {
            format!("held more resources than limits.handles ({})", limits.handles)
        }
        // Wasmtime keeps this error's type private and leaves no trace of it, so a test pins its words.
        None if error.root_cause().to_string().contains("fuel allocated for hostcalls") => {
            format!("passed more data in one call than limits.message ({})", ByteSize(limits.message))
        }
        None => {
            let backtrace = error.downcast_ref::<WasmBacktrace>().map(ToString::to_string);
            let causes = error.chain().map(ToString::to_string).filter(|cause| Some(cause) != backtrace.as_ref());
            causes.collect::<Vec<_>>().join(": ")
        }
    }
}

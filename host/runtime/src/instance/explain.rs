//! Says why an instance died, in an operator's terms.

use bytesize::ByteSize;
use cotillion_lifecycle::{Error, ErrorKind};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use wasmtime::component::{self, ResourceTableError};
use wasmtime::{OutOfMemory, Store, Trap, WasmBacktrace};

use super::{Death, DeathKind, Ending, StoreData};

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
    if store.data().memory.is_host_short() {
        message = format!("{message}: {}", process_limits());
    }
    let error = match (shortage(error), error.downcast_ref::<WasmBacktrace>()) {
        (Some(shortage), _) => Error::new(ErrorKind::Host, format!("{message}: {shortage}")),
        (_, Some(backtrace)) if !matches!(ending, Some(Ending::Exit(_))) => {
            let text = backtrace.to_string();
            let frames = text.split_once('\n').map_or("", |(_heading, frames)| frames);
            Error::new(ErrorKind::Trap, message).with_backtrace(definition.log.secrets.clip(frames, MAX_BACKTRACE))
        }
        _ => Error::new(ErrorKind::Trap, message),
    };
    Death { kind: if matches!(ending, Some(Ending::Exit(0))) { DeathKind::Exited } else { DeathKind::Trapped }, error }
}

/// If the kernel has refused memory, says which limits can have caused that.
pub(super) fn shortage(error: &wasmtime::Error) -> Option<String> {
    let is_nomem = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref().and_then(Errno::from_io_error).or(cause.downcast_ref().copied()) == Some(Errno::NOMEM)
    };
    (error.is::<OutOfMemory>() || error.chain().any(is_nomem)).then(process_limits)
}

/// The kernel gives the same error for each of them.
fn process_limits() -> String {
    let reservation = "set `engine.reservation` lower, such as \"64MiB\"";
    let limit = |resource| getrlimit(resource).current.map(ByteSize);
    let data = limit(Resource::Data).map(|limit| format!("is at its data limit (`ulimit -d`, {limit}), so raise that"));
    let space =
        limit(Resource::As).map(|limit| format!("is out of address space (`ulimit -v`, {limit}), so {reservation}"));
    let limits: Vec<_> = data.into_iter().chain(space).collect();
    match limits.is_empty() {
        false => format!("the process {}", limits.join("; or it ")),
        true => format!(
            "the process has as many mappings as `vm.max_map_count` allows, so raise that with sysctl; \
             or it is out of address space, so {reservation}"
        ),
    }
}

fn cause(store: &mut Store<StoreData>, error: &wasmtime::Error) -> String {
    let limits = store.data().instance.definition.settings().limits;
    // The error for a full table of the guest's own handles has no type, but the table still takes no more.
    let mut is_full = || component::Resource::<()>::new_own(0).try_into_resource_any(&mut *store).is_err();
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => "stack overflow: call stack exhausted".to_owned(),
        // A guest has a second stack in its own memory, and overflows that by running off the end.
        Some(trap @ Trap::MemoryOutOfBounds) if error.downcast_ref().is_some_and(is_recursion) => {
            format!("{trap}, in a recursion, so it is most likely a stack overflow")
        }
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

fn is_recursion(backtrace: &WasmBacktrace) -> bool {
    let frames = backtrace.frames();
    frames.iter().any(|one| frames.iter().filter(|other| other.func_index() == one.func_index()).count() > 3)
}

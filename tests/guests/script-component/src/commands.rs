//! The commands that need `cotillion:lifecycle`, and outgoing HTTP.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use cotillion_sdk::anyhow::anyhow;
use cotillion_sdk::http::{self, Request};
use cotillion_sdk::{
    CallError, Component, Components, Context, Handle, Hook, HookKind, InFlight, Result, Signal, bail,
};
use script::{Command, Shell};

struct Host {
    components: Components,
    context: Context,
    /// Each is taken once and kept, as a real component would.
    handles: RefCell<BTreeMap<String, Rc<Handle>>>,
    requests: RefCell<Vec<InFlight>>,
    register: fn(Hook, Shell, String) -> Result<()>,
}

thread_local! {
    static HOST: RefCell<Option<Rc<Host>>> = const { RefCell::new(None) };
    static HOOK_REASON: RefCell<String> = const { RefCell::new(String::new()) };
}

pub(crate) fn connect<C: Component>(components: Components, context: Context) {
    let (handles, requests) = Default::default();
    HOST.set(Some(Rc::new(Host { components, context, handles, requests, register: register::<C> })));
}

fn host() -> Rc<Host> {
    HOST.with_borrow(Clone::clone).expect("this command is only for use from `start` on")
}

pub fn context() -> Context {
    host().context.clone()
}

pub fn run(command: &mut Command) -> Result<String> {
    match command.name {
        "name" => return Ok(context().name()),
        "instance" => return Ok(context().instance().to_string()),
        "config" => return context().require(&command.word()?),
        "names" => return Ok(host().components.names().join(" ")),
        "value" => return Ok(handle(command)?.value().unwrap_or_default()),
        "call" => return Ok(String::from_utf8(call(&*handle(command)?, "run", command.text()?.into())?)?),
        "call-echo" => return Ok(call(&*handle(command)?, "echo", vec![7; command.parse()?])?.len().to_string()),
        "fail" => context().fail(command.text()?),
        "wait" => {
            let signal = signal(command)?;
            signal.wait(Duration::from_millis(command.amount()?));
            return Ok(signal.reason().unwrap_or_default());
        }
        "poll" => signal(command)?.subscribe().block(),
        "fired" => return Ok(signal(command)?.reason().is_some().to_string()),
        "wait-for-caller" => context().call_waiting().block(),
        "begin-request" => host().requests.borrow_mut().push(context().begin_request()),
        "end-request" => drop(host().requests.borrow_mut().pop()),
        "register" => {
            let mut hook = Hook::new(kind(command)?, command.word()?);
            let script = command.word()?;
            while let Some(option) = command.optional()? {
                hook = match option.as_str() {
                    "timeout" => hook.timeout(Duration::from_millis(command.parse()?)),
                    "critical" => hook.critical(command.parse()?),
                    "order" => hook.order(command.parse()?),
                    "description" => hook.description(command.word()?),
                    _ => bail!("a hook has no option {option}"),
                };
            }
            (host().register)(hook, command.shell, script)?;
        }
        "unregister" => context().unregister(kind(command)?, &command.word()?),
        "reason" => return Ok(HOOK_REASON.with_borrow(Clone::clone)),
        "fetch" => {
            let request = Request::builder().uri(command.word()?);
            let body = command.text()?;
            let response = http::send(request.method(if body.is_empty() { "GET" } else { "POST" }).body(body)?)?;
            return Ok(format!("{} {}", response.status().as_u16(), response.into_body().text(u64::MAX)?));
        }
        _ => return script::standard(command),
    }
    Ok(String::new())
}

fn handle(command: &mut Command) -> Result<Rc<Handle>> {
    let (name, host) = (command.word()?, host());
    let mut handles = host.handles.borrow_mut();
    if !handles.contains_key(&name) {
        handles.insert(name.clone(), Rc::new(host.components.get(&name)?));
    }
    Ok(handles[&name].clone())
}

/// An error begins with the name of its case in the WIT.
fn call(handle: &Handle, operation: &str, payload: Vec<u8>) -> Result<Vec<u8>> {
    handle.call(operation, payload).map_err(|error| match error {
        CallError::Failed(message) => anyhow!("failed: {message}"),
        CallError::Unavailable(message) => anyhow!("unavailable: {message}"),
        CallError::Crashed(message) => anyhow!("crashed: {message}"),
        CallError::TimedOut => anyhow!("timed-out"),
        CallError::TooLarge => anyhow!("too-large"),
        CallError::NotCallable => anyhow!("not-callable"),
        other => other.into(),
    })
}

fn signal(command: &mut Command) -> Result<Signal> {
    Ok(match command.word()?.as_str() {
        "abort" => context().abort_signal(),
        "drain" => context().drain_signal(),
        "stop" => context().stop_signal(),
        other => bail!("there is no {other} signal"),
    })
}

fn kind(command: &mut Command) -> Result<HookKind> {
    Ok(match command.word()?.as_str() {
        "readiness" => HookKind::Readiness,
        "liveness" => HookKind::Liveness,
        "warmup" => HookKind::Warmup,
        "drain" => HookKind::Drain,
        "shutdown" => HookKind::Shutdown,
        other => bail!("there are no {other} hooks"),
    })
}

fn register<C: Component>(hook: Hook, shell: Shell, script: String) -> Result<()> {
    context().register_with_reason(hook, move |_: &mut C, reason| {
        HOOK_REASON.set(reason.unwrap_or_default().to_owned());
        Ok(Some(shell.run(&script)?).filter(|detail| !detail.is_empty()))
    })
}

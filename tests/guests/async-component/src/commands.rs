//! The commands that need `cotillion:lifecycle`.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use async_script::{Command, Shell};
use cotillion_sdk_async::anyhow::anyhow;
use cotillion_sdk_async::{
    CallError, Component, Components, Context, Error, Handle, Hook, HookKind, InFlight, Result, Signal, bail,
};

struct Host {
    components: Components,
    context: Context,
    requests: RefCell<Vec<InFlight>>,
    register: fn(Hook, Shell, String) -> Result<()>,
}

thread_local! {
    static HOST: RefCell<Option<Rc<Host>>> = const { RefCell::new(None) };
}

pub(crate) fn connect<C: Component>(components: Components, context: Context) {
    HOST.set(Some(Rc::new(Host { components, context, requests: RefCell::default(), register: register::<C> })));
}

fn host() -> Rc<Host> {
    HOST.with_borrow(Clone::clone).expect("this command is only for use from `start` on")
}

pub fn context() -> Context {
    host().context.clone()
}

pub async fn run(mut command: Command) -> Result<String> {
    match command.name.as_str() {
        "name" => return Ok(context().name()),
        "instance" => return Ok(context().instance().to_string()),
        "config" => return context().require(&command.word()?),
        "names" => return Ok(host().components.names().join(" ")),
        "value" => return Ok(handle(&mut command)?.value().unwrap_or_default()),
        "call" => {
            let answer = handle(&mut command)?.call("run", command.text()).await;
            return Ok(String::from_utf8(answer.map_err(with_case)?)?);
        }
        "plain-call" => {
            let answer = handle(&mut command)?.as_plain().call("run", command.text());
            return Ok(String::from_utf8(answer.map_err(with_case)?)?);
        }
        "call-echo" => {
            let answer = handle(&mut command)?.call("echo", vec![7; command.parse()?]).await;
            return Ok(answer.map_err(with_case)?.len().to_string());
        }
        "fail" => context().fail(command.text()),
        "wait" => return Ok(signal(&command.word()?)?.fired().await),
        "until" => return signal(&command.word()?)?.interrupt(command.shell.clone().run(command.text())).await?,
        "fired" => return Ok(signal(&command.word()?)?.reason().is_some().to_string()),
        "begin-request" => host().requests.borrow_mut().push(context().begin_request()),
        "end-request" => drop(host().requests.borrow_mut().pop()),
        "register" => {
            let (mut hook, script) = (Hook::new(kind(&command.word()?)?, command.word()?), command.word()?);
            if command.optional().is_some_and(|option| option == "timeout") {
                hook = hook.timeout(Duration::from_millis(command.parse()?));
            }
            (host().register)(hook, command.shell, script)?;
        }
        "unregister" => context().unregister(kind(&command.word()?)?, &command.word()?),
        _ => return async_script::standard(command).await,
    }
    Ok(String::new())
}

fn handle(command: &mut Command) -> Result<Handle> {
    host().components.get(&command.word()?)
}

/// An error begins with the name of its case in the WIT.
fn with_case(error: CallError) -> Error {
    match error {
        CallError::Failed(message) => anyhow!("failed: {message}"),
        CallError::Unavailable(message) => anyhow!("unavailable: {message}"),
        CallError::Crashed(message) => anyhow!("crashed: {message}"),
        CallError::TimedOut => anyhow!("timed-out"),
        CallError::TooLarge => anyhow!("too-large"),
        CallError::NotCallable => anyhow!("not-callable"),
        other => other.into(),
    }
}

fn signal(name: &str) -> Result<Signal> {
    Ok(match name {
        "abort" => context().abort_signal(),
        "drain" => context().drain_signal(),
        "stop" => context().stop_signal(),
        _ => bail!("there is no {name} signal"),
    })
}

fn kind(name: &str) -> Result<HookKind> {
    Ok(match name {
        "readiness" => HookKind::Readiness,
        "liveness" => HookKind::Liveness,
        "warmup" => HookKind::Warmup,
        "drain" => HookKind::Drain,
        "shutdown" => HookKind::Shutdown,
        _ => bail!("there are no {name} hooks"),
    })
}

fn register<C: Component>(hook: Hook, shell: Shell, script: String) -> Result<()> {
    context().register_with_reason(hook, async move |_: &C, reason: Option<&str>| {
        let detail = shell.run(format!("set reason ({}); {script}", reason.unwrap_or_default())).await?;
        Ok(Some(detail).filter(|detail| !detail.is_empty()))
    })
}

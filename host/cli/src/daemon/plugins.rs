//! The host's end of `ctl plugin`.

use cotillion_lifecycle::{Error, ErrorKind, Event, EventKind};
use cotillion_runtime::{Change, Host, PluginSet};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::protocol::{Member, Named, PluginRequest, Reply};

/// `upload` is what follows the request.
pub async fn handle(request: PluginRequest, host: &Host, upload: impl AsyncRead + Unpin) -> anyhow::Result<Reply> {
    let (member, change, done) = match request {
        PluginRequest::Put { member, config, size, .. } => {
            let wasm = receive(host, &member, size, upload).await?;
            (member, Change::Put { wasm, settings: None, config }, "installed")
        }
        PluginRequest::Rollback(Named { member }) => (member, Change::Rollback, "rolled back"),
        PluginRequest::Disable(Named { member }) => (member, Change::Enable(false), "disabled"),
        PluginRequest::Enable(Named { member }) => (member, Change::Enable(true), "enabled"),
        PluginRequest::Remove(Named { member }) => (member, Change::Remove, "removed"),
        PluginRequest::List { set } => return list(host, set).await,
        PluginRequest::Logs(Named { member }) => {
            return Ok(Reply::Status(json!(find(host, &member.set)?.logs(&member.name)?)));
        }
        PluginRequest::Usage(Named { member }) => {
            let usage = find(host, &member.set)?.usage(&member.name)?;
            return Ok(Reply::Status(json!({
                "calls": usage.calls, "failures": usage.failures, "cpuMs": usage.cpu.as_millis() as u64,
                "memoryBytes": usage.memory, "lastFailure": usage.last_failure,
            })));
        }
    };
    carry_out(host, member, change, done).await
}

/// `done` is the verb for the reply.
pub async fn carry_out(host: &Host, Member { set, name }: Member, change: Change, done: &str) -> anyhow::Result<Reply> {
    let mut accepted = find(host, &set)?.change(&name, change).await?;
    let sha256 = accepted.sha256.take().map(|sha256| format!(", sha256 {sha256}")).unwrap_or_default();
    Ok(match accepted.await {
        Ok(()) => Reply::Done(format!("{done} {set}/{name}{sha256}")),
        Err(error) => Reply::Failed(format!("{set}/{name} failed: {}", error.details())),
    })
}

fn find(host: &Host, set: &str) -> anyhow::Result<PluginSet> {
    host.plugins(set).ok_or_else(|| anyhow::anyhow!("there is no set named `{set}`"))
}

async fn receive(host: &Host, member: &Member, size: u64, upload: impl AsyncRead + Unpin) -> anyhow::Result<Vec<u8>> {
    find(host, &member.set)?.check_size(size).inspect_err(|error| {
        let kind = EventKind::PluginRefused { error: Error::new(ErrorKind::Host, error.to_string()) };
        host.system().emit(Event::new(format!("{}/{}", member.set, member.name), kind));
    })?;
    let mut wasm = Vec::with_capacity(size as usize);
    let received = upload.take(size).read_to_end(&mut wasm).await?;
    anyhow::ensure!(received as u64 == size, "the file was cut short, at {received} of {size} bytes");
    Ok(wasm)
}

async fn list(host: &Host, only: Option<String>) -> anyhow::Result<Reply> {
    let all =
        || host.plan().components().map(|it| it.name.clone()).filter(|name| host.plugins(name).is_some()).collect();
    let mut members = Vec::new();
    for set in only.map_or_else(all, |set| vec![set]) {
        for member in find(host, &set)?.members().await {
            members.push_mut(json!(member))["set"] = json!(set);
        }
    }
    Ok(Reply::Status(members.into()))
}

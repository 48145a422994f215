//! The `commands` interface.

use std::time::Duration;

use redis::{Cmd, cmd};

use super::bindings::cotillion::redis::commands::{Argument, Error, Reply, Request, Value};
use super::{Redis, checked, text_of};
use crate::extensions::stores::server::{Deadline, Fault};
use crate::link::{Call, Provider};

const COMMANDS: &str = "cotillion:redis/commands@0.1.0";

/// After one of these the connection's next user would get other data, other rights or no answer.
const REFUSED: &str = "AUTH, CLIENT REPLY, CLIENT TRACKING, DISCARD, EXEC, HELLO, MONITOR, MULTI, PSUBSCRIBE, PSYNC, \
    PUNSUBSCRIBE, QUIT, REPLCONF, RESET, SCRIPT DEBUG, SELECT, SSUBSCRIBE, SUBSCRIBE, SUNSUBSCRIBE, SYNC, UNSUBSCRIBE, WATCH";
/// These may leave a name or a flag on the connection, so it is replaced after them.
const TAINTING: &str = "ASKING, CLIENT, READONLY";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Pipeline,
    Transaction,
}

pub(super) fn export(provider: Provider<Redis>) -> Provider<Redis> {
    provider
        .export(COMMANDS, "get", async |call, (key,): (String,)| call.ask::<Option<Vec<u8>>>(cmd("GET").arg(key)).await)
        .export(COMMANDS, "set", async |call, params| call.ask_batched::<()>(&set(params)).await)
        .export(COMMANDS, "set-if-absent", async |call, params| call.ask_batched::<bool>(set(params).arg("NX")).await)
        .export(COMMANDS, "delete", async |call, (key,): (String,)| call.ask_batched::<bool>(cmd("DEL").arg(key)).await)
        .export(COMMANDS, "increment", async |call, (key, by): (String, i64)| {
            call.ask_batched::<i64>(cmd("INCRBY").arg(key).arg(by)).await
        })
        .export(COMMANDS, "expire", async |call, (key, ttl_ms): (String, u64)| {
            call.ask_batched::<bool>(cmd("PEXPIRE").arg(key).arg(ttl_ms)).await
        })
        .export(COMMANDS, "publish", async |call, (channel, message): (String, Vec<u8>)| {
            call.ask_batched::<u64>(cmd("PUBLISH").arg(channel).arg(message)).await
        })
        .export(COMMANDS, "command", async |call, (name, arguments): (String, Vec<Argument>)| {
            let reply = run(call, vec![Request { name, arguments }], Mode::Pipeline).await?.remove(0);
            if let [Value::Failed(message)] = &reply[..] { Err(Error::Server(message.clone())) } else { Ok(reply) }
        })
        .export(COMMANDS, "pipeline", |call, (requests,)| run(call, requests, Mode::Pipeline))
        .export(COMMANDS, "transaction", |call, (requests,)| run(call, requests, Mode::Transaction))
}

fn set((key, value, ttl_ms): (String, Vec<u8>, Option<u64>)) -> Cmd {
    cmd("SET").arg(key).arg(value).arg(ttl_ms.map(|it| ("PX", it))).take()
}

async fn run(call: Call<Redis>, requests: Vec<Request>, mode: Mode) -> Result<Vec<Reply>, Error> {
    let commands: Vec<_> = requests.into_iter().map(command).collect();
    if let Some(name) = commands.iter().find_map(|command| listed(REFUSED, command)) {
        return Err(Error::Invalid(format!("{name} would change the connection for its next user")));
    }
    let (mut guard, deadline) = (call.state.take().await?, call.deadline(Duration::ZERO));
    if commands.iter().any(|command| listed(TAINTING, command).is_some()) {
        guard.session.spend();
    }
    let replies = match mode {
        Mode::Pipeline => guard.session.exchange(&commands, &deadline).await.map(Ok),
        Mode::Transaction => guard.session.transaction(commands, &deadline).await,
    };
    let replies: Vec<_> = guard.give_back(replies)??.into_iter().map(flattened).collect();
    let server = &call.state.server;
    match replies.iter().map(Vec::len).sum::<usize>() * size_of::<Value>() > server.max_reply {
        true => Err(Error::Invalid(format!("{}; what was sent has taken effect", server.too_large()))),
        false => Ok(replies),
    }
}

impl super::Session {
    async fn transaction(
        &mut self,
        mut commands: Vec<Cmd>,
        deadline: &Deadline,
    ) -> Result<Result<Vec<redis::Value>, Error>, Fault> {
        // It goes alone, since commands that followed a refused `MULTI` would each run.
        if let Err(refusal) = checked(self.exchange(&[cmd("MULTI")], deadline).await?.remove(0)) {
            return Ok(Err(refusal));
        }
        commands.push(cmd("EXEC"));
        // A command that was refused as it was queued says more than `EXEC` does.
        let mut replies = self.exchange(&commands, deadline).await?.into_iter().map(checked);
        let results = replies.try_fold(redis::Value::Nil, |_, reply| reply).inspect_err(|_| self.spend());
        Ok(results.map(|results| results.into_sequence().unwrap_or_default()))
    }
}

fn command(Request { name, arguments }: Request) -> Cmd {
    let mut command = cmd(&name);
    for argument in arguments {
        match argument {
            Argument::Text(text) => command.arg(text),
            Argument::Bytes(bytes) => command.arg(bytes),
            Argument::Integer(integer) => command.arg(integer),
        };
    }
    command
}

/// The name in `list` that `command` begins with.
fn listed(list: &'static str, command: &Cmd) -> Option<&'static str> {
    list.split(", ").find(|name| {
        let mut words = command.args_iter();
        name.split(' ').all(
            |part| matches!(words.next(), Some(redis::Arg::Simple(word)) if word.eq_ignore_ascii_case(part.as_bytes())),
        )
    })
}

fn flattened(reply: redis::Value) -> Reply {
    let (mut flat, mut pending) = (Vec::new(), vec![reply]);
    while let Some(value) = pending.pop() {
        flat.push(match value {
            redis::Value::Int(integer) => Value::Integer(integer),
            redis::Value::Okay => Value::Text("OK".to_owned()),
            redis::Value::SimpleString(text) => Value::Text(text),
            redis::Value::BulkString(bytes) => {
                String::from_utf8(bytes).map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Text)
            }
            redis::Value::ServerError(error) => Value::Failed(text_of(&error)),
            redis::Value::Array(elements) => {
                let count = elements.len() as u32;
                pending.extend(elements.into_iter().rev());
                Value::Array(count)
            }
            // The other kinds come only after `HELLO 3`.
            _ => Value::Nil,
        });
    }
    flat
}

//! Commands and their replies, on one connection.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures::FutureExt;
use redis::{Cmd, Value, cmd, parse_redis_value};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use url::{Host, Url};

use super::text_of;
use crate::extensions::stores::config::Config;
use crate::extensions::stores::server::{self, Address, Deadline, Fault, Server, Stream};

/// What hosted services put in a URL for other clients. This one always verifies a certificate, and tries every address.
const IGNORED: [&str; 3] = ["family", "protocol", "ssl_cert_reqs"];

pub(in crate::extensions::stores) struct Settings {
    address: Address,
    is_secure: bool,
    /// `AUTH` and `SELECT`, as far as they are needed.
    greeting: Vec<Cmd>,
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

pub(in crate::extensions::stores) struct Session {
    server: Arc<Server<Settings>>,
    stream: BufReader<Box<dyn Stream>>,
    is_spent: bool,
}

impl server::Session for Session {
    const SERVER: &str = "Redis";
    type Settings = Settings;

    fn settings(config: Config<'_>, _: &str) -> Result<(Settings, Option<Duration>), String> {
        let url = config.url(["redis", "rediss"])?;
        if !url.parameters.iter().all(|(key, _)| IGNORED.contains(key)) {
            return Err("config.url takes no parameters: remove all from the ? on".to_owned());
        }
        let place = Url::parse(&format!("redis://{}", url.place)).map_err(|_| url.malformed())?;
        let host = match place.host().ok_or_else(|| url.malformed())? {
            Host::Ipv6(ip) => ip.to_string(),
            host => host.to_string(),
        };
        let mut greeting = match (&url.user, &url.password) {
            (user, Some(password)) => vec![cmd("AUTH").arg(user).arg(password).take()],
            (None, None) => Vec::new(),
            (Some(_), None) => {
                let fix = "write redis://USER:PASSWORD@HOST or redis://:PASSWORD@HOST";
                return Err(format!("config.url has a user and no password: {fix}"));
            }
        };
        if let Some(database) = place.path().strip_prefix('/') {
            let number: u32 =
                database.parse().map_err(|_| "the database in config.url must be a number, as in redis://HOST/0")?;
            greeting.extend((number != 0).then(|| cmd("SELECT").arg(number).take()));
        }
        let address = Address { host, port: place.port().unwrap_or(6379) };
        Ok((Settings { address, is_secure: url.scheme == "rediss", greeting }, None))
    }

    async fn open(server: &Arc<Server<Settings>>) -> Result<Self, Fault> {
        let (Settings { address, is_secure, greeting }, deadline) =
            (&server.settings, Deadline::new(server.connect_timeout));
        let stream = server.dial(address, &deadline).await?;
        let stream: Box<dyn Stream> = match is_secure {
            true => Box::new(deadline.wait(server.secure(stream, address, None)).await??),
            false => Box::new(stream),
        };
        let mut session = Self { server: server.clone(), stream: BufReader::new(stream), is_spent: false };
        let mut replies = session.exchange(&[&greeting[..], &[cmd("PING")]].concat(), &deadline).await?;
        let ping = replies.pop().as_ref().and_then(refusal_of_ping);
        replies.iter().find_map(refusal).or(ping).map_or(Ok(session), |refusal| Err(Fault::Lost(refusal)))
    }

    /// Every user may run `HELLO`, which gives the server's role. One that is loading or busy refuses `PING`.
    async fn check(&mut self) -> Result<Result<(), String>, Fault> {
        let replies = self.exchange(&[cmd("PING"), cmd("HELLO")], &Deadline::new(self.server.connect_timeout)).await?;
        let role = [b"role".to_vec(), b"replica".to_vec()].map(Value::BulkString);
        if replies[1].as_sequence().is_some_and(|fields| fields.chunks(2).any(|field| field == role)) {
            self.is_spent = true;
            return Ok(Err(format!("the server at {} is a replica, which cannot write", self.server.settings)));
        }
        Ok(refusal_of_ping(&replies[0]).map_or(Ok(()), Err))
    }

    fn is_quiet(&mut self) -> bool {
        self.stream.fill_buf().now_or_never().is_none()
    }

    fn is_spent(&self) -> bool {
        self.is_spent
    }
}

impl Session {
    /// It is closed after this call.
    pub fn spend(&mut self) {
        self.is_spent = true;
    }

    /// Gives exactly one reply for each command.
    pub async fn exchange(&mut self, commands: &[Cmd], deadline: &Deadline) -> Result<Vec<Value>, Fault> {
        let mut request = Vec::new();
        commands.iter().for_each(|command| command.write_packed_command(&mut request));
        self.exchange_packed(&request, commands.len(), deadline).await
    }

    pub async fn exchange_packed(
        &mut self,
        request: &[u8],
        commands: usize,
        deadline: &Deadline,
    ) -> Result<Vec<Value>, Fault> {
        let replies = deadline.wait(self.send_and_read(request, commands)).await??;
        // A failover has made it a replica.
        self.is_spent |=
            replies.iter().filter_map(refusal).any(|it| it.contains("READONLY") || it.starts_with("MASTERDOWN"));
        Ok(replies)
    }

    async fn send_and_read(&mut self, request: &[u8], commands: usize) -> Result<Vec<Value>, Fault> {
        self.stream.write_all(request).await?;
        self.stream.flush().await?;

        let unread = |why: &str| Fault::HungUp(format!("{why}; what was sent may have taken effect"));
        let foreign = |_| unread("the reply does not follow Redis's protocol, or is nested more than 100 deep");
        let mut reader = (&mut self.stream).take(self.server.max_reply as u64);
        let mut replies = Vec::with_capacity(commands);
        while replies.len() < commands {
            match read_reply(&mut reader).await? {
                Some(reply) => replies.push(parse_redis_value(&reply).map_err(foreign)?),
                None if reader.limit() == 0 => return Err(unread(&self.server.too_large())),
                None => return Err(Fault::Lost("the server closed the connection".to_owned())),
            }
        }
        Ok(replies)
    }
}

/// Returns the bytes of one reply, or `None` if the input ends first.
///
/// An error may quote a caller's bytes, and the parser insists on UTF-8, so each line is made valid on the way.
async fn read_reply(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let (mut reply, mut line, mut values) = (Vec::new(), Vec::new(), 1_u64);
    while values > 0 {
        line.clear();
        reader.read_until(b'\n', &mut line).await?;
        let [kind, count @ .., b'\n'] = &line[..] else { return Ok(None) };
        reply.extend(String::from_utf8_lossy(&line).as_bytes());
        values -= 1;
        match (kind, str::from_utf8(count).ok().and_then(|it| it.trim_end().parse::<u32>().ok())) {
            (b'*', Some(count)) => values += u64::from(count),
            (b'$', Some(length)) => {
                let length = u64::from(length) + 2;
                if (reader.take(length).read_to_end(&mut reply).await? as u64) < length {
                    return Ok(None);
                }
            }
            _ => {}
        }
    }
    Ok(Some(reply))
}

fn refusal(reply: &Value) -> Option<String> {
    if let Value::ServerError(error) = reply { Some(text_of(error)) } else { None }
}

/// A server that does not let this user run `PING` has answered all the same.
fn refusal_of_ping(reply: &Value) -> Option<String> {
    refusal(reply).filter(|text| !text.starts_with("NOPERM") && !text.starts_with("ERR unknown command"))
}

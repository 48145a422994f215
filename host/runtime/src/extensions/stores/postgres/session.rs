//! Calls on a connection that has signed in. None leaves a transaction, or anything else, for the next.

use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::pool::VersionId;
use postgres_protocol::escape::escape_literal;
use postgres_protocol::message::frontend;
use tokio_postgres::config::TargetSessionAttrs;

use super::settings::Settings;
use super::sql::{DatabaseError, Error, Value};
use super::statements::Statements;
use super::taint::Taint;
use super::wire::{FOREIGN, GRACE, Reply, Rows, Status, Wire, dismissed};
use crate::extensions::stores::config::Config;
use crate::extensions::stores::server::{self, Address, Deadline, Fault, Server};

/// Values cross as text, and are parsed in these forms.
const FORMS: &str =
    "set client_encoding = 'UTF8'; set datestyle = iso; set extra_float_digits = 3; set bytea_output = hex;";
/// What `DISCARD ALL` does, but for prepared statements and their plans.
const RESET: &str = "reset all; close all; set session authorization default; reset role; unlisten *; \
    select pg_catalog.pg_advisory_unlock_all(); discard temp; discard sequences;";

/// The SQLSTATEs of a statement that cannot run inside a transaction, such as `VACUUM`.
const NEEDS_NO_TRANSACTION: [&str; 2] = ["25001", "2D000"];
const READ_ONLY: &str = "25006";

pub(super) enum Request {
    Statement(String, Vec<Value>, Rows),
    Script(String),
    Begin,
    Commit,
}

pub(in crate::extensions::stores) struct Session {
    wire: Wire,
    statements: Statements,
    /// Each transaction may then have another of the server's sessions, with whatever was left in that.
    is_pooled: bool,
    /// Makes the session as it was at first.
    reset: String,
    /// What the calls since the last reset may have left, and who made them.
    taint: Taint,
    caller: Option<VersionId>,
    is_spent: bool,
}

impl server::Session for Session {
    const SERVER: &str = "PostgreSQL";
    type Settings = Settings;

    fn settings(config: Config<'_>, name: &str) -> Result<(Settings, Option<Duration>), String> {
        Settings::read(config, name)
    }

    /// Unless the URL says otherwise, it prefers a server that can write, so that it follows a failover.
    async fn open(server: &Arc<Server<Settings>>) -> Result<Self, Fault> {
        let (addresses, wanted) = (&server.settings.addresses, server.settings.driver.get_target_session_attrs());
        let (deadline, mut standby, mut faults) = (Deadline::new(server.connect_timeout), None, Vec::new());
        for (tried, address) in addresses.iter().enumerate() {
            let fault = match Self::open_at(server, address, &deadline.share(addresses.len() - tried)).await {
                Ok((session, can_write)) if can_write != (wanted == TargetSessionAttrs::ReadOnly) => {
                    return Ok(session);
                }
                Ok((session, _)) => {
                    standby = standby.or(Some(session)).filter(|_| wanted == TargetSessionAttrs::Any);
                    "it does not fit target_session_attrs".to_owned()
                }
                Err(fault) => fault.to_string(),
            };
            faults.push(fault);
        }
        standby.ok_or_else(|| Fault::Lost(faults.join("; ")))
    }

    async fn check(&mut self) -> Result<Result<(), String>, Fault> {
        // A check that is late closes the connection, which must not cost a transaction.
        if self.wire.status == Status::Idle {
            self.require("", &Deadline::new(self.wire.server.connect_timeout)).await?;
        }
        Ok(Ok(()))
    }

    /// A transaction must learn that its connection is lost, and never move to another.
    fn is_quiet(&mut self) -> bool {
        self.wire.status != Status::Idle || self.wire.is_quiet()
    }

    fn is_spent(&self) -> bool {
        self.is_spent && self.wire.status == Status::Idle
    }
}

impl Session {
    /// Also returns whether it can write.
    async fn open_at(
        server: &Arc<Server<Settings>>,
        address: &Address,
        deadline: &Deadline,
    ) -> Result<(Self, bool), Fault> {
        let (wire, name) =
            (Wire::open(server, address, deadline).await?, server.settings.driver.get_application_name());
        let reset = format!("{RESET} {FORMS} set application_name = {};", escape_literal(name.unwrap_or_default()));
        let statements = Statements::new(server.settings.statement_cache);
        let mut this =
            Self { wire, statements, is_pooled: false, reset, taint: Taint::None, caller: None, is_spent: false };
        let ask = format!("{FORMS} select pg_backend_pid(), not current_setting('transaction_read_only')::bool");
        let rows = this.require(&ask, deadline).await?.table.rows;
        let Some([Value::Integer(process), Value::Boolean(can_write)]) = rows.first().map(Vec::as_slice) else {
            return Err(Fault::Lost(FOREIGN.to_owned()));
        };
        // A pooler makes up the keys that it gives out.
        this.is_pooled = *process != i64::from(this.wire.key.process);
        Ok((this, *can_write))
    }

    /// Runs a request outside any transaction.
    pub(super) async fn alone(
        &mut self,
        caller: VersionId,
        request: Request,
        deadline: &Deadline,
    ) -> Result<Reply, Fault> {
        if self.caller.replace(caller).is_some_and(|last| last != caller) && !self.is_pooled {
            self.taint = self.taint.max(Taint::State);
        }
        self.clean(deadline).await?;
        let mut reply = match &request {
            Request::Begin => return self.begin(deadline).await,
            Request::Script(sql) if self.is_pooled => return self.pooled_script(sql, deadline).await,
            Request::Statement(..) if self.is_pooled => self.pooled_statement(&request, deadline).await?,
            _ => self.run(&request, deadline).await?,
        };
        self.refuse_if_open(&mut reply);
        self.tidy().await;
        Ok(reply)
    }

    /// Runs a request in the open transaction, and never outside it.
    pub(super) async fn within(&mut self, request: Request, deadline: &Deadline) -> Result<Reply, Fault> {
        let reply = match self.wire.status {
            Status::Idle => {
                Reply::invalid("a missed deadline, or one of its own statements, has ended the transaction")
            }
            _ => self.run(&request, deadline).await?,
        };
        if matches!(request, Request::Commit) || deadline.is_abandoned() {
            self.tidy().await;
        }
        Ok(reply)
    }

    /// Rolls back and resets, as far as is needed. If that fails the connection is closed, which does both.
    pub(super) async fn tidy(&mut self) {
        if self.clean(&Deadline::new(self.wire.server.connect_timeout)).await.is_err() {
            (self.is_spent, self.wire.status) = (true, Status::Idle);
        }
    }

    pub(super) async fn terminate(mut self) {
        let goodbye = |request: &mut _| {
            frontend::terminate(request);
            Ok(())
        };
        // A server that cannot hear this has ended the session already.
        _ = self.wire.send(goodbye, 0, &Deadline::new(GRACE)).await;
    }

    async fn run(&mut self, request: &Request, deadline: &Deadline) -> Result<Reply, Fault> {
        let reply = match request {
            Request::Statement(sql, parameters, rows) => {
                let may_name = !self.is_pooled && self.taint < Taint::Anything;
                let (reply, taint) =
                    self.statements.run(&mut self.wire, (sql, parameters, *rows), may_name, deadline).await?;
                self.taint = self.taint.max(taint);
                reply
            }
            Request::Script(sql) => {
                self.taint = Taint::Anything;
                self.wire.script(sql, Rows::Discard, deadline).await?
            }
            Request::Begin => self.begin(deadline).await?,
            Request::Commit => self.commit(deadline).await?,
        };
        // After a failover, the next connection may reach the new primary.
        self.is_spent |= reply.code() == Some(READ_ONLY);
        Ok(reply)
    }

    async fn begin(&mut self, deadline: &Deadline) -> Result<Reply, Fault> {
        let sql = if self.is_pooled { &format!("begin; {} commit; begin", self.reset) } else { "begin" };
        let reply = self.wire.script(sql, Rows::Discard, deadline).await?;
        if reply.error.is_some() {
            self.tidy().await;
        }
        Ok(reply)
    }

    async fn commit(&mut self, deadline: &Deadline) -> Result<Reply, Fault> {
        // The server would take a COMMIT here, roll back, and call that a success.
        if self.wire.status == Status::Failed {
            let (code, message) =
                ("25P02".into(), "the transaction was rolled back, because a statement in it had failed".into());
            return Ok(Reply::new(Some(Error::Database(DatabaseError {
                code,
                message,
                detail: None,
                hint: None,
                constraint: None,
            }))));
        }
        // A pooler takes the session away at the end of the request that commits. A deferred constraint must fail before that.
        let sql = match self.is_pooled && self.taint != Taint::None {
            true => &format!("set constraints all immediate; commit; {}", self.cleaning()),
            false => "commit",
        };
        let mut reply = self.wire.script(sql, Rows::Discard, deadline).await?;
        if self.is_pooled && reply.error.is_none() {
            self.taint = Taint::None;
        }
        reply.error.take_if(|_| reply.has_committed);
        Ok(reply)
    }

    /// A transaction keeps one session from the reset before the statement to the one after it.
    async fn pooled_statement(&mut self, request: &Request, deadline: &Deadline) -> Result<Reply, Fault> {
        let begun = self.begin(deadline).await?;
        if begun.error.is_some() {
            return Ok(begun);
        }
        let mut reply = self.run(request, deadline).await?;
        if reply.code().is_some_and(|code| NEEDS_NO_TRANSACTION.contains(&code)) {
            self.clean(deadline).await?;
            return self.run(request, deadline).await;
        } else if self.wire.status == Status::InTransaction && !reply.has_begun && !deadline.is_abandoned() {
            reply.error = self.commit(deadline).await?.error.or(reply.error);
        }
        Ok(reply)
    }

    /// A script may have transactions of its own. A pooler keeps one session for requests that are sent together.
    async fn pooled_script(&mut self, sql: &str, deadline: &Deadline) -> Result<Reply, Fault> {
        let scripts = [&self.reset, sql, &format!("rollback; deallocate all; {}", self.reset)];
        let write = |request: &mut _| scripts.iter().try_for_each(|script| frontend::query(script, request));
        if let Some(unsent) = self.wire.send(write, scripts.len(), deadline).await? {
            return Ok(unsent);
        }
        self.wire.reply(Rows::Discard, deadline).await?;
        let mut reply = self.wire.reply(Rows::Discard, deadline).await?;
        self.refuse_if_open(&mut reply);
        self.is_spent |= reply.code() == Some(READ_ONLY);
        if self.wire.reply(Rows::Discard, &Deadline::new(self.wire.server.connect_timeout)).await.is_err() {
            (self.is_spent, self.wire.status) = (true, Status::Idle);
        }
        Ok(reply)
    }

    fn refuse_if_open(&self, reply: &mut Reply) {
        if self.wire.status != Status::Idle && reply.error.is_none() {
            *reply = Reply::invalid("a transaction was left open, and has been rolled back: use the function `begin`");
        }
    }

    async fn clean(&mut self, deadline: &Deadline) -> Result<(), Fault> {
        if self.wire.status != Status::Idle || self.taint != Taint::None {
            let sql = format!("{}{}", if self.wire.status == Status::Idle { "" } else { "rollback;" }, self.cleaning());
            self.require(&sql, deadline).await?;
            if std::mem::replace(&mut self.taint, Taint::None) == Taint::Anything {
                self.statements.forget_names();
            }
        }
        Ok(())
    }

    fn cleaning(&self) -> String {
        match self.taint {
            Taint::None => String::new(),
            Taint::State => self.reset.clone(),
            Taint::Anything => format!("{} deallocate all", self.reset),
        }
    }

    /// A session that refuses one of our own requests is of no more use.
    async fn require(&mut self, sql: &str, deadline: &Deadline) -> Result<Reply, Fault> {
        self.wire.script(sql, Rows::Keep, deadline).await?.into_result().map_err(|error| match error {
            _ if deadline.is_abandoned() => Fault::HungUp("the caller has given up".to_owned()),
            Error::Database(error) => dismissed(&error.message, &error.code),
            Error::Invalid(message) | Error::Unavailable(message) => Fault::Lost(message),
        })
    }
}

//! Choosing the types of a statement's parameters, and remembering which statements the server has prepared.

use std::collections::HashMap;
use std::io;

use bytes::BytesMut;
use postgres_protocol::Oid;
use postgres_protocol::message::frontend::{self, BindError};
use tokio_postgres::types::Type;

use super::sql::{Column, Value};
use super::taint::{Taint, first_word};
use super::value::{self, ColumnType};
use super::wire::{Reply, Rows, Status, Wire};
use crate::extensions::stores::server::{Deadline, Fault};

/// A longer statement is nearly always built for one use.
const LONGEST_KEPT: usize = 64 * 1024;
/// How many parameters are given their own types one by one, when they cannot all have them.
const MOST_TRIED: usize = 32;
const CANCELLED: &str = "57014";

pub(super) struct Statements {
    capacity: usize,
    plans: HashMap<String, Plan>,
    /// Forgotten here, and to be closed on the server with the next request.
    retired: Vec<String>,
    /// Counts uses, and names statements.
    clock: u64,
}

/// How to run one statement with values of some types.
struct Plan {
    /// The [`own_type`](value::own_type) of each value that it was made for.
    made_for: Vec<Oid>,
    /// 0 leaves a type to the server.
    declared: Vec<Oid>,
    /// A prepared statement keeps the types that it began with. This says that no value would be changed by passing through those.
    may_be_named: bool,
    /// Its name on the server, or empty.
    name: String,
    /// Those of the statement of that name. The server refuses to run it once they have changed.
    columns: Option<(Vec<Column>, Vec<ColumnType>)>,
    taint: Taint,
    last_used: u64,
}

impl Plan {
    fn fits(&self, parameters: &[Value]) -> bool {
        let fits = |(value, made_for): (&Value, &Oid)| [0, *made_for].contains(&value::own_type(value));
        self.made_for.len() == parameters.len() && parameters.iter().zip(&self.made_for).all(fits)
    }
}

impl Statements {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, plans: HashMap::new(), retired: Vec::new(), clock: 0 }
    }

    /// The server has dropped them all.
    pub fn forget_names(&mut self) {
        self.retired.clear();
        self.plans.values_mut().for_each(|plan| plan.name.clear());
    }

    pub async fn run(
        &mut self,
        wire: &mut Wire,
        (sql, parameters, rows): (&str, &[Value], Rows),
        may_name: bool,
        deadline: &Deadline,
    ) -> Result<(Reply, Taint), Fault> {
        let is_kept = self.capacity > 0 && sql.len() <= LONGEST_KEPT;
        // In a transaction there is no second try for one that a migration has made stale.
        let may_name = may_name && is_kept && wire.status == Status::Idle;
        loop {
            self.clock += 1;
            let known = self.plans.remove_entry(sql);
            let is_known = known.as_ref().is_some_and(|(_, plan)| plan.fits(parameters));
            let (key, mut plan) = match known {
                Some(known) if is_known => known,
                other => {
                    self.retire(other.map(|(_, plan)| plan));
                    match Box::pin(plan(wire, sql, parameters, is_kept, deadline)).await? {
                        Ok(plan) => (sql.to_owned(), plan),
                        Err(refusal) => return Ok((refusal, Taint::None)),
                    }
                }
            };
            let is_named = may_name && plan.may_be_named;
            let needs_parse = !is_named || plan.name.is_empty();
            if is_named && needs_parse {
                (plan.name, plan.columns) = (format!("cotillion_{}", self.clock), None);
            }
            if is_kept && self.plans.len() >= self.capacity {
                let oldest = self.plans.iter().min_by_key(|(_, plan)| plan.last_used).map(|(sql, _)| sql.clone());
                let oldest = oldest.and_then(|sql| self.plans.remove(&sql));
                self.retire(oldest);
            }
            let (name, parse) =
                (if is_named { &*plan.name } else { "" }, needs_parse.then_some((sql, &plan.declared[..])));
            let (mut reply, taint) = (Reply::new(None), plan.taint);
            let columns = plan.columns.as_ref().filter(|_| is_named && rows == Rows::Keep);
            let describes = rows == Rows::Keep && columns.is_none();
            if let Some(columns) = columns {
                (reply.table.columns, reply.types) = columns.clone();
            }
            let write = |request: &mut _| encode(&mut self.retired, name, parse, describes, parameters, request);
            let reply = match wire.send(write, 1, deadline).await? {
                Some(unsent) => unsent,
                None => wire.complete(reply, rows, deadline).await?,
            };
            if describes && is_named && reply.error.is_none() {
                plan.columns = Some((reply.table.columns.clone(), reply.types.clone()));
            }
            if reply.is_bound && is_kept {
                self.plans.insert(key, Plan { last_used: self.clock, ..plan });
                return Ok((reply, taint));
            }
            self.retire(Some(plan));
            // Nothing has run, and outside a transaction nothing is spoilt.
            if !(is_known && wire.status == Status::Idle && reply.code().is_some_and(|code| code != CANCELLED)) {
                return Ok((reply, taint));
            }
        }
    }

    fn retire(&mut self, plan: Option<Plan>) {
        self.retired.extend(plan.map(|plan| plan.name).filter(|name| !name.is_empty()));
    }
}

/// The server infers each type as for a quoted literal, and so takes a value as text where nothing says otherwise:
/// `$1 < $2` would put 10 before 9. Those that it takes so get their own types, as far as the statement allows.
async fn plan(
    wire: &mut Wire,
    sql: &str,
    parameters: &[Value],
    is_kept: bool,
    deadline: &Deadline,
) -> Result<Result<Plan, Reply>, Fault> {
    let (made_for, taint): (Vec<_>, _) = (parameters.iter().map(value::own_type).collect(), Taint::of(sql));
    let declared = made_for.iter().map(|own| if *own == Type::BYTEA.oid() { *own } else { 0 }).collect();
    let may_be_named = parameters.is_empty() && taint < Taint::Anything;
    let mut plan = Plan { made_for, declared, may_be_named, name: String::new(), columns: None, taint, last_used: 0 };
    // A timestamp that is stored as text must keep its form.
    let is_query = ["select", "values"].iter().any(|word| first_word(sql).eq_ignore_ascii_case(word));
    let differs_as_text = |value: &Value| match value {
        Value::Boolean(_) | Value::Integer(_) | Value::Float(_) | Value::Decimal(_) => true,
        Value::Timestamp(_) => is_query,
        _ => false,
    };
    if parameters.is_empty() || !is_kept && !parameters.iter().any(differs_as_text) {
        return Ok(Ok(plan));
    }
    let inferred = describe(wire, sql, &plan.declared, deadline).await?;
    if inferred.error.is_some() {
        return Ok(Err(inferred));
    }
    let inferred = || parameters.iter().zip(inferred.parameters.iter().copied());
    plan.may_be_named = taint < Taint::Anything && inferred().all(|(value, ty)| value::is_kept_whole(value, ty));
    let as_text = inferred().enumerate().filter(|(_, (value, ty))| *ty == Type::TEXT.oid() && differs_as_text(value));
    let doubtful: Vec<_> = as_text.map(|(index, _)| index).collect();
    if !doubtful.is_empty() && !try_own_types(wire, sql, &mut plan, &doubtful, deadline).await? {
        for index in doubtful.chunks(1).filter(|_| (2..=MOST_TRIED).contains(&doubtful.len())) {
            try_own_types(wire, sql, &mut plan, index, deadline).await?;
        }
    }
    Ok(Ok(plan))
}

/// Declares the parameters at these places, if the server accepts that.
async fn try_own_types(
    wire: &mut Wire,
    sql: &str,
    plan: &mut Plan,
    places: &[usize],
    deadline: &Deadline,
) -> Result<bool, Fault> {
    let (mut declared, is_within) = (plan.declared.clone(), wire.status == Status::InTransaction);
    places.iter().for_each(|place| declared[*place] = plan.made_for[*place]);
    if is_within {
        wire.script("savepoint cotillion", Rows::Discard, deadline).await?;
    }
    let is_accepted = describe(wire, sql, &declared, deadline).await?.error.is_none();
    if is_within {
        wire.script("rollback to cotillion; release cotillion", Rows::Discard, deadline).await?;
    }
    if is_accepted {
        plan.declared = declared;
    }
    Ok(is_accepted)
}

async fn describe(wire: &mut Wire, sql: &str, declared: &[Oid], deadline: &Deadline) -> Result<Reply, Fault> {
    let write = |request: &mut _| {
        frontend::parse("", sql, declared.iter().copied(), request)?;
        frontend::describe(b'S', "", request)?;
        frontend::sync(request);
        Ok(())
    };
    wire.exchange(write, Rows::Discard, deadline).await
}

/// All the messages that run one statement, for a single round trip.
fn encode(
    retired: &mut Vec<String>,
    name: &str,
    parse: Option<(&str, &[Oid])>,
    describes: bool,
    parameters: &[Value],
    request: &mut BytesMut,
) -> io::Result<()> {
    retired.iter().try_for_each(|name| frontend::close(b'S', name, request))?;
    if let Some((sql, types)) = parse {
        frontend::parse(name, sql, types.iter().copied(), request)?;
    }
    let formats = parameters.iter().map(value::format);
    frontend::bind("", name, formats, parameters, |value, out| Ok(value::encode(value, out)), [], request).map_err(
        |error| match error {
            BindError::Conversion(error) => io::Error::other(error),
            BindError::Serialization(error) => error,
        },
    )?;
    if describes {
        frontend::describe(b'P', "", request)?;
    }
    frontend::execute("", 0, request)?;
    frontend::sync(request);
    retired.clear();
    Ok(())
}

//! Untyped calls, between any two components.

use std::fmt;
use std::sync::Arc;

use cotillion_lifecycle::pool::Kind;
use futures::future::BoxFuture;

use super::{CallSpan, Wiring, message_limit};
use crate::component::{CallError, Component, Target, Unanswered, answer, enter, run};
use crate::instance::{CallContext, Caller, Deadline, Definition, Export, Guest, Job, Lease, Subject};
use crate::sets;
use crate::telemetry::Trace;
use crate::value::Bounded;

/// A longer operation is not named in errors.
const LONGEST_SHOWN: usize = 64;

/// How Wasm and native components reach each other. It stays good across restarts and reloads.
///
/// A Wasm component's value is a `Handle`, so a native one takes it with `context.get::<Handle>(name)`.
/// A native component that is to be called by guests returns [`Handle::native`] from its start.
#[derive(Clone)]
pub struct Handle(Callee);

#[derive(Clone)]
enum Callee {
    Hosted(Arc<Component>),
    Native { value: Option<String>, answer: Arc<Answer> },
}

type Answer = dyn Fn(String, Vec<u8>) -> BoxFuture<'static, Result<Vec<u8>, String>> + Send + Sync;

pub(super) type Callable = Export<(String, Vec<u8>), Reply>;
type Reply = (Result<Bounded<Vec<u8>>, Bounded<String>>,);

impl Handle {
    /// Shows guests `value`, and has `answer` take each call's operation and payload.
    /// Its future is dropped if the caller dies or reaches its deadline.
    pub fn native<F>(value: Option<String>, answer: impl Fn(String, Vec<u8>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<u8>, String>> + Send + 'static,
    {
        Self(Callee::Native { value, answer: Arc::new(move |operation, payload| Box::pin(answer(operation, payload))) })
    }

    pub(crate) fn hosted(component: Arc<Component>) -> Self {
        Self(Callee::Hosted(component))
    }

    /// What the component's latest start returned.
    pub fn value(&self) -> Option<String> {
        match &self.0 {
            Callee::Hosted(component) => component.serving()?.value.lock().clone(),
            Callee::Native { value, .. } => value.clone(),
        }
    }

    /// Calls the component's `callable` export. If the future is dropped, a call that has begun still finishes.
    pub async fn call(&self, operation: impl Into<String>, payload: impl Into<Vec<u8>>) -> Result<Vec<u8>, CallError> {
        let context = CallContext::new(Kind::Call, "a call", Deadline::Limit("a call"), Trace::default());
        self.call_in(context, operation.into(), payload.into()).await
    }

    pub(crate) async fn call_in(
        &self,
        context: Box<CallContext>,
        operation: String,
        payload: Vec<u8>,
    ) -> Result<Vec<u8>, CallError> {
        match &self.0 {
            Callee::Native { answer, .. } => {
                let (_waiting, answer) = (context.caller.clone().map(Caller::wait), answer(operation, payload));
                match context.due {
                    Some(due) => tokio::time::timeout_at(due.into(), answer).await.map_err(|_| CallError::TimedOut)?,
                    None => answer.await,
                }
                .map_err(CallError::Failed)
            }
            Callee::Hosted(component) => {
                let callee =
                    component.serving().ok_or_else(|| CallError::Unavailable("the component is gone".to_owned()))?;
                call_by_handle(&callee, context, operation, payload).await
            }
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

/// Calls the component of which `callee` is a version.
pub(crate) async fn call_by_handle(
    callee: &Definition,
    mut context: Box<CallContext>,
    operation: String,
    payload: Vec<u8>,
) -> Result<Vec<u8>, CallError> {
    callable(callee).ok_or(CallError::NotCallable)?;
    let measure = begin(callee, &mut context, &operation);
    let outcome = match check_size(callee, &context, &operation, &payload) {
        Ok(()) => match enter(Target::Component(callee), &mut context).await {
            Ok(lease) => deliver(callee, lease, context, (operation, payload)).await,
            Err(unanswered) => Err(unanswered),
        },
        Err(unanswered) => Err(unanswered),
    };
    measure.finish(&callee.log.counters, &outcome);
    outcome?
}

/// Calls a member of the set of which `set` is a version.
pub(crate) async fn call_member_by_handle(
    (set, member): (&Definition, &str),
    mut context: Box<CallContext>,
    operation: String,
    payload: Vec<u8>,
) -> Result<Vec<u8>, CallError> {
    check_size(set, &context, &operation, &payload)?;
    let measure = begin(set, &mut context, &operation);
    let (counters, outcome) = match sets::enter(set, member, &mut context).await {
        Ok((_set, callee, lease)) => {
            let outcome = match check_size(&callee, &context, &operation, &payload) {
                Ok(()) => deliver(&callee, lease, context, (operation, payload)).await,
                Err(unanswered) => Err(unanswered),
            };
            (callee.log.counters.clone(), outcome)
        }
        Err((counters, unanswered)) => (counters, Err(unanswered)),
    };
    measure.finish(&counters, &outcome);
    outcome?
}

fn callable(definition: &Definition) -> Option<Callable> {
    definition.get::<Wiring>()?.callable
}

#[inline]
fn begin(callee: &Definition, context: &mut CallContext, operation: &str) -> CallSpan {
    let measure = CallSpan::begin(callee, context, || "call".to_owned());
    measure.span.set("cotillion.operation", || callee.log.clean(operation));
    measure
}

#[inline]
fn check_size(callee: &Definition, context: &CallContext, operation: &str, payload: &[u8]) -> Result<(), Unanswered> {
    let limit = message_limit(callee, context);
    if (operation.len() + payload.len()) as u64 <= limit { Ok(()) } else { Err(Unanswered::too_large(callee, limit)) }
}

#[inline]
async fn deliver(
    callee: &Definition,
    lease: Lease,
    mut context: Box<CallContext>,
    params: (String, Vec<u8>),
) -> Result<Result<Vec<u8>, CallError>, Unanswered> {
    let Some(export) = callable(&lease.instance.definition) else { return Ok(Err(CallError::NotCallable)) };
    if params.0.len() <= LONGEST_SHOWN {
        context.subject = Subject::Operation(params.0.as_str().into());
    }
    let limit = message_limit(callee, &context);
    match answer(callee, lease, context, |lease, call| run(lease, call, Delivery(export, params))).await? {
        (Ok(Bounded(Some(answer))),) if answer.len() as u64 <= limit => Ok(Ok(answer)),
        (Err(Bounded(Some(error))),) if error.len() as u64 <= limit => Ok(Err(CallError::Failed(error))),
        _ => Err(Unanswered::too_large(callee, limit)),
    }
}

/// A call inside its callee's instance.
struct Delivery(Callable, (String, Vec<u8>));

impl Job<Reply> for Delivery {
    fn run(self, guest: &mut Guest<'_>) -> impl Future<Output = wasmtime::Result<Reply>> + Send {
        guest.call(self.0, self.1)
    }
}

//! Untyped calls, between any two components.

use std::fmt;
use std::sync::Arc;

use cotillion_lifecycle::pool::Kind;
use futures::future::BoxFuture;

use super::{Measure, Wiring, message_limit};
use crate::component::{CallError, Component, Target, Unanswered, answer, enter, run};
use crate::instance::{CallContext, Caller, Deadline, Definition, Export, Guest, Job, Subject};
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
    let callable = |definition: &Definition| definition.get::<Wiring>()?.callable;
    callable(callee).ok_or(CallError::NotCallable)?;
    let (measure, limit) =
        (Measure::begin(callee, &mut context, || "call".to_owned()), message_limit(callee, &context));
    measure.span.set("cotillion.operation", || callee.log.clean(&operation));
    let fits = |size: usize| size as u64 <= limit;
    let outcome = 'call: {
        if !fits(operation.len() + payload.len()) {
            break 'call Err(Unanswered::too_large(callee, limit));
        }
        let lease = match enter(Target::Component(callee), &mut context).await {
            Ok(lease) => lease,
            Err(unanswered) => break 'call Err(unanswered),
        };
        let Some(export) = callable(&lease.instance.definition) else { break 'call Ok(Err(CallError::NotCallable)) };
        if operation.len() <= LONGEST_SHOWN {
            context.subject = Subject::Operation(operation.as_str().into());
        }
        match answer(callee, lease, context, |lease, call| run(lease, call, Delivery(export, (operation, payload))))
            .await
        {
            Ok((Ok(Bounded(Some(answer))),)) if fits(answer.len()) => Ok(Ok(answer)),
            Ok((Err(Bounded(Some(error))),)) if fits(error.len()) => Ok(Err(CallError::Failed(error))),
            Ok(_) => Err(Unanswered::too_large(callee, limit)),
            Err(unanswered) => Err(unanswered),
        }
    };
    measure.finish(callee, &outcome);
    outcome?
}

/// A call inside its callee's instance.
struct Delivery(Callable, (String, Vec<u8>));

impl Job<Reply> for Delivery {
    fn run(self, guest: &mut Guest<'_>) -> impl Future<Output = wasmtime::Result<Reply>> + Send {
        guest.call(self.0, self.1)
    }
}

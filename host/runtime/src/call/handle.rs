//! Untyped calls, between any two components.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::{CallError, Caller, Unanswered, any_instance};
use crate::instance::{Door, Errand, Job, Purpose};
use crate::program::{CallAnswer, Export};
use crate::value::Bounded;
use crate::version::{Slot, Version};

/// How Wasm and native components reach each other. It stays good across restarts and reloads.
///
/// A Wasm component's value is a `Handle`, so a native one takes it with `context.get::<Handle>(name)`.
/// A native component that is to be called by guests returns [`Handle::native`] from its start.
#[derive(Clone)]
pub struct Handle(Target);

#[derive(Clone)]
enum Target {
    Wasm(Arc<Slot>),
    Native { value: Option<String>, answer: Arc<Answer> },
}

type Answer = dyn Fn(String, Vec<u8>) -> BoxFuture<'static, Result<Vec<u8>, String>> + Send + Sync;

impl Handle {
    /// Shows guests `value`, and has `answer` take each call's operation and payload.
    /// Its future is dropped if the caller dies.
    pub fn native<F>(value: Option<String>, answer: impl Fn(String, Vec<u8>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<u8>, String>> + Send + 'static,
    {
        Self(Target::Native { value, answer: Arc::new(move |operation, payload| Box::pin(answer(operation, payload))) })
    }

    pub(crate) fn wasm(slot: Arc<Slot>) -> Self {
        Self(Target::Wasm(slot))
    }

    /// What the component's latest start returned.
    pub fn value(&self) -> Option<String> {
        match &self.0 {
            Target::Wasm(slot) => slot.current()?.value(),
            Target::Native { value, .. } => value.clone(),
        }
    }

    /// Calls the component's `callable` export. If the future is dropped, a call that has begun still finishes.
    pub async fn call(&self, operation: impl Into<String>, payload: impl Into<Vec<u8>>) -> Result<Vec<u8>, CallError> {
        self.call_as(Caller::default(), operation.into(), payload.into()).await
    }

    pub(crate) async fn call_as(
        &self,
        caller: Caller,
        operation: String,
        payload: Vec<u8>,
    ) -> Result<Vec<u8>, CallError> {
        match &self.0 {
            Target::Native { answer, .. } => answer(operation, payload).await.map_err(CallError::Failed),
            Target::Wasm(slot) => {
                let version =
                    slot.current().ok_or_else(|| CallError::Unavailable("the component is gone".to_owned()))?;
                version.call(caller, operation, payload).await
            }
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

impl Version {
    pub async fn call(&self, caller: Caller, operation: String, payload: Vec<u8>) -> Result<Vec<u8>, CallError> {
        if self.program.known.callable.is_none() || !self.kind.takes_calls() {
            return Err(CallError::NotCallable);
        }
        let limit = caller.message_limit(self);
        let (errand, measure) = caller.begin(self, || "call");
        measure.span.set("cotillion.operation", || self.policy.clean(&operation));
        let outcome = self.deliver(errand, limit, operation, payload).await;
        measure.finish(self, &outcome);
        outcome?
    }

    async fn deliver(
        &self,
        errand: Errand,
        limit: u64,
        operation: String,
        payload: Vec<u8>,
    ) -> Result<Result<Vec<u8>, CallError>, Unanswered> {
        let fits = |size: usize| size as u64 <= limit;
        if !fits(operation.len() + payload.len()) {
            return Err(Unanswered::too_large(self, limit));
        }
        let lease = any_instance(self, &errand.chain, || self.slot.current()).await;
        let lease = lease.map_err(|refusal| Unanswered::refused(self, refusal))?;
        let Some(export) = lease.instance.version.program.known.callable else {
            return Ok(Err(CallError::NotCallable));
        };
        let answer = lease.run(&Purpose::Call, errand, Delivery(export, (operation, payload))).await;
        match answer.map_err(|death| Unanswered::died(self, &death))?.0 {
            Ok(Bounded(Some(answer))) if fits(answer.len()) => Ok(Ok(answer)),
            Err(Bounded(Some(error))) if fits(error.len()) => Ok(Err(CallError::Failed(error))),
            _ => Err(Unanswered::too_large(self, limit)),
        }
    }
}

/// A call inside its callee's instance.
struct Delivery(Export<(String, Vec<u8>), CallAnswer>, (String, Vec<u8>));

impl Job<CallAnswer> for Delivery {
    fn run(self, door: &mut Door<'_>) -> impl Future<Output = wasmtime::Result<CallAnswer>> + Send {
        door.call(self.0, self.1)
    }
}

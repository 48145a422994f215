//! What one call into an instance carries. A request, a linked call, a hook and a unit of work all have one.

use std::any::Any;
use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::time::Instant;

use cotillion_lifecycle::Cause;
use cotillion_lifecycle::pool::{Borrower, Kind, OperationId, ReservationId, VersionId};
use parking_lot::Mutex;

use super::{Deadline, Definition, Instance, StoreData};
use crate::telemetry::Trace;

/// It is made in a box, since a call moves it through several futures, and copying it there costs a tenth of the call.
pub(crate) struct CallContext {
    pub kind: Kind,
    pub subject: Subject,
    /// When it got its instance, or until then when it was made.
    pub began: Instant,
    /// Its limit in the instance that it enters.
    pub deadline: Deadline,
    /// When its caller stops waiting for it.
    pub due: Option<Instant>,
    pub trace: Trace,
    /// `None` if the host itself, a client or an embedder is calling.
    pub caller: Option<Caller>,
    /// The restart or reload on whose behalf the first call of its chain was made.
    pub operation: Option<OperationId>,
    /// The reservations that its callers hold.
    pub reservations: Box<[ReservationId]>,
    /// Tells it from the other calls in its instance. It is 0 for work with no end, such as a background task.
    pub task: u64,
    /// It has asked to reserve its instance.
    pub has_reserved: bool,
    /// The guest has said that it failed, so what it returns is not its answer.
    pub failure: Option<Box<str>>,
    pub holdings: Option<Box<dyn Holdings>>,
    /// That of the HTTP request which began its chain.
    pub scope: Option<Arc<Scope>>,
}

/// What must not outlast an HTTP request. It is dropped when the request and every call made for it have ended.
#[derive(Default)]
pub(crate) struct Scope(Mutex<Vec<Weak<dyn Scoped>>>);

pub(crate) trait Scoped: Send + Sync {
    fn end(&self);
}

impl Scope {
    pub fn add(&self, scoped: &Arc<impl Scoped + 'static>) {
        let mut all = self.0.lock();
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(scoped) as _);
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.0.get_mut().iter().filter_map(Weak::upgrade).for_each(|scoped| scoped.end());
    }
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub instance: Arc<Instance>,
    /// The call that it is making this one from.
    pub task: u64,
    /// Nothing else in its instance runs until it has its answer.
    pub blocks: bool,
    /// It is past its own limit already, so this wait counts as its own time. Otherwise it could call for ever.
    pub is_late: bool,
}

impl Caller {
    pub fn version(&self) -> VersionId {
        let definition = &self.instance.definition;
        definition.membership.as_ref().map_or(definition.spec.id, |it| it.version)
    }

    pub fn borrower(&self) -> Borrower {
        Borrower { instance: self.instance.id, task: Some(self.task) }
    }

    /// Stops the caller's clock until the guard is dropped.
    pub fn wait(self) -> impl Sized + Send {
        let call = (!self.blocks).then_some(self.task);
        (!self.is_late).then(|| {
            self.instance.clock.set_waiting(call, true);
            scopeguard::guard(self.instance, move |instance| instance.clock.set_waiting(call, false))
        })
    }
}

/// What is being called, in a form that costs little until somebody asks.
#[derive(Clone)]
pub(crate) enum Subject {
    Named(&'static str),
    /// A function, by its place in the callee's template.
    Function(usize),
    /// The operation of a call by handle.
    Operation(Box<str>),
    Other(Arc<dyn Display + Send + Sync>),
}

/// What the host keeps of a call while its context is in the store.
#[derive(Clone)]
pub(crate) struct Summary {
    pub kind: Kind,
    pub began: Instant,
    pub deadline: Deadline,
    pub subject: Subject,
    pub caller: Option<Arc<Instance>>,
}

/// What a call has come to hold of other instances.
pub(crate) trait Holdings: Any + Send + Sync {
    /// The call has ended, so whatever it still holds is kept by its instance.
    fn settle(&mut self, store: &StoreData);
}

impl CallContext {
    #[inline]
    pub fn new(kind: Kind, name: &'static str, deadline: Deadline, trace: Trace) -> Box<Self> {
        let (due, caller, operation, reservations, failure, holdings, scope) = Default::default();
        Box::new(Self {
            kind,
            subject: Subject::Named(name),
            began: Instant::now(),
            deadline,
            due,
            trace,
            caller,
            operation,
            reservations,
            task: 1,
            has_reserved: false,
            failure,
            holdings,
            scope,
        })
    }

    /// For a call that the host makes with no deadline, in no trace.
    pub fn unlimited(kind: Kind, name: &'static str) -> Box<Self> {
        Self::new(kind, name, Deadline::None, Trace::default())
    }

    /// For an async instance's tasks, and for a command that runs until it is stopped.
    pub fn background() -> Box<Self> {
        let mut call = Self::unlimited(Kind::Hook, "the background");
        call.task = 0;
        call
    }

    #[inline]
    pub(super) fn summary(&mut self) -> Summary {
        let (subject, caller) = (std::mem::replace(&mut self.subject, Subject::Named("")), self.caller.as_ref());
        let caller = caller.map(|caller| caller.instance.clone());
        Summary { kind: self.kind, began: self.began, deadline: self.deadline.clone(), subject, caller }
    }
}

impl Summary {
    /// Whether another component or a client asked for it.
    pub fn is_asked(&self) -> bool {
        matches!(self.kind, Kind::Call | Kind::Destructor)
    }

    /// A death in such a call is not counted against the instance.
    pub fn cause(&self) -> Cause {
        if self.is_asked() { Cause::DiedInCall } else { Cause::Died }
    }

    pub fn name(&self, callee: &Definition) -> String {
        callee.log.clean(&match (&self.subject, &callee.template) {
            (Subject::Function(index), Some(template)) => {
                let function = &template.functions[*index];
                match template.program.exports[function.interface].name.base() {
                    "" => function.name.clone(),
                    interface => format!("{interface}.{}", function.name),
                }
            }
            (Subject::Function(_), None) => "a function".to_owned(),
            (Subject::Named(name), _) => (*name).to_owned(),
            (Subject::Operation(operation), _) => format!("the operation {operation:?}"),
            (Subject::Other(subject), _) => subject.to_string(),
        })
    }

    pub fn describe(&self, callee: &Definition) -> String {
        let caller = self.caller.as_ref().map(|caller| format!(", called by {}", caller.name()));
        self.name(callee) + &caller.unwrap_or_default()
    }
}

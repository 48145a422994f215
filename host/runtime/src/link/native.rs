//! Taking a call to the right instance of a native provider.

use std::sync::Arc;

use cotillion_lifecycle::pool::Refusal;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use wasmtime::component::{ComponentNamedList, GuestTaskId, Lift, LinkerInstance, Lower, Resource};
use wasmtime::{AsContextMut, Result, StoreContextMut};

use super::object::{Content, Object};
use super::provider::state_of;
use super::reservation::{Reservation, ReservationGuard};
use super::{CallSpan, Wiring, in_own_task, message_limit};
use crate::component::{CallError, Inline, Target, Unanswered, answer, enter};
use crate::instance::{CallContext, Caller, Definition, Lease, StoreData, Subject};
use crate::value::Proxy;

/// What a function of a built-in provider is told of its call.
pub(crate) struct Call<S> {
    pub state: Arc<S>,
    pub caller: Arc<Definition>,
    /// That of the resource which it was called on, or else empty.
    pub name: Arc<str>,
    /// The most that its answer may take.
    pub limit: u64,
    /// Fires when the caller has died or given up.
    pub abandoned: CancellationToken,
}

/// A new resource, or why there is none.
pub(crate) enum Opened<E> {
    /// One that is no more than its name.
    Name(String),
    /// The instance is reserved for its holder.
    Transaction,
    Failed(E),
}

/// What a native function returns.
pub(crate) trait Answer: Send + Sized + 'static {
    type Results: ComponentNamedList + Lower + 'static;

    fn unanswered(why: CallError) -> Self;
    fn results(self, made: Option<Resource<Proxy>>) -> Self::Results;

    /// Returns `Some` if it has made a resource, with that resource's name if it is not a transaction.
    fn made(&self) -> Option<Option<&str>> {
        None
    }
}

impl<T: Lower + 'static, E: Lower + From<CallError> + 'static> Answer for Result<T, E> {
    type Results = (Self,);

    fn unanswered(why: CallError) -> Self {
        Err(why.into())
    }

    fn results(self, _: Option<Resource<Proxy>>) -> (Self,) {
        (self,)
    }
}

impl Answer for () {
    type Results = ();

    fn unanswered(_: CallError) {}
    fn results(self, _: Option<Resource<Proxy>>) {}
}

impl<E: Lower + From<CallError> + 'static> Answer for Opened<E> {
    type Results = (Result<Resource<Proxy>, E>,);

    fn unanswered(why: CallError) -> Self {
        Self::Failed(why.into())
    }

    fn results(self, made: Option<Resource<Proxy>>) -> Self::Results {
        (if let Self::Failed(error) = self { Err(error) } else { Ok(made.expect("it has made a resource")) },)
    }

    fn made(&self) -> Option<Option<&str>> {
        match self {
            Self::Name(name) => Some(Some(name)),
            Self::Transaction => Some(None),
            Self::Failed(_) => None,
        }
    }
}

/// The parameters of a method.
pub(crate) trait OnResource: ComponentNamedList + Lift + 'static {
    fn receiver(&self) -> &Resource<Proxy>;
}

macro_rules! on_resource {
    ($($rest:ident),*) => {
        impl<$($rest: Lift + 'static),*> OnResource for (Resource<Proxy>, $($rest),*) {
            fn receiver(&self) -> &Resource<Proxy> {
                &self.0
            }
        }
    };
}

on_resource!();
on_resource!(A);
on_resource!(A, B);

pub(super) struct Function<S, P, A> {
    pub name: Arc<String>,
    /// Finds the resource that it is called on.
    pub receiver: Option<fn(&P) -> &Resource<Proxy>>,
    pub body: Box<dyn Fn(Call<S>, P) -> BoxFuture<'static, A> + Send + Sync>,
}

/// A call that has left its caller's store.
struct OutboundCall<P> {
    params: P,
    /// With whether the call owns it.
    receiver: Option<(Arc<Object>, bool)>,
    importer: Arc<Definition>,
    context: Box<CallContext>,
}

/// An answer, and the resource that it has made.
type Delivered<A> = (A, Option<Arc<Object>>);

impl<S: Send + Sync + 'static, P: ComponentNamedList + Lift + 'static, A: Answer> Function<S, P, A> {
    /// Defines it for one importer, given the place of its link and whether it imports it as `async`.
    pub fn define(
        self: Arc<Self>,
        linker: &mut LinkerInstance<'_, StoreData>,
        link: usize,
        is_async: bool,
    ) -> Result<()> {
        let name = self.name.clone();
        if is_async {
            linker.func_wrap_concurrent(&name, move |accessor, params| {
                let function = self.clone();
                Box::pin(async move {
                    let (task, call) = accessor.with(|mut it| function.depart(it.as_context_mut(), params, false))?;
                    let delivered = in_own_task(function.deliver(link, call)).await?;
                    accessor.with(|mut it| arrive(it.data_mut(), task, delivered))
                })
            })
        } else {
            linker.func_wrap_async(&name, move |mut store, params| {
                let function = self.clone();
                Box::new(async move {
                    let (task, call) = function.depart(store.as_context_mut(), params, true)?;
                    let delivered = function.deliver(link, call).await;
                    arrive(store.data_mut(), task, delivered)
                })
            })
        }
    }

    fn depart(
        &self,
        mut store: StoreContextMut<'_, StoreData>,
        params: P,
        blocks: bool,
    ) -> Result<(Option<GuestTaskId>, OutboundCall<P>)> {
        let (task, data) = (StoreData::current_task(&mut store), store.data_mut());
        let receiver = match self.receiver.map(|find| find(&params)) {
            Some(handle) if handle.owned() => Some((data.release(handle.rep())?, true)),
            Some(handle) => Some((data.object(handle.rep())?, false)),
            None => None,
        };
        let (importer, context) = (data.instance.definition.clone(), data.onward(task, blocks, true));
        Ok((task, OutboundCall { params, receiver, importer, context }))
    }

    async fn deliver(self: Arc<Self>, link: usize, call: OutboundCall<P>) -> Delivered<A> {
        let OutboundCall { params, receiver, importer, mut context } = call;
        let (import, unanswered) =
            (&Wiring::of(&importer).imports[link], |why| (A::unanswered(CallError::from(why)), None));
        let provider = match import.provider() {
            Ok(provider) => provider,
            Err(why) => return unanswered(why),
        };
        let measure = CallSpan::begin(&provider, &mut context, || format!("{}.{}", import.interface.base(), self.name));
        let outcome = async {
            let object = receiver.as_ref().map(|(object, _)| &**object);
            let (target, reservation) = target(&provider, object)?;
            let lease = enter(target, &mut context).await?;
            let state = state_of(&lease.instance).ok_or_else(|| Unanswered::refused(&provider, Refusal::Gone))?;
            let (abandoned, limit) = (CancellationToken::new(), message_limit(&provider, &context));
            let name = object.and_then(|it| it.name.clone()).unwrap_or_default();
            let _waiting = abandoned.clone().drop_guard();
            let call = Call { state, caller: importer.clone(), name, limit, abandoned };
            context.subject = Subject::Other(self.name.clone());
            let run = |lease: Lease, context: Box<CallContext>| {
                Inline::new(async move {
                    let (lease, caller, scope) = (lease, context.caller.clone(), context.scope.clone());
                    let answer =
                        lease.instance.execute_native(context, async { (self.body)(call, params).await }).await?;
                    receiver.iter().filter(|(_, is_owned)| *is_owned).for_each(|(object, _)| object.forget());
                    drop((receiver, reservation));
                    let made = answer.made().map(|name| match name {
                        Some(name) => Object::named(&lease.instance, name.into()),
                        None => {
                            let object = transaction(&lease, caller);
                            scope.inspect(|scope| scope.add(&object));
                            object
                        }
                    });
                    Ok((answer, made))
                })
            };
            answer(&provider, lease, context, run).await
        };
        let outcome = outcome.await;
        measure.finish(&provider.log.counters, &outcome);
        outcome.unwrap_or_else(unanswered)
    }
}

/// Which instances can take a call on `object`, and the reservation that lets it in.
fn target<'a>(
    provider: &'a Definition,
    object: Option<&'a Object>,
) -> Result<(Target<'a>, Option<ReservationGuard>), Unanswered> {
    let name = provider.name();
    match object {
        Some(it) if !it.is_native() || !Arc::ptr_eq(&it.home.definition.pool, &provider.pool) => {
            Err(Unanswered::unavailable(format!("this resource is not one that {name} has made")))
        }
        Some(Object { home, reservation: Some(reservation), .. }) => match reservation.begin_use() {
            Some(used) => Ok((Target::Instance(home, Some(reservation.id)), Some(used))),
            None => Err(Unanswered::unavailable(format!(
                "{name} has rolled back this transaction, as its request had ended or it was unused for `limits.hold`"
            ))),
        },
        _ => Ok((Target::Component(provider), None)),
    }
}

/// The loan begins before the lease ends, so the instance is never seen idle in between.
fn transaction(lease: &Lease, caller: Option<Caller>) -> Arc<Object> {
    let reservation = Reservation::begin(&lease.instance, caller.as_ref().map_or("the host", |it| it.instance.name()));
    let object = Object::new(&lease.instance, Content::Transaction, Some(reservation.0.clone()));
    object.lend_to(caller.map(|caller| caller.borrower()));
    object
}

fn arrive<A: Answer>(
    data: &mut StoreData,
    task: Option<GuestTaskId>,
    (answer, made): Delivered<A>,
) -> Result<A::Results> {
    let held = made.map(|object| data.with_call(task, |data, call| data.acquire(object, call)));
    Ok(answer.results(held.transpose()?.map(Resource::new_own)))
}

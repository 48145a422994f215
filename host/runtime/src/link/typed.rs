//! Taking a typed call to the right instance of its provider.

use std::sync::Arc;

use cotillion_lifecycle::pool::Refusal;
use wasmtime::error::Context;
use wasmtime::{AsContextMut, Result};

use super::object::{Content, Object};
use super::reservation::{Reservation, ReservationGuard};
use super::{CallSpan, Wiring, message_limit};
use crate::component::{Target, Unanswered, answer, enter, run};
use crate::instance::{CallContext, Definition, Guest, Instance, Job, StoreData, Subject};
use crate::value::{Local, Message};

/// A resource on its way between two stores. Dropping one that is owned runs its destructor.
pub(super) struct ResourceInTransit {
    pub object: Arc<Object>,
    pub owned: bool,
}

pub(super) struct Call {
    /// The place of the interface among the importer's links, and of the function in the interface.
    pub link: usize,
    pub function: usize,
    pub context: Box<CallContext>,
    pub arguments: Message<ResourceInTransit>,
}

/// The instance that made the provider's resources among a call's arguments, and the reservation that they bring.
type Home<'a> = (&'a Instance, Option<ReservationGuard>);

impl Call {
    pub async fn deliver(self, importer: &Definition) -> Result<Message<ResourceInTransit>, Unanswered> {
        let Self { link, function, mut context, mut arguments } = self;
        let import = &Wiring::of(importer).imports[link];
        let provider = import.provider()?;
        if let Some(dispatch) = &import.dispatch {
            return dispatch.deliver(function, &provider, context, arguments).await;
        } else if let Some((_, prefix)) = import.bucket_prefix.as_ref().filter(|(open, _)| *open == function) {
            arguments.prefix_first_text(prefix);
        }
        let measure = CallSpan::begin(&provider, &mut context, || {
            format!("{}.{}", import.interface.base(), import.functions[function].0)
        });
        let outcome = 'call: {
            let (target, reservation) = match home(&arguments, &provider) {
                _ if arguments.size > message_limit(&provider, &context) => {
                    break 'call Err(Unanswered::too_large(&provider, message_limit(&provider, &context)));
                }
                Ok(None) => (Target::Component(&provider), None),
                Ok(Some((home, reservation))) => {
                    (Target::Instance(home, reservation.as_ref().map(|it| it.0.id)), reservation)
                }
                Err(unanswered) => break 'call Err(unanswered),
            };
            let lease = match enter(target, &mut context).await {
                Ok(lease) => lease,
                Err(unanswered) => break 'call Err(unanswered),
            };
            let callee = &lease.instance.definition;
            let Some(function) = callee.template.as_ref().and_then(|template| import.find(function, template)) else {
                break 'call Err(Unanswered::refused(callee, Refusal::Gone));
            };
            let limit = message_limit(callee, &context);
            context.subject = Subject::Function(function);
            let delivery = Delivery { function, arguments, reservation };
            match answer(&provider, lease, context, |lease, call| run(lease, call, delivery)).await.flatten() {
                Ok(result) if result.size > limit => Err(Unanswered::too_large(&provider, limit)),
                result => result,
            }
        };
        measure.finish(&provider.log.counters, &outcome);
        outcome
    }
}

/// A call inside its provider's instance.
pub(super) struct Delivery {
    pub function: usize,
    pub arguments: Message<ResourceInTransit>,
    pub reservation: Option<ReservationGuard>,
}

impl Job<Result<Message<ResourceInTransit>, Unanswered>> for Delivery {
    async fn run(self, guest: &mut Guest<'_>) -> Result<Result<Message<ResourceInTransit>, Unanswered>> {
        let (template, mut borrowed) = (guest.instance.definition.template.as_ref(), Borrowed::default());
        let function = &template.context("a guest has a template")?.functions[self.function];
        let arguments = guest.with(|mut store, call| {
            StoreData::fit_handles(store.as_context_mut());
            bring_in(store.data_mut(), call, self.arguments, &mut borrowed)
        })?;
        let result = guest.call_linked(function, arguments).await?;
        guest.with(|mut store, call| {
            let result = take_out(store.data_mut(), call, result, &borrowed, self.reservation)?;
            Ok(call.failure.take().map_or(Ok(result), |text| Err(Unanswered::failed(text))))
        })
    }
}

fn home<'a>(arguments: &'a Message<ResourceInTransit>, provider: &Definition) -> Result<Option<Home<'a>>, Unanswered> {
    let theirs = arguments.handles.iter().filter(|it| Arc::ptr_eq(&it.object.home.definition.pool, &provider.pool));
    let Some(home) = theirs.clone().next().map(|first| &first.object.home) else { return Ok(None) };
    // Only the latest reservation of an instance can be in force.
    let latest = theirs.clone().filter_map(|it| it.object.reservation.as_ref()).max_by_key(|it| it.id);
    let reservation = latest.and_then(Reservation::begin_use);
    if theirs.clone().any(|it| it.object.home.is_dead()) {
        Err(Unanswered::refused(provider, Refusal::Gone))
    } else if theirs.clone().any(|it| it.object.is_gone()) {
        let name = provider.name();
        Err(Unanswered::unavailable(format!("{name} has taken back this resource, which was unused for `limits.hold`")))
    } else if theirs.clone().any(|it| it.object.home.id != home.id) {
        Err(Unanswered::unavailable(format!("the call has resources from two instances of {}", provider.name())))
    } else if theirs.clone().any(|it| it.owned && Arc::strong_count(&it.object) > 1) {
        Err(Unanswered::unavailable(format!("a resource of {} is still lent to an unfinished call", provider.name())))
    } else {
        Ok(Some((home, reservation)))
    }
}

/// What a call has borrowed: its home's own objects, or the places of proxies for those of others.
#[derive(Default)]
struct Borrowed {
    objects: Vec<Arc<Object>>,
    proxies: Vec<u32>,
}

fn bring_in(
    data: &mut StoreData,
    call: &mut CallContext,
    arguments: Message<ResourceInTransit>,
    borrowed: &mut Borrowed,
) -> Result<Message<Local>> {
    arguments.map_handles(|ResourceInTransit { object, owned }| {
        Ok(match (object.home.id == data.instance.id, owned) {
            (true, true) => Local::Native(object.give_back().context("a resource is still lent")?),
            (true, false) => {
                Local::Native(Object::borrow(borrowed.objects.push_mut(object)).context("a resource is gone")?)
            }
            (false, true) => Local::Proxy { rep: data.acquire(object, call)?, owned },
            (false, false) => Local::Proxy { rep: *borrowed.proxies.push_mut(data.hold(object)?), owned },
        })
    })
}

fn take_out(
    data: &mut StoreData,
    call: &CallContext,
    result: Message<Local>,
    borrowed: &Borrowed,
    reservation: Option<ReservationGuard>,
) -> Result<Message<ResourceInTransit>> {
    for rep in &borrowed.proxies {
        data.release(*rep)?;
    }
    // What a reserved instance returns is a key to it too, such as the cursor of a transaction.
    let mut reservation = reservation.filter(|it| it.0.is_in_force());
    result.map_handles(|handle| {
        let object = match handle {
            Local::Proxy { rep, .. } => data.release(rep)?,
            Local::Native(resource) => {
                if reservation.is_none() && call.has_reserved && data.reservations > 0 {
                    let holder = call.caller.as_ref().map_or("the host", |caller| caller.instance.name());
                    reservation = Some(Reservation::begin(&data.instance, holder));
                }
                Object::new(&data.instance, Content::Guest(resource), reservation.as_ref().map(|it| it.0.clone()))
            }
        };
        // The loan begins before this call's lease ends, so its home is never seen idle in between.
        object.lend_to(call.caller.as_ref().map(|caller| caller.borrower()));
        Ok(ResourceInTransit { object, owned: true })
    })
}

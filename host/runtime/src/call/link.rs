//! Taking a typed call to the right instance of its provider.

use std::sync::Arc;

use wasmtime::error::Context;
use wasmtime::{AsContextMut, Result};

use super::object::Claim;
use super::{Caller, Object, Unanswered, any_instance};
use crate::instance::{Door, Errand, Instance, Job, Purpose, State};
use crate::pool::{Lease, Refusal, Want};
use crate::value::{Local, Message};
use crate::version::{Target, Version};

/// A resource on its way between two stores. Dropping one that is owned runs its destructor.
pub(super) struct Passed {
    pub object: Arc<Object>,
    pub owned: bool,
}

pub(super) struct Call {
    pub slot: usize,
    pub caller: Caller,
    pub arguments: Message<Passed>,
}

/// The instance that made the provider's resources among a call's arguments, and the claim that they bring.
type Home<'a> = (&'a Instance, Option<Arc<Claim>>);

impl Call {
    pub async fn deliver(self, importer: &Version) -> Result<Message<Passed>, Unanswered> {
        let Self { slot, caller, arguments } = self;
        let Target { provider, function } = importer.target(slot);
        let limit = caller.message_limit(&provider);
        let (errand, measure) = caller.begin(&provider, || &provider.program.functions[function].name);
        let outcome = 'call: {
            if arguments.size > limit {
                break 'call Err(Unanswered::too_large(&provider, limit));
            }
            let (lease, claim) = match home(&arguments, &provider) {
                Ok(None) => {
                    (any_instance(&provider, &errand.chain, || Some(importer.target(slot).provider)).await, None)
                }
                Ok(Some((home, claim))) => (Box::pin(enter(home, claim.as_deref(), &errand)).await, claim),
                Err(unanswered) => break 'call Err(unanswered),
            };
            let entered = lease.and_then(|lease| match &lease.instance.version {
                version if Arc::ptr_eq(version, &provider) => Ok((function, lease)),
                other => Ok((importer.function_in(slot, other).ok_or(Refusal::Dead)?, lease)),
            });
            match entered {
                Ok((function, lease)) => {
                    match lease.run(&Purpose::Call, errand, Delivery { function, arguments, claim }).await {
                        Ok(result) if result.size > limit => Err(Unanswered::too_large(&provider, limit)),
                        result => result.map_err(|death| Unanswered::died(&provider, &death)),
                    }
                }
                Err(refusal) => Err(Unanswered::refused(&provider, refusal)),
            }
        };
        measure.finish(&provider, &outcome);
        outcome
    }
}

/// A call inside its provider's instance.
struct Delivery {
    function: usize,
    arguments: Message<Passed>,
    claim: Option<Arc<Claim>>,
}

impl Job<Message<Passed>> for Delivery {
    async fn run(self, door: &mut Door<'_>) -> Result<Message<Passed>> {
        let (instance, mut borrowed) = (door.instance, Borrowed::default());
        let arguments = door.with(|mut store, errand| {
            State::fit_handles(store.as_context_mut());
            bring_in(store.data_mut(), errand, self.arguments, &mut borrowed)
        })?;
        let result = door.call_linked(&instance.version.program.functions[self.function], arguments).await?;
        door.with(|mut store, errand| take_out(store.data_mut(), errand, result, &borrowed, self.claim))
    }
}

fn home<'a>(arguments: &'a Message<Passed>, provider: &Version) -> Result<Option<Home<'a>>, Unanswered> {
    let handles = arguments.handles.iter();
    let theirs = handles.filter(|it| Arc::ptr_eq(&it.object.home.version.slot, &provider.slot));
    let Some(home) = theirs.clone().next().map(|first| &first.object.home) else { return Ok(None) };
    if theirs.clone().any(|it| it.object.home.is_dead()) {
        Err(Unanswered::refused(provider, Refusal::Dead))
    } else if theirs.clone().any(|it| it.object.home.id != home.id) {
        Err(Unanswered::unavailable(format!("the call has resources from two instances of {}", provider.name())))
    } else if theirs.clone().any(|it| it.owned && Arc::strong_count(&it.object) > 1) {
        Err(Unanswered::unavailable(format!("a resource of {} is still lent to an unfinished call", provider.name())))
    } else {
        // Only the latest claim on an instance can be in force.
        Ok(Some((home, theirs.filter_map(|it| it.object.claim.as_ref()).max_by_key(|claim| claim.id).cloned())))
    }
}

async fn enter(home: &Instance, claim: Option<&Claim>, errand: &Errand) -> Result<Lease, Refusal> {
    let key = claim.map(|claim| claim.id);
    let want = Want { is_caller: true, instance: Some(home), key, chain: &errand.chain, ..Want::default() };
    home.version.pool.enter(&want).within(home.version.settings.limits.call).await
}

/// What a call has borrowed: its home's own objects, or the places of proxies for those of others.
#[derive(Default)]
struct Borrowed {
    objects: Vec<Arc<Object>>,
    proxies: Vec<u32>,
}

fn bring_in(
    state: &mut State,
    errand: &mut Errand,
    arguments: Message<Passed>,
    borrowed: &mut Borrowed,
) -> Result<Message<Local>> {
    arguments.map_handles(|Passed { object, owned }| {
        Ok(match (object.home.id == state.instance.id, owned) {
            (true, true) => Local::Native(object.give_back().context("a resource is still lent")?),
            (true, false) => Local::Native(borrowed.objects.push_mut(object).lend().context("a resource is gone")?),
            (false, true) => Local::Proxy { rep: state.acquire(object, errand)?, owned },
            (false, false) => Local::Proxy { rep: *borrowed.proxies.push_mut(state.hold(object)?), owned },
        })
    })
}

fn take_out(
    state: &mut State,
    errand: &Errand,
    result: Message<Local>,
    borrowed: &Borrowed,
    claim: Option<Arc<Claim>>,
) -> Result<Message<Passed>> {
    for rep in &borrowed.proxies {
        state.release(*rep)?;
    }
    // What a reserved instance returns is a key to it too, such as the cursor of a transaction.
    let mut claim = claim.filter(|claim| state.instance.version.pool.is_reserved(&state.instance, claim.id));
    result.map_handles(|handle| {
        let object = match handle {
            Local::Proxy { rep, .. } => state.release(rep)?,
            Local::Native(resource) => {
                if claim.is_none() && errand.reserved && state.reservations > 0 {
                    claim = Some(Claim::new(&state.instance));
                }
                Object::new(&state.instance, resource, claim.clone())
            }
        };
        Ok(Passed { object, owned: true })
    })
}

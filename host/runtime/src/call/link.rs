//! Taking a typed call to the right instance of its provider.

use std::sync::Arc;

use wasmtime::error::Context;
use wasmtime::{AsContextMut, Result};

use super::object::Claim;
use super::{Caller, Object, Unanswered, any_instance};
use crate::instance::{Door, Errand, Instance, Purpose, State};
use crate::pool::{Lease, Refusal, Want};
use crate::value::{Local, Message};
use crate::version::{Target, Version};

/// A resource on its way between two stores. Dropping one that is owned runs its destructor.
pub(super) struct Passed {
    pub object: Arc<Object>,
    pub owned: bool,
}

pub(super) struct Call {
    pub importer: Arc<Version>,
    pub slot: usize,
    pub caller: Caller,
    pub arguments: Message<Passed>,
}

/// The instance that made the provider's resources among a call's arguments, and the claim that they bring.
type Home<'a> = (&'a Instance, Option<Arc<Claim>>);

impl Call {
    pub async fn deliver(mut self) -> Result<Message<Passed>, Unanswered> {
        let Target { provider, function } = self.importer.target(self.slot);
        let limit = self.caller.message_limit(&provider);
        let (errand, measure) =
            std::mem::take(&mut self.caller).begin(&provider, &provider.program.functions[function].name);
        let outcome = self.deliver_to(&provider, function, errand, limit).await;
        measure.finish(&provider, &outcome);
        outcome
    }

    async fn deliver_to(
        self,
        provider: &Arc<Version>,
        function: usize,
        errand: Errand,
        limit: u64,
    ) -> Result<Message<Passed>, Unanswered> {
        if self.arguments.size > limit {
            return Err(Unanswered::too_large(provider, limit));
        }
        let refused = |refusal| Unanswered::refused(provider, refusal);
        let (lease, claim) = match self.home(provider)? {
            Some((home, claim)) => (enter(home, claim.as_deref(), &errand).await.map_err(refused)?, claim),
            None => {
                let successor = || Some(self.importer.target(self.slot).provider);
                (any_instance(provider, &errand.chain, successor).await.map_err(refused)?, None)
            }
        };
        let version = &lease.instance.version;
        let function = match Arc::ptr_eq(version, provider) {
            true => function,
            false => self.importer.function_in(self.slot, version).ok_or_else(|| refused(Refusal::Dead))?,
        };
        let (program, arguments) = (version.program.clone(), self.arguments);
        let job = Door::job(move |door| {
            Box::pin(async move {
                let (arguments, borrowed) = door.with(|mut store, errand| {
                    State::fit_handles(store.as_context_mut());
                    bring_in(store.data_mut(), errand, arguments)
                })?;
                let result = door.call_linked(&program.functions[function], arguments).await?;
                door.with(|mut store, errand| take_out(store.data_mut(), errand, result, borrowed, claim))
            })
        });
        let result = lease.run(Purpose::Call, errand, job).await.map_err(|death| Unanswered::died(provider, &death))?;
        if result.size > limit { Err(Unanswered::too_large(provider, limit)) } else { Ok(result) }
    }

    fn home(&self, provider: &Version) -> Result<Option<Home<'_>>, Unanswered> {
        let handles = self.arguments.handles.iter();
        let theirs = handles.filter(|it| Arc::ptr_eq(&it.object.home.version.slot, &provider.slot));
        let Some(home) = theirs.clone().next().map(|first| &first.object.home) else { return Ok(None) };
        if theirs.clone().any(|it| it.object.home.is_dead()) {
            Err(Unanswered::refused(provider, Refusal::Dead))
        } else if theirs.clone().any(|it| it.object.home.id != home.id) {
            Err(Unanswered::unavailable(format!("the call has resources from two instances of {}", provider.name())))
        } else if theirs.clone().any(|it| it.owned && Arc::strong_count(&it.object) > 1) {
            Err(Unanswered::unavailable(format!(
                "a resource of {} is still lent to an unfinished call",
                provider.name()
            )))
        } else {
            // Only the latest claim on an instance can be in force.
            Ok(Some((home, theirs.filter_map(|it| it.object.claim.as_ref()).max_by_key(|claim| claim.id).cloned())))
        }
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

fn bring_in(state: &mut State, errand: &mut Errand, arguments: Message<Passed>) -> Result<(Message<Local>, Borrowed)> {
    let mut borrowed = Borrowed::default();
    let arguments = arguments.map_handles(|Passed { object, owned }| {
        Ok(match (object.home.id == state.instance.id, owned) {
            (true, true) => Local::Native(object.give_back().context("a resource is still lent")?),
            (true, false) => Local::Native(borrowed.objects.push_mut(object).lend().context("a resource is gone")?),
            (false, true) => Local::Proxy { rep: state.acquire(object, errand)?, owned },
            (false, false) => Local::Proxy { rep: *borrowed.proxies.push_mut(state.hold(object)?), owned },
        })
    })?;
    Ok((arguments, borrowed))
}

fn take_out(
    state: &mut State,
    errand: &Errand,
    result: Message<Local>,
    borrowed: Borrowed,
    claim: Option<Arc<Claim>>,
) -> Result<Message<Passed>> {
    for rep in borrowed.proxies {
        state.release(rep)?;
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

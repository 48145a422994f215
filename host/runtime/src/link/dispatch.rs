//! Taking a typed call to the member of a set that its first argument names.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wasmtime::component::types::ComponentFunc;

use super::typed::{Delivery, ResourceInTransit};
use super::{CallSpan, Wiring, message_limit};
use crate::component::{Unanswered, answer, run};
use crate::instance::{CallContext, Definition, Lease, Subject};
use crate::plan::fits_dispatch;
use crate::program::Interface;
use crate::sets::{self, PluginSet};
use crate::value::{Failure, Message};

/// A member forgets where it found its callers' functions when it has so many, since reloads leave old ones there.
const MOST_REMEMBERED: usize = 64;

/// An import that is tied to a set.
pub(super) struct Dispatch {
    /// The interface of the members that it calls, with as much of a version as must match.
    export: String,
    /// Each with a number that no other function of any importer has.
    functions: Vec<(u64, String, ComponentFunc)>,
}

impl Dispatch {
    pub fn new(import: &Interface, export: &str) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let functions = import.functions.iter().map(|(name, ty)| (IDS.fetch_add(1, Relaxed), name.clone(), ty.clone()));
        Self { export: export.to_owned(), functions: functions.collect() }
    }

    #[inline]
    pub async fn deliver(
        &self,
        function: usize,
        set: &Definition,
        mut context: Box<CallContext>,
        mut arguments: Message<ResourceInTransit>,
    ) -> Result<Message<ResourceInTransit>, Unanswered> {
        let limit = message_limit(set, &context);
        let name = arguments
            .first_text()
            .filter(|_| arguments.size <= limit)
            .ok_or_else(|| Unanswered::too_large(set, limit))?;
        let measure = CallSpan::begin(set, &mut context, || format!("{}.{}", self.export, self.functions[function].1));
        let (set, member, lease) = match sets::enter(set, name, &mut context).await {
            Ok(entered) => entered,
            Err((counters, unanswered)) => {
                let outcome = Err(unanswered);
                measure.finish(&counters, &outcome);
                return outcome;
            }
        };
        arguments.drop_first_text(name.len());
        let limit = message_limit(&lease.instance.definition, &context);
        let outcome = match self.find(function, &lease) {
            None => Err(Unanswered { failure: Failure::NotCallable, text: String::new() }),
            Some(_) if arguments.size > limit => Err(Unanswered::too_large(&member, limit)),
            Some(function) => {
                context.subject = Subject::Function(function);
                let delivery = Delivery { function, arguments, reservation: None };
                match answer(&member, lease, context, |lease, call| run(lease, call, delivery)).await.flatten() {
                    Ok(result) if result.size > limit => Err(Unanswered::too_large(&member, limit)),
                    Err(failed) if failed.failure == Failure::Failed => {
                        PluginSet::of(&set.instance.definition).note_failed_call(&member, &failed.text);
                        Err(failed)
                    }
                    result => result.map(Message::into_ok),
                }
            }
        };
        measure.finish(&member.log.counters, &outcome);
        outcome
    }

    /// The function's place in a member, if it has it with types that fit. The caller may be newer than its admission.
    #[inline]
    fn find(&self, function: usize, lease: &Lease) -> Option<usize> {
        const PLACES: u64 = 1 << 20;
        let (member, key) = (&lease.instance.definition, (self.functions[function].0 + 1) * PLACES);
        let last = &Wiring::of(member).last_dispatched;
        let known = Some(last.load(Relaxed).wrapping_sub(key)).filter(|place| *place < PLACES);
        known.map(|place| place as usize).or_else(|| {
            let place = self.search(function, member)?;
            last.store(if (place as u64) < PLACES { key + place as u64 } else { 0 }, Relaxed);
            Some(place)
        })
    }

    fn search(&self, function: usize, member: &Definition) -> Option<usize> {
        let (id, name, wanted) = &self.functions[function];
        let mut known = Wiring::of(member).dispatched.lock();
        if let Some((_, place)) = known.iter().find(|(known, _)| known == id) {
            return *place;
        }
        let template = member.template.as_ref()?;
        let interface = template.program.exports.iter().position(|it| it.name.fits(&self.export));
        let found = interface.and_then(|index| template.program.exports[index].functions.get(name));
        let place = template.functions.iter().position(|it| Some(it.interface) == interface && it.name == *name);
        if known.len() == MOST_REMEMBERED {
            known.clear();
        }
        known.push_mut((*id, place.filter(|_| found.is_some_and(|found| fits_dispatch(wanted, found))))).1
    }
}

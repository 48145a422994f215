//! Calling `work`, from the end of an instance's start to its turn to stop.

use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::pool::Kind;
use tokio::sync::Mutex;
use wasmtime::component::{ComponentType, Lift};

use crate::component::{Target, Trigger, enter};
use crate::instance::{CallContext, Deadline, Export, Guest, Instance, Template};
use crate::manifest::OnFailure;
use crate::plan::WORKER;
use crate::telemetry::Trace;

/// The pause after an error that is ignored, so that a worker that always fails cannot flood the events.
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

/// `worker.next`.
#[derive(Clone, Copy, ComponentType, Lift)]
#[component(variant)]
enum Next {
    #[component(name = "now")]
    Now,
    #[component(name = "after-ms")]
    AfterMs(u32),
    #[component(name = "done")]
    Done,
}

#[derive(Clone)]
pub(crate) struct Worker {
    export: Export<(), (Result<Next, String>,)>,
    /// One for each of the version's instances. A successor does no work until the one that it renews has done its last.
    turns: Arc<[Mutex<()>]>,
}

impl Worker {
    pub fn new(template: &Template, instances: u32) -> wasmtime::Result<Option<Self>> {
        let turns = || (0..instances).map(|_| Mutex::new(())).collect();
        Ok(template.export(WORKER, "work")?.map(|export| Self { export, turns: turns() }))
    }

    async fn run(self, instance: Arc<Instance>) {
        let (definition, stop, export) = (&instance.definition, instance.context.stop_signal(), self.export);
        let Ok(_turn) = stop.unless_fired(self.turns[instance.context.instance() as usize].lock()).await else {
            return;
        };
        let deadline = definition.settings().limits.work.map_or(Deadline::None, |_| Deadline::Limit("a unit of work"));
        loop {
            let mut call = CallContext::new(Kind::Work, "`work`", deadline.clone(), Trace::default());
            let Ok(Ok(lease)) = stop.unless_fired(enter(Target::Instance(&instance, None), &mut call)).await else {
                return;
            };
            let job = Guest::job(move |guest| Box::pin(guest.call(export, ())));
            let Ok((answer,)) = instance.execute(call, job).await else { return };
            let pause = match answer {
                Ok(Next::Now) => Duration::ZERO,
                Ok(Next::AfterMs(millis)) => Duration::from_millis(millis.into()),
                Ok(Next::Done) => return,
                Err(text) => {
                    instance.context.fail(definition.log.clean(&text));
                    if definition.settings().on_failure != OnFailure::Ignore {
                        return;
                    }
                    PAUSE_AFTER_ERROR
                }
            };
            drop(lease);
            if pause.is_zero() {
                tokio::task::yield_now().await;
            } else if stop.unless_fired(tokio::time::sleep(pause)).await.is_err() {
                return;
            }
        }
    }
}

impl Trigger for Worker {
    fn admit(&self, instance: &Arc<Instance>) {
        tokio::spawn(self.clone().run(instance.clone()));
    }
}

//! Calling `work`, from the end of an instance's start to its turn to stop.

use std::sync::Arc;
use std::time::Duration;

use cotillion_lifecycle::pool::Kind;
use wasmtime::component::{ComponentType, Lift};

use crate::component::{Target, Trigger, enter};
use crate::instance::{CallContext, Export, Guest, Instance, Template};
use crate::manifest::OnFailure;
use crate::plan::WORKER;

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

#[derive(Clone, Copy)]
pub(crate) struct Worker(Export<(), (Result<Next, String>,)>);

impl Worker {
    pub fn new(template: &Template) -> wasmtime::Result<Option<Self>> {
        Ok(template.export(WORKER, "work")?.map(Self))
    }

    async fn run(self, instance: Arc<Instance>) {
        let (definition, stop) = (&instance.definition, instance.context.stop_signal());
        loop {
            let call = CallContext::unlimited(Kind::Work);
            let Ok(Ok(lease)) = stop.unless_fired(enter(Target::Instance(&instance, None), &call)).await else {
                return;
            };
            let job = Guest::job(move |guest| Box::pin(guest.call(self.0, ())));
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
        tokio::spawn(self.run(instance.clone()));
    }
}

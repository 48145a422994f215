//! Running a `wasi:cli/run` command: as its start, or in the background until its turn to stop.

use std::sync::Arc;

use cotillion_lifecycle::pool::Kind;
use cotillion_lifecycle::{Cause, Error};
use futures::future::BoxFuture;
use wasmtime_wasi::I32Exit;

use crate::component::{Target, Trigger, enter};
use crate::instance::{CallContext, Deadline, Export, Guest, Instance, Template};
use crate::plan::{self, RUN};
use crate::telemetry::Trace;

#[derive(Clone, Copy)]
pub(crate) struct Command(Export<(), (Result<(), ()>,)>);

impl Command {
    pub fn new(template: &Template) -> wasmtime::Result<Option<Self>> {
        Ok(template.export(RUN, "run")?.map(Self))
    }

    /// Runs it to its end, and then frees its store.
    async fn run(self, instance: &Instance, call: Box<CallContext>) -> Result<(), Error> {
        let job = Guest::job(move |guest| {
            Box::pin(async move { Ok(guest.call(self.0, ()).await?.0.map_err(|()| I32Exit(1))?) })
        });
        let outcome = instance.execute(call, job).await;
        instance.finish().await;
        outcome.or_else(|death| death.unless_exited())
    }
}

impl Trigger for Command {
    fn start<'a>(&'a self, instance: &'a Instance, trace: Trace) -> BoxFuture<'a, Result<(), Error>> {
        match instance.definition.kind() {
            plan::Kind::Command => {
                Box::pin(self.run(instance, CallContext::new(Kind::Exclusive, "`run`", Deadline::None, trace)))
            }
            _ => Box::pin(async { Ok(()) }),
        }
    }

    fn admit(&self, instance: &Arc<Instance>) {
        let (command, instance) = (*self, instance.clone());
        if instance.definition.kind() == plan::Kind::BackgroundCommand {
            tokio::spawn(async move {
                let (mut call, stop) = (CallContext::background(), instance.context.stop_signal());
                let _lease = enter(Target::Instance(&instance, None), &mut call).await;
                // Dropping the run kills it, which is all the stop that it has.
                if let Ok(Err(error)) = stop.unless_fired(command.run(&instance, call)).await {
                    instance.context.report(error, Cause::Died);
                }
            });
        }
    }
}

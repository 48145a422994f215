//! Calling the `start` and `stop` of a component that exports `lifecycle`.

use cotillion_lifecycle::Error;
use cotillion_lifecycle::pool::Kind;
use futures::future::BoxFuture;
use wasmtime::component::Resource;

use crate::component::Trigger;
use crate::extensions::lifecycle::{GuestComponents, GuestContext, Registered};
use crate::instance::{CallContext, Deadline, Export, Guest, Instance, Template};
use crate::plan::LIFECYCLE;
use crate::telemetry::Trace;

#[derive(Clone, Copy)]
pub(crate) struct Service {
    start: Export<StartParams, Answer<Option<String>>>,
    stop: Export<(), Answer<()>>,
    abortable: Export<(), (bool,)>,
}

type StartParams = (Resource<GuestComponents>, Resource<GuestContext>);
type Answer<T> = (Result<T, String>,);

impl Service {
    pub fn new(template: &Template) -> wasmtime::Result<Option<Self>> {
        let Some(start) = template.export(LIFECYCLE, "start")? else { return Ok(None) };
        let others = template.export(LIFECYCLE, "stop")?.zip(template.export(LIFECYCLE, "abortable")?);
        Ok(others.map(|(stop, abortable)| Self { start, stop, abortable }))
    }
}

impl Trigger for Service {
    fn start<'a>(&'a self, instance: &'a Instance, trace: Trace) -> BoxFuture<'a, Result<(), Error>> {
        let (Self { start, abortable, .. }, definition) = (*self, &instance.definition);
        let start = Guest::job(move |guest| {
            Box::pin(async move {
                let arguments = guest.with(|mut store, _| {
                    let table = &mut store.data_mut().table;
                    wasmtime::error::Ok((table.push(GuestComponents)?, table.push(GuestContext)?))
                })?;
                let (answer, definition) = (guest.call(start, arguments).await, &guest.instance.definition);
                guest.with(|mut store, _| store.data_mut().state::<Registered>().config.end_start(definition));
                answer
            })
        });
        Box::pin(async move {
            if definition.settings().abortable.is_none() {
                let call =
                    CallContext::new(Kind::Exclusive, "`abortable`", Deadline::Limit("`abortable`"), Trace::default());
                let ask = Guest::job(move |guest| Box::pin(guest.call(abortable, ())));
                instance.context.set_abortable(instance.execute(call, ask).await?.0);
            }
            let call = CallContext::new(Kind::Exclusive, "`start`", Deadline::None, trace);
            let (answer,) = instance.execute(call, start).await?;
            *definition.value.lock() = answer.map_err(|text| definition.log.clean(&text))?;
            Ok(())
        })
    }

    fn stop<'a>(&'a self, instance: &'a Instance, trace: Trace) -> BoxFuture<'a, Result<(), Error>> {
        let (export, call) = (self.stop, CallContext::new(Kind::Exclusive, "`stop`", Deadline::None, trace));
        Box::pin(async move {
            match instance.execute(call, Guest::job(move |guest| Box::pin(guest.call(export, ())))).await {
                Ok((answer,)) => Ok(answer.map_err(|text| instance.definition.log.clean(&text))?),
                Err(death) => death.unless_exited(),
            }
        })
    }
}

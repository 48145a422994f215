//! Starting one instance, of each kind of component.

use std::sync::Arc;

use cotillion_lifecycle::{Cause, Context, Error};
use wasmtime_wasi::I32Exit;

use super::Started;
use crate::Kind;
use crate::api::{Components, GuestContext};
use crate::instance::{Door, Errand, Instance, Purpose};
use crate::pool::Lease;
use crate::program::Lifecycle;
use crate::trace::Trace;
use crate::version::Version;

pub(super) async fn start(version: Arc<Version>, context: Context, trace: Trace) -> Result<Started, Error> {
    for link in &version.wiring().links {
        context.depend_on(&link.provider);
    }
    let lease = Instance::create(version.clone(), context).await?;
    let started = Started(lease.instance.clone());
    match version.kind {
        Kind::Command => run(&lease, trace).await?,
        Kind::BackgroundCommand => drop(tokio::spawn(run_in_background(lease))),
        _ => {
            if let Some(lifecycle) = version.program.known.lifecycle {
                version.set_value(call_start(&started.0, lifecycle, trace).await?);
            }
            started.0.set_reporting(true)?;
        }
    }
    Ok(started)
}

async fn call_start(instance: &Instance, lifecycle: Lifecycle, trace: Trace) -> Result<Option<String>, Error> {
    if instance.version.settings.abortable.is_none() {
        let ask = Door::job(move |door| Box::pin(door.call(lifecycle.abortable, ())));
        instance.context.set_abortable(instance.execute(&Purpose::Abortable, Errand::default(), ask).await?.0);
    }
    let start = Door::job(move |door| {
        Box::pin(async move {
            let arguments = door.with(|mut store, _| {
                let table = &mut store.data_mut().sandbox.table;
                wasmtime::error::Ok((table.push(Components)?, table.push(GuestContext)?))
            })?;
            door.call(lifecycle.start, arguments).await
        })
    });
    let (answer,) = instance.execute(&Purpose::Unlimited, Errand::traced(trace), start).await?;
    answer.map_err(|text| instance.version.policy.clean(&text).into())
}

/// Runs a command to its end, and then frees its store.
async fn run(lease: &Lease, trace: Trace) -> Result<(), Error> {
    let instance = &lease.instance;
    let export = instance.version.program.known.run.expect("the plan has checked that a command exports `run`");
    let job =
        Door::job(move |door| Box::pin(async move { Ok(door.call(export, ()).await?.0.map_err(|()| I32Exit(1))?) }));
    let outcome = instance.execute(&Purpose::Unlimited, Errand::traced(trace), job).await;
    instance.finish().await;
    outcome.or_else(|death| death.unless_exited())
}

async fn run_in_background(lease: Lease) {
    let context = &lease.instance.context;
    if let Err(error) = run(&lease, Trace::default()).await
        && !context.stop_signal().has_fired()
    {
        context.report(error, Cause::Died);
    }
}

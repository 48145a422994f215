//! The task of an async instance, and sending calls to it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cotillion_lifecycle::Cause;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use wasmtime::component::{self, Accessor, AccessorTask};
use wasmtime::{AsContextMut, Result};

use super::death::Unfinished;
use super::{CallContext, Death, Guest, GuestStore, Instance, Job, Runner, StoreData};

/// Leases bound what is in the channel.
pub(super) struct Sender {
    orders: mpsc::UnboundedSender<Order>,
    /// Guest code has been entered since the event loop last turned.
    is_held: AtomicBool,
}

pub(super) struct Order {
    job: BoxedJob,
    call: Box<CallContext>,
    needs_whole_store: bool,
}

type BoxedJob = Box<dyn for<'a, 'b> FnOnce(&'a mut Guest<'b>) -> BoxFuture<'a, Result<Reply>> + Send>;

/// Hands over a job's output, once its call has been settled.
type Reply = Box<dyn FnOnce() + Send>;

pub(super) fn channel() -> (Sender, mpsc::UnboundedReceiver<Order>) {
    let (orders, receiver) = mpsc::unbounded_channel();
    (Sender { orders, is_held: AtomicBool::new(false) }, receiver)
}

impl Sender {
    pub async fn execute<T: Send + 'static, J: Job<T>>(
        &self,
        instance: &Instance,
        mut call: Box<CallContext>,
        job: J,
    ) -> Result<T, Death> {
        let (reply, answer) = oneshot::channel();
        let job = Guest::job(move |guest| {
            Box::pin(async move {
                let output = job.run(guest).await?;
                Ok(Box::new(move || _ = reply.send(output)) as Reply)
            })
        });
        let (summary, unfinished) = (call.summary(), Unfinished(instance));
        let entry = instance.clock.enter(summary.clone());
        if call.task != 0 {
            call.task = entry.id;
        }
        _ = self.orders.send(Order { job: Box::new(job), call, needs_whole_store: J::NEEDS_WHOLE_STORE });
        let outcome = tokio::select! {
            biased;
            // If the reply is dropped, the instance's task is about to say how it died.
            Ok(output) = answer => Ok(output),
            death = instance.ending(Some((&summary, &entry))) => Err(instance.end_in(&summary, death)),
        };
        std::mem::forget(unfinished);
        outcome
    }
}

impl Instance {
    pub(super) fn is_held(&self) -> bool {
        matches!(&self.runner, Runner::Concurrent(sender) if sender.is_held.load(Relaxed))
    }

    pub(super) fn set_held(&self, is_held: bool) {
        if let Runner::Concurrent(sender) = &self.runner {
            sender.is_held.store(is_held, Relaxed);
        }
    }
}

/// Runs until the instance dies.
pub(super) async fn serve(
    instance: Arc<Instance>,
    mut store: Box<GuestStore>,
    mut orders: mpsc::UnboundedReceiver<Order>,
) {
    let Ok(Err(error)) = instance.watch(None, pin!(take_orders(&instance, &mut store, &mut orders))).await else {
        return;
    };
    // Wasmtime does not say which task it was.
    let (mut death, calls) = (store.explain(&error), instance.clock.calls(|call, _| call.clone()));
    let names: Vec<_> = calls.iter().take(3).map(|call| call.describe(&instance.definition)).collect();
    death.error = match calls.len() {
        0 => death.error,
        1..=3 => death.error.with_call(names.join(", or in ")),
        count => death.error.with_call(format!("one of {count} calls")),
    };
    instance.end(death, if calls.iter().any(|call| call.is_asked()) { Cause::DiedInCall } else { Cause::Died });
}

async fn take_orders(
    instance: &Arc<Instance>,
    store: &mut GuestStore,
    orders: &mut mpsc::UnboundedReceiver<Order>,
) -> Result<()> {
    let exports = store.exports;
    loop {
        let until_one_needs_the_store = store.store.run_concurrent(async |accessor| {
            // Wasmtime polls this at each turn of its event loop. With the epoch deadline passed, it also says when
            // guest code is next entered.
            while let Some(order) = poll_fn(|cx| {
                accessor.with(|mut access| access.as_context_mut().set_epoch_deadline(0));
                instance.set_held(false);
                instance.clock.turned();
                orders.poll_recv(cx)
            })
            .await
            {
                if order.needs_whole_store {
                    return Ok(Some(order));
                }
                accessor.spawn(Task { order, instance: instance.clone(), exports })?;
            }
            wasmtime::error::Ok(None)
        });
        let Some(Order { job, call, .. }) = until_one_needs_the_store.await?? else { return Ok(()) };
        instance.set_held(true);
        carry_out(job, store.enter(instance, call)).await?;
    }
}

async fn carry_out(job: BoxedJob, mut guest: Guest<'_>) -> Result<()> {
    let reply = job(&mut guest).await?;
    guest.settle();
    drop(guest);
    reply();
    Ok(())
}

struct Task {
    order: Order,
    instance: Arc<Instance>,
    exports: component::Instance,
}

impl AccessorTask<StoreData> for Task {
    async fn run(self, accessor: &Accessor<StoreData>) -> Result<()> {
        carry_out(self.order.job, Guest::shared(accessor, &self.instance, self.exports, self.order.call)).await
    }
}

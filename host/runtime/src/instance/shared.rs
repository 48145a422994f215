//! The task of an async instance, and sending calls to it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use cotillion_lifecycle::Cause;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use wasmtime::Result;
use wasmtime::component::{self, Accessor, AccessorTask};

use super::guest::Guest;
use super::{Death, Door, Errand, Instance, Job, Purpose, Runner, State};

/// Leases bound what is in the channel.
pub(super) struct Sender {
    orders: mpsc::UnboundedSender<Order>,
    /// How many calls, requests and destructors are in progress.
    asked: AtomicU32,
}

pub(super) struct Order {
    job: BoxedJob,
    errand: Errand,
    /// Destructors and flushes run outside wasmtime's event loop.
    needs_whole_store: bool,
}

type BoxedJob = Box<dyn for<'a, 'b> FnOnce(&'a mut Door<'b>) -> BoxFuture<'a, Result<Reply>> + Send>;

/// Hands over a job's output, once its errand has been settled.
type Reply = Box<dyn FnOnce() + Send>;

pub(super) fn channel() -> (Sender, mpsc::UnboundedReceiver<Order>) {
    let (orders, receiver) = mpsc::unbounded_channel();
    (Sender { orders, asked: AtomicU32::new(0) }, receiver)
}

impl Sender {
    pub async fn execute<T: Send + 'static>(
        &self,
        instance: &Instance,
        purpose: &Purpose,
        errand: Errand,
        job: impl Job<T>,
    ) -> Result<T, Death> {
        let (reply, answer) = oneshot::channel();
        let job = Door::job(move |door| {
            Box::pin(async move {
                let output = job.run(door).await?;
                Ok(Box::new(move || _ = reply.send(output)) as Reply)
            })
        });
        self.asked.fetch_add(purpose.is_asked().into(), SeqCst);
        _ = self.orders.send(Order {
            job: Box::new(job),
            errand,
            needs_whole_store: matches!(purpose, Purpose::Destructor | Purpose::Flush),
        });
        let answered = pin!(async {
            match answer.await {
                Ok(output) => output,
                // The instance's task is about to say how it died.
                Err(_) => std::future::pending().await,
            }
        });
        let output = instance.watch(purpose, answered).await;
        self.asked.fetch_sub(purpose.is_asked().into(), SeqCst);
        output
    }
}

/// Runs until the instance dies.
pub(super) async fn serve(instance: Arc<Instance>, mut guest: Box<Guest>, mut orders: mpsc::UnboundedReceiver<Order>) {
    let Ok(Err(error)) =
        instance.watch(&Purpose::Unlimited, pin!(take_orders(&instance, &mut guest, &mut orders))).await
    else {
        return;
    };
    let is_asked = matches!(&instance.runner, Runner::Shared(sender) if sender.asked.load(SeqCst) > 0);
    instance.end(guest.explain(&error), if is_asked { Cause::DiedInCall } else { Cause::Died });
}

async fn take_orders(
    instance: &Arc<Instance>,
    guest: &mut Guest,
    orders: &mut mpsc::UnboundedReceiver<Order>,
) -> Result<()> {
    let exports = guest.exports;
    loop {
        let until_one_needs_the_store = guest.store.run_concurrent(async |accessor| {
            while let Some(order) = orders.recv().await {
                if order.needs_whole_store {
                    return Ok(Some(order));
                }
                accessor.spawn(Task { order, instance: instance.clone(), exports })?;
            }
            wasmtime::error::Ok(None)
        });
        let Some(Order { job, errand, .. }) = until_one_needs_the_store.await?? else { return Ok(()) };
        carry_out(job, guest.door(instance, errand)).await?;
    }
}

async fn carry_out(job: BoxedJob, mut door: Door<'_>) -> Result<()> {
    let reply = job(&mut door).await?;
    door.settle();
    drop(door);
    reply();
    Ok(())
}

struct Task {
    order: Order,
    instance: Arc<Instance>,
    exports: component::Instance,
}

impl AccessorTask<State> for Task {
    async fn run(self, accessor: &Accessor<State>) -> Result<()> {
        carry_out(self.order.job, Door::shared(accessor, &self.instance, self.exports, self.order.errand)).await
    }
}

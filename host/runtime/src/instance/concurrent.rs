//! The task of an async instance, and sending calls to it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use cotillion_lifecycle::Cause;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use wasmtime::Result;
use wasmtime::component::{self, Accessor, AccessorTask};

use super::{CallContext, Deadline, Death, Guest, GuestStore, Instance, Job, Runner, StoreData};

/// Leases bound what is in the channel.
pub(super) struct Sender {
    orders: mpsc::UnboundedSender<Order>,
    /// How many calls, requests and destructors are in progress.
    asked: AtomicU32,
    /// The number of the next call.
    tasks: AtomicU64,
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
    (Sender { orders, asked: AtomicU32::new(0), tasks: AtomicU64::new(1) }, receiver)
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
        let (deadline, cause) = (std::mem::take(&mut call.deadline), call.cause());
        let is_asked = u32::from(cause == Cause::DiedInCall);
        if call.task != 0 {
            call.task = self.tasks.fetch_add(1, SeqCst);
        }
        self.asked.fetch_add(is_asked, SeqCst);
        _ = self.orders.send(Order { job: Box::new(job), call, needs_whole_store: J::NEEDS_WHOLE_STORE });
        let answered = pin!(async {
            match answer.await {
                Ok(output) => output,
                // The instance's task is about to say how it died.
                Err(_) => std::future::pending().await,
            }
        });
        let output = instance.watch(&deadline, cause, answered).await;
        self.asked.fetch_sub(is_asked, SeqCst);
        output
    }
}

/// Runs until the instance dies.
pub(super) async fn serve(
    instance: Arc<Instance>,
    mut store: Box<GuestStore>,
    mut orders: mpsc::UnboundedReceiver<Order>,
) {
    let Ok(Err(error)) =
        instance.watch(&Deadline::None, Cause::Died, pin!(take_orders(&instance, &mut store, &mut orders))).await
    else {
        return;
    };
    let is_asked = matches!(&instance.runner, Runner::Concurrent(sender) if sender.asked.load(SeqCst) > 0);
    instance.end(store.explain(&error), if is_asked { Cause::DiedInCall } else { Cause::Died });
}

async fn take_orders(
    instance: &Arc<Instance>,
    store: &mut GuestStore,
    orders: &mut mpsc::UnboundedReceiver<Order>,
) -> Result<()> {
    let exports = store.exports;
    loop {
        let until_one_needs_the_store = store.store.run_concurrent(async |accessor| {
            while let Some(order) = orders.recv().await {
                if order.needs_whole_store {
                    return Ok(Some(order));
                }
                accessor.spawn(Task { order, instance: instance.clone(), exports })?;
            }
            wasmtime::error::Ok(None)
        });
        let Some(Order { job, call, .. }) = until_one_needs_the_store.await?? else { return Ok(()) };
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

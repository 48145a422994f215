//! Takes jobs from the queue, one in each call of `work`, and records a shipment for each.

use cotillion::postgres::sql::{self, Value};
use cotillion::redis::queue;
use cotillion_sdk::{Component, Components, Context, Next, Result, Worker};

cotillion_sdk::generate!(
    path: ["../../../../wit/postgres", "../../../../wit/redis"],
    inline: "
        package example:orders;

        world shipper {
            import cotillion:postgres/sql@0.1.0;
            import cotillion:redis/queue@0.1.0;
        }
    ",
    world: "example:orders/shipper",
);

const QUEUE: &str = "orders";
/// A stop waits for the call in progress, so the wait for a job is short.
const WAIT_MS: u32 = 250;
/// After this long, a job that nobody has acknowledged is taken to have lost its worker.
const REDELIVER_AFTER_MS: u32 = 60_000;

/// Safe to repeat: a job may come again if its worker died before acknowledging it.
const SHIP: &str = "
    insert into shipments (order_id) select id from orders where id = $1
    on conflict (order_id) do update set times_requested = shipments.times_requested + 1";

struct Shipper;

impl Component for Shipper {
    fn start(_: Components, _: Context) -> Result<Self> {
        Ok(Shipper)
    }
}

impl Worker for Shipper {
    /// After an error the host replaces this instance with a backoff, and the job is delivered again.
    fn work(&mut self) -> Result<Next> {
        if let Some(job) = queue::receive(QUEUE, WAIT_MS, REDELIVER_AFTER_MS)? {
            match String::from_utf8_lossy(&job.payload).parse() {
                Ok(order) => _ = sql::execute(SHIP, &[Value::Integer(order)])?,
                Err(_) => eprintln!("dropping job {}, which is not an order's number", job.id),
            }
            queue::acknowledge(QUEUE, &job.id)?;
        }
        Ok(Next::Now)
    }
}

cotillion_sdk::component!(Shipper: Worker);

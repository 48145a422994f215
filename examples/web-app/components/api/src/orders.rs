//! Orders in the database, and their jobs in the queue.

use cotillion_sdk::anyhow::anyhow;
use serde::{Deserialize, Serialize};

use crate::cotillion::postgres::sql::{self, Value};
use crate::cotillion::redis::queue;

const QUEUE: &str = "orders";
const SELECT: &str = "
    select id, item, quantity, placed_at, exists (select from shipments where order_id = id) from orders";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewOrder {
    item: String,
    quantity: i64,
}

#[derive(Serialize)]
pub struct Order {
    id: i64,
    item: String,
    quantity: i64,
    placed_at: String,
    shipped: bool,
}

pub enum Failure {
    NoSuchOrder,
    /// The database will not take what the client sent.
    Rejected(String),
    Unavailable(String),
    Bug(cotillion_sdk::Error),
}

pub fn place(NewOrder { item, quantity }: NewOrder) -> Result<Order, Failure> {
    let insert = "insert into orders (item, quantity) values ($1, $2) returning id, item, quantity, placed_at, false";
    let order = first(query(insert, &[Value::Text(item), Value::Integer(quantity)])?)?;
    if let Err(error) = queue::send(QUEUE, order.id.to_string().as_bytes()) {
        // Take back an order that might never ship.
        sql::execute("delete from orders where id = $1", &[Value::Integer(order.id)])?;
        return Err(Failure::Unavailable(error.to_string()));
    }
    Ok(order)
}

pub fn find(id: i64) -> Result<Order, Failure> {
    first(query(&format!("{SELECT} where id = $1"), &[Value::Integer(id)])?)
}

pub fn latest() -> Result<Vec<Order>, Failure> {
    query(&format!("{SELECT} order by id desc limit 20"), &[])
}

fn query(sql: &str, parameters: &[Value]) -> Result<Vec<Order>, Failure> {
    use Value::{Boolean, Integer, Text, Timestamp};
    let orders = sql::query(sql, parameters)?.rows.into_iter().map(|row| match <[Value; 5]>::try_from(row) {
        Ok([Integer(id), Text(item), Integer(quantity), Timestamp(placed_at), Boolean(shipped)]) => {
            Ok(Order { id, item, quantity, placed_at, shipped })
        }
        other => Err(Failure::Bug(anyhow!("this row is not an order: {other:?}"))),
    });
    orders.collect()
}

fn first(orders: Vec<Order>) -> Result<Order, Failure> {
    orders.into_iter().next().ok_or(Failure::NoSuchOrder)
}

impl From<sql::Error> for Failure {
    fn from(error: sql::Error) -> Self {
        match error {
            // SQLSTATE class 22 is bad data, and 23 a violated constraint.
            sql::Error::Database(error) if ["22", "23"].iter().any(|class| error.code.starts_with(class)) => {
                Failure::Rejected(error.message)
            }
            sql::Error::Unavailable(cause) => Failure::Unavailable(cause),
            other => Failure::Bug(other.into()),
        }
    }
}

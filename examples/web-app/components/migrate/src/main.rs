//! Brings the schema up to date. A plain command: its run is its start.

use cotillion::postgres::sql::{self, Error, Transaction, Value};

wit_bindgen::generate!({ path: "../../../../wit/postgres", world: "client" });

/// Add to the end, and never edit one that has been released.
const MIGRATIONS: &[&str] = &[
    "create table orders (
        id bigint generated always as identity primary key,
        item text not null check (item <> ''),
        quantity integer not null check (quantity > 0),
        placed_at timestamptz not null default now()
    )",
    "create table shipments (
        order_id bigint primary key references orders on delete cascade,
        times_requested integer not null default 1
    )",
];

fn main() -> Result<(), Error> {
    let transaction = sql::begin()?;
    // Several hosts may start at once. The lock makes them take turns.
    transaction.run_script(
        "select pg_advisory_xact_lock(hashtext('migrations'));
         create table if not exists migrations (number integer primary key)",
    )?;
    for (number, migration) in (1..).zip(MIGRATIONS) {
        let record = "insert into migrations values ($1) on conflict do nothing";
        if transaction.execute(record, &[Value::Integer(number)])? == 1 {
            transaction.run_script(migration)?;
            println!("applying migration {number}");
        }
    }
    Transaction::commit(transaction)
}

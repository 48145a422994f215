//! The routes of examples/web-app, with the same statements and as many connections to PostgreSQL.
//!
//! It reads `DATABASE_URL` and `REDIS_URL`, and prints the address that it listens on.

use std::env;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use chrono::{DateTime, Utc};
use deadpool_postgres::{Manager, Pool};
use redis::aio::MultiplexedConnection;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio_postgres::NoTls;
use tokio_postgres::types::ToSql;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SELECT: &str = "
    select id, item, quantity, placed_at, exists (select from shipments where order_id = id) from orders";

#[derive(Clone)]
struct App {
    postgres: Pool,
    redis: MultiplexedConnection,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewOrder {
    item: String,
    quantity: i32,
}

#[derive(Serialize)]
struct Order {
    id: i64,
    item: String,
    quantity: i32,
    placed_at: DateTime<Utc>,
    shipped: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let postgres = Pool::builder(Manager::new(env::var("DATABASE_URL")?.parse()?, NoTls)).max_size(4).build()?;
    let redis = redis::Client::open(env::var("REDIS_URL")?)?.get_multiplexed_async_connection().await?;
    let routes = Router::new().route("/orders", get(latest).post(place)).route("/orders/{id}", get(find));

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    eprintln!("http://{}/", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, routes.with_state(App { postgres, redis })).await?)
}

async fn place(State(mut app): State<App>, Json(new): Json<NewOrder>) -> Result<(StatusCode, Json<Order>), Failure> {
    let insert = "insert into orders (item, quantity) values ($1, $2) returning id, item, quantity, placed_at, false";
    let order = app.query(insert, &[&new.item, &new.quantity]).await?.pop().ok_or(Failure::NoSuchOrder)?;
    redis::cmd("XADD").arg(&["orders", "*", "payload"]).arg(order.id).exec_async(&mut app.redis).await?;
    Ok((StatusCode::CREATED, Json(order)))
}

async fn find(State(app): State<App>, Path(id): Path<i64>) -> Result<Json<Order>, Failure> {
    app.query(&format!("{SELECT} where id = $1"), &[&id]).await?.pop().map(Json).ok_or(Failure::NoSuchOrder)
}

async fn latest(State(app): State<App>) -> Result<Json<Vec<Order>>, Failure> {
    app.query(&format!("{SELECT} order by id desc limit 20"), &[]).await.map(Json)
}

impl App {
    async fn query(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Order>, Failure> {
        let client = self.postgres.get().await?;
        let rows = client.query(&client.prepare_cached(sql).await?, parameters).await?;
        let orders = rows.iter().map(|row| Order {
            id: row.get(0),
            item: row.get(1),
            quantity: row.get(2),
            placed_at: row.get(3),
            shipped: row.get(4),
        });
        Ok(orders.collect())
    }
}

enum Failure {
    NoSuchOrder,
    Other(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::NoSuchOrder => StatusCode::NOT_FOUND.into_response(),
            Self::Other(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response(),
        }
    }
}

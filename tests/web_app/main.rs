//! The web app and the built-in stores, against real PostgreSQL, PgBouncer, Redis and HAProxy.

mod app;
mod batches;
mod connections;
mod failover;
mod keyvalue;
mod orders;
mod postgres;
mod probe;
mod redis;
mod rolling;
mod servers;
mod sessions;
mod shutdown;
mod tls;
mod transactions;

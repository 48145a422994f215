//! The web app and the ready-made components, against real PostgreSQL, Redis and HAProxy.

mod app;
mod connections;
mod keyvalue;
mod orders;
mod postgres;
mod probe;
mod redis;
mod rolling;
mod servers;
mod shutdown;
mod tls;
mod transactions;

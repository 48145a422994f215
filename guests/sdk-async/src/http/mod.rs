//! Serving and making HTTP requests, on the types of the [`http`](::http) crate.

mod body;
mod client;
mod server;

pub use ::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, header};
pub use body::Body;
pub use bytes::Bytes;
pub use client::send;
pub use server::Handler;

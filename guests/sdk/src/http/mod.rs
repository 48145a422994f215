//! Serving and making HTTP requests, on the types of the [`http`](::http) crate.

mod body;
mod client;
mod head;
#[doc(hidden)]
pub mod rules;
mod server;

pub use ::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, header};
pub use body::{Body, Incoming};
pub use client::send;
pub use server::{Handler, after_response};

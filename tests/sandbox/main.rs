//! What a guest can and cannot do to the host, to its neighbours and to the world outside.

mod cache;
mod files;
mod gallery;
mod limits;
mod loading;
mod misbehaviour;
mod output;
mod plugin;
mod requests;
mod secrets;
mod soak;
mod sockets;
mod upstream;

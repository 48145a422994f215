//! `wasi:sockets/ip-name-lookup`, for granted names only.
//!
//! wasmtime-wasi can only turn look-ups on or off, and a look-up of any name is a way to send data out.

use std::net::IpAddr;
use std::sync::Arc;
use std::vec;

use futures::FutureExt;
use wasmtime::component::{Linker, Resource, ResourceType};
use wasmtime_wasi::async_trait;
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddress};
use wasmtime_wasi::p2::{Network, Pollable, subscribe};
use wasmtime_wasi::p3::bindings::sockets::ip_name_lookup as p3;
use wasmtime_wasi::runtime::{AbortOnDropJoinHandle, spawn};

use super::sandbox::policy;
use super::{P2, P3, Policy};
use crate::instance::StoreData;

const MAX_NAME: usize = 254;

type Answer = Result<Vec<IpAddr>, ErrorCode>;

/// Refuses at once, or gives the look-up.
fn look_up(policy: &Arc<Policy>, name: String) -> Result<impl Future<Output = Answer> + use<>, ErrorCode> {
    let literal = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&name).parse::<IpAddr>();
    if literal.is_err() && !policy.network.may_look_up(&name) {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        if !is_plain || !(1..=MAX_NAME).contains(&name.len()) {
            return Err(ErrorCode::InvalidArgument);
        }
        policy.deny(&format!("a look-up of {name}"), "allow.connect", &format!("{name}:PORT"));
        return Err(ErrorCode::AccessDenied);
    }
    let policy = policy.clone();
    Ok(async move {
        if let Ok(ip) = literal {
            return Ok(vec![ip]);
        }
        let addresses = policy.resolver.resolve(&name).await.map_err(|_| ErrorCode::NameUnresolvable)?;
        policy.network.learn(&name, &addresses);
        Ok(addresses)
    })
}

/// A `resolve-address-stream`.
enum Addresses {
    Waiting(AbortOnDropJoinHandle<Answer>),
    Done(Result<vec::IntoIter<IpAddr>, ErrorCode>),
}

impl Addresses {
    fn next(&mut self) -> Result<Option<IpAddress>, ErrorCode> {
        self.ready().now_or_never();
        match self {
            Self::Waiting(_) => Err(ErrorCode::WouldBlock),
            Self::Done(Ok(addresses)) => Ok(addresses.next().map(Into::into)),
            Self::Done(Err(code)) => Err(*code),
        }
    }
}

#[async_trait]
impl Pollable for Addresses {
    async fn ready(&mut self) {
        if let Self::Waiting(task) = self {
            *self = Self::Done(task.await.map(Vec::into_iter));
        }
    }
}

pub(super) fn shadow_p2(linker: &mut Linker<StoreData>) -> wasmtime::Result<()> {
    let mut interface = linker.instance(&format!("wasi:sockets/ip-name-lookup@{P2}"))?;
    interface.resource("resolve-address-stream", ResourceType::host::<Addresses>(), |mut store, index| {
        store.data_mut().table.delete(Resource::<Addresses>::new_own(index))?;
        Ok(())
    })?;
    interface.func_wrap("resolve-addresses", |mut store, (_, name): (Resource<Network>, String)| {
        Ok((match look_up(policy(store.data_mut()), name) {
            Ok(answer) => Ok(store.data_mut().table.push(Addresses::Waiting(spawn(answer)))?),
            Err(code) => Err(code),
        },))
    })?;
    interface.func_wrap(
        "[method]resolve-address-stream.resolve-next-address",
        |mut store, (addresses,): (Resource<Addresses>,)| Ok((store.data_mut().table.get_mut(&addresses)?.next(),)),
    )?;
    interface
        .func_wrap("[method]resolve-address-stream.subscribe", |mut store, (addresses,): (Resource<Addresses>,)| {
            Ok((subscribe(&mut store.data_mut().table, addresses)?,))
        })
}

pub(super) fn shadow_p3(linker: &mut Linker<StoreData>) -> wasmtime::Result<()> {
    let mut interface = linker.instance(&format!("wasi:sockets/ip-name-lookup@{P3}"))?;
    interface.func_wrap_concurrent("resolve-addresses", |accessor, (name,): (String,)| {
        Box::pin(async move {
            let started = accessor.with(|mut store| look_up(policy(store.data_mut()), name));
            let answer = async { started?.await }.await.map_err(|code| match code {
                ErrorCode::InvalidArgument => p3::ErrorCode::InvalidArgument,
                ErrorCode::AccessDenied => p3::ErrorCode::AccessDenied,
                _ => p3::ErrorCode::NameUnresolvable,
            });
            Ok((answer.map(|addresses| addresses.into_iter().map(p3::IpAddress::from).collect::<Vec<_>>()),))
        })
    })
}

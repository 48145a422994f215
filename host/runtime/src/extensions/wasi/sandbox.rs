//! Everything that WASI gives one instance, within its grants and limits.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use futures::future::{BoxFuture, join_all};
use wasmtime::Trap;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p2::DynOutputStream;
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::p2::body::{HostOutgoingBody, StreamContext};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};
use wasmtime_wasi_tls::{WasiTlsCtx, WasiTlsCtxBuilder, WasiTlsCtxView};

use super::holdings::Holdings;
use super::locks::Locks;
use super::outgoing::Outgoing;
use super::output::Output;
use super::random::TooManyBytes;
use super::sockets::Sockets;
use super::{Policy, folders};
use crate::instance::{Ending, ExtensionState, StoreData};

/// The longest that a flush waits for a peer that does not read.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// The preview 1 adapter has one page for all its state, of which `env` and `args` can be sure of this much.
const ADAPTER_ROOM: u64 = 16 << 10;

/// One instance's view of the world.
pub(crate) struct Sandbox {
    policy: Arc<Policy>,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    tls: Option<WasiTlsCtx>,
    outgoing: Outgoing,
    holdings: Holdings,
    pub(super) locks: Locks,
    stdout: Output,
    stderr: Output,
}

impl Sandbox {
    pub fn new(policy: &Arc<Policy>, instance: u32) -> wasmtime::Result<Self> {
        let settings = &policy.settings;
        let stdout = Output::new(policy, instance, "stdout");
        let stderr = Output::new(policy, instance, "stderr");
        let sockets = Sockets::new(policy);

        let mut wasi = WasiCtx::builder();
        wasi.stdout(stdout.clone())
            .stderr(stderr.clone())
            .max_random_size(settings.limits.message)
            .arg(&policy.log.name);
        for argument in &settings.args {
            wasi.arg(argument.expose());
        }
        for (name, value) in &settings.env {
            wasi.env(name, value.expose());
        }
        // A guest with no grant may still make a socket, so that the denial can name the address it wanted.
        wasi.allow_tcp(true)
            .allow_udp(true)
            .socket_addr_check(move |address, purpose| Box::pin(std::future::ready(sockets.permit(address, purpose))));
        folders::preopen(&mut wasi, &settings.allow)?;

        Ok(Self {
            policy: policy.clone(),
            wasi: wasi.build(),
            http: WasiHttpCtx::new(),
            tls: None,
            outgoing: Outgoing::new(policy),
            holdings: Holdings::new(policy),
            locks: Locks::default(),
            stdout,
            stderr,
        })
    }

    /// Every WASI call passes here. It cannot fail, so an instance that holds too much loses all its
    /// resources instead. That frees the host at once, and the guest traps on the next one that it uses.
    #[inline]
    fn of(data: &mut StoreData) -> (&mut Self, &mut ResourceTable) {
        let (sandbox, table) = data.state_and_table::<Self>();
        if sandbox.holdings.is_due() && !sandbox.holdings.audit(table, sandbox.outgoing.in_flight()) {
            release(table);
        }
        (sandbox, table)
    }
}

fn release(table: &mut ResourceTable) {
    // A body that is merely dropped ends as though it were complete.
    for body in table.iter_mut().filter_map(|entry| entry.downcast_mut::<HostOutgoingBody>()) {
        let (placeholder, _) = HostOutgoingBody::new(StreamContext::Response, None, 1, 0);
        mem::replace(body, placeholder).abort();
    }
    *table = ResourceTable::new();
    table.set_max_capacity(0);
}

pub(super) fn policy(data: &mut StoreData) -> &Arc<Policy> {
    &data.state::<Sandbox>().policy
}

pub(super) fn tls_view(data: &mut StoreData) -> WasiTlsCtxView<'_> {
    let (sandbox, table) = Sandbox::of(data);
    let make = || WasiTlsCtxBuilder::new().provider(Box::new(sandbox.policy.trust.clone())).build();
    WasiTlsCtxView { ctx: sandbox.tls.get_or_insert_with(make), table }
}

impl WasiView for StoreData {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (sandbox, table) = Sandbox::of(self);
        WasiCtxView { ctx: &mut sandbox.wasi, table }
    }
}

impl WasiHttpView for StoreData {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let trace = self.sole_trace().clone();
        let (sandbox, table) = Sandbox::of(self);
        sandbox.outgoing.trace = trace;
        WasiHttpCtxView { ctx: &mut sandbox.http, table, hooks: &mut sandbox.outgoing }
    }
}

impl ExtensionState for Sandbox {
    /// A drop would lose what the guest has written to sockets and files.
    fn flush<'a>(&'a mut self, table: &'a mut ResourceTable) -> Option<BoxFuture<'a, ()>> {
        let streams = table.iter_mut().filter_map(|entry| entry.downcast_mut::<DynOutputStream>());
        let flushes = join_all(streams.map(|stream| async move {
            if stream.flush().is_ok() {
                stream.ready().await;
            }
        }));
        Some(Box::pin(async { _ = tokio::time::timeout(FLUSH_TIMEOUT, flushes).await }))
    }

    fn explain(&self, error: &wasmtime::Error) -> Option<Ending> {
        self.stderr.finish();
        match (self.holdings.breach(), error.downcast_ref(), error.downcast_ref::<TooManyBytes>()) {
            (Some(breach), ..) => Some(Ending::Fault(breach.to_owned())),
            (_, Some(I32Exit(status)), _) => Some(Ending::Exit(*status)),
            (.., Some(error)) => {
                Some(Ending::Fault(format!("{error} ({})", ByteSize(self.policy.settings.limits.message))))
            }
            _ if error.downcast_ref() == Some(&Trap::UnreachableCodeReached) => self.stderr.panic().map(Ending::Fault),
            // The adapter runs out of its own memory, and then traps as it tries to say so.
            _ if error.downcast_ref() == Some(&Trap::CannotLeaveComponent) => {
                let settings = &self.policy.settings;
                let variables = settings.env.iter().map(|(name, value)| name.len() + value.expose().len());
                let size: usize = variables.chain(settings.args.iter().map(|it| it.expose().len())).sum();
                let size = Some(ByteSize(size as u64)).filter(|size| size.0 > ADAPTER_ROOM)?;
                let help = "its WASI preview 1 adapter can take; put long values in `config` or a file";
                Some(Ending::Fault(format!("its `env` and `args` come to {size}, which is more than {help}")))
            }
            _ => None,
        }
    }

    fn close(&mut self, table: &mut ResourceTable) {
        self.stdout.finish();
        self.stderr.finish();
        release(table);
    }
}

//! Everything that WASI gives one instance, within its grants and limits.

mod budget;
mod explain;
mod folders;
mod holdings;
mod link;
mod lookup;
mod memory;
mod network;
mod outgoing;
mod output;
mod policy;
mod secrets;
mod standard;
mod tls;
mod trust;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use http::HeaderValue;
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p2::DynOutputStream;
use wasmtime_wasi::{WasiCtx, WasiCtxView};
use wasmtime_wasi_http::p2::body::{HostOutgoingBody, StreamContext};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView};
use wasmtime_wasi_tls::{WasiTlsCtx, WasiTlsCtxView};

pub(crate) use link::add_to_linker;
pub(crate) use policy::Policy;
pub(crate) use secrets::Secrets;
pub(crate) use standard::{define_standard, is_standard};
pub(crate) use trust::Trust;

use holdings::Holdings;
use memory::Memory;
use network::Sockets;
use outgoing::Outgoing;
use output::Output;

/// The longest that [`Sandbox::flush`] waits for a peer that does not read.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// A store's data that has a sandbox.
pub(crate) trait Sandboxed: Send + 'static {
    fn sandbox(&mut self) -> &mut Sandbox;
}

/// One instance's view of the world. Dropping it closes the instance's sockets and files.
pub(crate) struct Sandbox {
    /// Every resource that the host keeps for the instance. It is emptied if they take too much of the host,
    /// so any look-up may fail.
    pub table: ResourceTable,
    policy: Arc<Policy>,
    instance: u32,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    tls: Option<WasiTlsCtx>,
    outgoing: Outgoing,
    memory: Memory,
    holdings: Holdings,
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
        wasi.stdout(stdout.clone()).stderr(stderr.clone()).max_random_size(settings.limits.message).arg(&policy.name);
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

        let mut table = ResourceTable::new();
        table.set_max_capacity(settings.limits.handles as usize);
        Ok(Self {
            table,
            policy: policy.clone(),
            instance,
            wasi: wasi.build(),
            http: WasiHttpCtx::new(),
            tls: None,
            outgoing: Outgoing::new(policy),
            memory: Memory::new(policy),
            holdings: Holdings::new(policy),
            stdout,
            stderr,
        })
    }

    pub fn limiter(&mut self) -> &mut dyn ResourceLimiter {
        &mut self.memory
    }

    pub fn wasi(&mut self) -> WasiCtxView<'_> {
        self.count_call();
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }

    /// The view for both WASI 0.2 and 0.3.
    pub fn http(&mut self) -> WasiHttpCtxView<'_> {
        self.count_call();
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.outgoing }
    }

    pub fn tls(&mut self) -> WasiTlsCtxView<'_> {
        self.count_call();
        let ctx = self.tls.get_or_insert_with(|| tls::context(&self.policy));
        WasiTlsCtxView { ctx, table: &mut self.table }
    }

    /// Sets the header for outgoing requests that have none of their own.
    pub fn set_traceparent(&mut self, traceparent: Option<HeaderValue>) {
        self.outgoing.traceparent = traceparent;
    }

    /// Lets out what the guest has written to sockets and files, which a drop would lose.
    pub async fn flush(&mut self) {
        let streams = self.table.iter_mut().filter_map(|entry| entry.downcast_mut::<DynOutputStream>());
        let flushes = streams.map(|stream| async move {
            if stream.flush().is_ok() {
                stream.ready().await;
            }
        });
        _ = tokio::time::timeout(FLUSH_TIMEOUT, join_all(flushes)).await;
    }

    /// Every WASI call passes here. It cannot fail, so an instance that holds too much loses all its
    /// resources instead. That frees the host at once, and the guest traps on the next one that it uses.
    fn count_call(&mut self) {
        if self.holdings.is_due() && !self.holdings.audit(&mut self.table, self.outgoing.in_flight()) {
            self.release();
        }
    }

    fn release(&mut self) {
        // A body that is merely dropped ends as though it were complete.
        for body in self.table.iter_mut().filter_map(|entry| entry.downcast_mut::<HostOutgoingBody>()) {
            let (placeholder, _) = HostOutgoingBody::new(StreamContext::Response, None, 1, 0);
            mem::replace(body, placeholder).abort();
        }
        self.table = ResourceTable::new();
        self.table.set_max_capacity(0);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.stdout.finish();
        self.stderr.finish();
        self.release();
    }
}

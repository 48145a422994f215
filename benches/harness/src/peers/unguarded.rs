//! The hello guest on hyper and wasmtime alone, with no pool, limit or metric: the ceiling for a host that uses both.

use std::process::Command;

use cotillion_test_support::guest;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::sync::{Mutex, oneshot};
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig, Result, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::p2::bindings::http::types::Scheme;
use wasmtime_wasi_http::p2::bindings::{Proxy, ProxyPre};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView};

/// What has an instance of its own.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Each {
    Connection,
    Request,
}

pub fn command(each: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--serve-unguarded", each]);
    command
}

#[tokio::main]
pub async fn serve(each: Each) -> Result<()> {
    let mut pool = PoolingAllocationConfig::new();
    pool.linear_memory_keep_resident(256 << 10).table_keep_resident(4 << 10).pagemap_scan(Enabled::Auto);
    let engine = Engine::new(super::bare::config().allocation_strategy(pool))?;
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    let code = ProxyPre::new(linker.instantiate_pre(&Component::from_file(&engine, guest("bench_hello"))?)?)?;
    let listener = super::hyper::listen().await?;
    loop {
        let ((stream, _), code) = (listener.accept().await?, code.clone());
        stream.set_nodelay(true)?;
        tokio::spawn(async move {
            let kept = Mutex::new(None);
            let hello = service_fn(|request| async {
                let mut kept = kept.lock().await;
                let response = answer(&code, &mut kept, request).await;
                kept.take_if(|_| each == Each::Request);
                response.map_err(|error| error.to_string())
            });
            http1::Builder::new().serve_connection(TokioIo::new(stream), hello).await
        });
    }
}

async fn answer(
    code: &ProxyPre<Data>,
    kept: &mut Option<(Proxy, Store<Data>)>,
    request: Request<Incoming>,
) -> Result<Response<WasiBody>> {
    let (instance, store) = match kept {
        Some(kept) => kept,
        None => {
            let data = Data(WasiCtx::builder().build(), WasiHttpCtx::new(), ResourceTable::new(), Offline);
            let mut store = Store::new(code.engine(), data);
            store.set_epoch_deadline(1);
            kept.insert((code.instantiate_async(&mut store).await?, store))
        }
    };
    let (mut http, (respond, response)) = (store.data_mut().http(), oneshot::channel());
    let request = request.map(|body| body.map_err(|_| Error::ConnectionTerminated));
    let (request, outparam) = (http.new_incoming_request(Scheme::Http, request)?, http.new_response_outparam(respond)?);
    instance.wasi_http_incoming_handler().call_handle(store, request, outparam).await?;
    Ok(response.await??)
}

struct Data(WasiCtx, WasiHttpCtx, ResourceTable, Offline);

impl WasiView for Data {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.2 }
    }
}

impl WasiHttpView for Data {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.1, table: &mut self.2, hooks: &mut self.3 }
    }
}

struct Offline;

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Offline {
    fn send_request(
        &mut self,
        _: Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        Box::new(async { Err(Error::HttpRequestDenied) })
    }
}

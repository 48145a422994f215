//! Cleartext HTTP/2, on the same port as HTTP/1.1.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::Bytes;
use cotillion_test_support::{PATIENCE, Signal};
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::{self, SendRequest};
use hyper::{Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::clients::{ENDLESS, assert_survived, with_state};
use crate::peer::{Peer, wait_refused};
use crate::system::{api, wait_in_flight};

type Chunk = Result<Frame<Bytes>, Infallible>;

/// One connection.
pub struct Client {
    runtime: Runtime,
    sender: SendRequest<StreamBody<UnboundedReceiver<Chunk>>>,
    connection: JoinHandle<hyper::Result<()>>,
}

impl Client {
    fn connect(address: SocketAddr) -> Self {
        Self::with_window(address, 64 * 1024)
    }

    /// The host may send this much of a body ahead of the test's reading.
    pub fn with_window(address: SocketAddr, window: u32) -> Self {
        let runtime = Runtime::new().unwrap();
        let (sender, connection) = runtime.block_on(async {
            let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
            http2::Builder::new(TokioExecutor::new())
                .initial_stream_window_size(window)
                .handshake(stream)
                .await
                .unwrap()
        });
        Client { connection: runtime.spawn(connection), runtime, sender }
    }

    fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await }).expect("the host answers")
    }

    /// The head of the response, and where to write the request's body.
    pub fn open(&self, script: &str) -> (Response<Incoming>, UnboundedSender<Chunk>) {
        let (upload, body) = mpsc::unbounded();
        let request = Request::post("http://test/").header("x-script", script).body(StreamBody::new(body));
        (self.wait(self.sender.clone().send_request(request.unwrap())).unwrap(), upload)
    }

    fn chunk(&self, response: &mut Response<Incoming>) -> Bytes {
        self.wait(response.frame()).unwrap().unwrap().into_data().unwrap()
    }

    pub fn rest(&self, response: Response<Incoming>) -> hyper::Result<Bytes> {
        Ok(self.wait(response.collect())?.to_bytes())
    }

    fn script(&self, script: &str) -> Bytes {
        self.rest(self.open(script).0).unwrap()
    }
}

#[test]
fn streams_run_side_by_side_and_both_ways() {
    let host = api("instances = 2").start();
    let client = Client::connect(host.address("api"));
    let (mut echo, upload) = client.open("echo");
    assert_eq!(echo.version(), Version::HTTP_2);
    for word in ["ping", "pong"] {
        upload.unbounded_send(Ok(Frame::data(word.into()))).unwrap();
        assert_eq!(client.chunk(&mut echo), word);
        assert_eq!(client.script("say beside"), "beside");
    }
    drop(upload);
    assert_eq!(client.rest(echo).unwrap(), "");
}

#[test]
fn a_handler_that_fails_in_its_body_resets_only_its_stream() {
    let host = api("").start();
    let client = Client::connect(host.address("api"));
    for failure in ["trap", "abandon"] {
        let (mut response, _) = client.open(&format!("send part; gate {failure}; {failure}"));
        assert_eq!(client.chunk(&mut response), "part");
        host.project().open_gate(failure);
        assert!(client.rest(response).is_err());
        assert_eq!(client.script("say next"), "next");
    }
}

#[test]
fn a_client_that_resets_its_streams_leaves_the_instance_its_state() {
    let host = api("").start();
    let client = Client::connect(host.address("api"));
    for _ in 0..5 {
        drop(client.open("quiet count n; echo"));
        drop(client.open("quiet count n; repeat 1000000000 send $(bytes 4096)"));
    }
    assert_eq!(client.script("count n"), "11");
    assert_eq!(host.events_like("component_failed"), []);
}

#[test]
fn the_limits_are_announced() {
    let host = api("").start();
    let mut peer = Peer::connect(host.address("api"));
    peer.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0");
    let settings = peer.read_frame();
    let value = |id: u8| {
        let setting = settings.chunks(6).find(|setting| setting[..2] == [0, id]);
        u32::from_be_bytes(setting.unwrap()[2..].try_into().unwrap())
    };
    let (max_concurrent_streams, max_header_list_size) = (value(3), value(6));
    assert_eq!((max_concurrent_streams, max_header_list_size), (128, 64 * 1024));
}

#[test]
fn a_drain_sends_goaway_and_finishes_the_open_stream() {
    let mut host = api("").start();
    let (idle, busy) = (Client::connect(host.address("api")), Client::connect(host.address("api")));
    assert_eq!(idle.script("say ok"), "ok");
    let (response, _) = busy.open("send first; gate rest; send last");

    host.signal(Signal::TERM);
    // The client still has its sender, so only a GOAWAY can end this cleanly.
    let Client { runtime, sender: _sender, connection } = idle;
    runtime.block_on(connection).unwrap().unwrap();

    host.project().open_gate("rest");
    assert_eq!(busy.rest(response).unwrap(), "firstlast");
    assert_eq!(host.wait_exit(), 0);
}

#[test]
fn a_drain_waits_for_a_response_that_waits_for_the_clients_window() {
    let mut host = api("").start();
    let client = Client::with_window(host.address("api"), 1024);
    let (response, _) = client.open("send $(bytes 4096); finish; log handled");
    host.wait_log("handled");

    host.signal(Signal::TERM);
    wait_refused(host.address("api"));
    wait_in_flight(&host, 1);
    assert_eq!(client.rest(response).unwrap().len(), 4096);
    assert_eq!(host.wait_exit(), 0);
}

#[test]
fn a_slow_stream_is_cut_alone() {
    let host = with_state("limits.call = '1s'");
    let client = Client::with_window(host.address("api"), 1024);
    for script in ["send reading; body", ENDLESS] {
        let (response, _upload) = client.open(script);
        assert_survived(&host);
        assert!(client.rest(response).is_err(), "{script}");
        assert_eq!(client.script("say next"), "next");
    }
}

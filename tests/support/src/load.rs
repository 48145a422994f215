use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::eventually;
use crate::http::Request;

/// Each client's pause between requests, which leaves the processor to what is being tested.
const PAUSE: Duration = Duration::from_millis(2);

/// Clients that send one script to a test guest again and again, until they are ended or dropped.
pub struct Load {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    ended: AtomicBool,
    answers: Mutex<BTreeMap<String, u64>>,
}

impl Load {
    /// Starts the clients.
    pub fn begin(address: SocketAddr, script: &str, clients: usize) -> Self {
        let shared = Arc::<Shared>::default();
        let client = |_| {
            let (shared, script) = (shared.clone(), script.to_owned());
            thread::spawn(move || {
                while !shared.ended.load(Ordering::Relaxed) {
                    let answer = match Request::script(address, &script).try_send() {
                        Ok(response) => format!("{} {}", response.status, response.body),
                        Err(error) => format!("no response: {error}"),
                    };
                    *shared.answers.lock().unwrap().entry(answer).or_default() += 1;
                    thread::sleep(PAUSE);
                }
            })
        };
        Load { clients: (0..clients).map(client).collect(), shared }
    }

    /// How many requests have ended so far.
    pub fn count(&self) -> u64 {
        self.shared.answers.lock().unwrap().values().sum()
    }

    /// Waits until this many more have ended.
    #[track_caller]
    pub fn wait_for(&self, more: u64) {
        let goal = self.count() + more;
        eventually("more requests to end", || (self.count() >= goal).then_some(()));
    }

    /// Lets the requests under way end, and counts each distinct answer: `STATUS BODY` or `no response: …`.
    pub fn end(mut self) -> BTreeMap<String, u64> {
        self.shared.ended.store(true, Ordering::Relaxed);
        self.clients.drain(..).for_each(|client| client.join().unwrap());
        self.shared.answers.lock().unwrap().clone()
    }

    /// Ends it after a few more requests, and asserts that every one had status 200 and this body.
    #[track_caller]
    pub fn expect_only(self, body: &str) {
        self.wait_for(5);
        assert_eq!(self.end().into_keys().collect::<Vec<_>>(), [format!("200 {body}")]);
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.ended.store(true, Ordering::Relaxed);
    }
}

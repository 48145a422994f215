//! `limits.call` for a request: to the head, and then between writes.
//!
//! A request whose guest is late fails. A guest that waits for a slow client is not late, so the client is cut instead.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, OptionFuture};
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::{sleep, sleep_until};

use super::Handler;
use super::server::Client;
use crate::instance::{Expiry, Instance, Watchdog};

/// The time that each byte to or from a client earns: it must keep up 500 bytes a second.
const PER_BYTE: Duration = Duration::from_millis(2);

/// How long a warm instance has to notice that a drain has cut its client, and so live to be stopped.
const GRACE_AFTER_CUT: Duration = Duration::from_secs(2);

pub(super) struct RequestWatchdog {
    progress: Arc<Progress>,
    /// Keeps the request in flight for as long as the guest works on it, or until it has failed.
    client: Mutex<Option<Client>>,
}

/// What a request's bodies tell its [`RequestWatchdog`].
pub(super) struct Progress {
    limit: Duration,
    state: Mutex<State>,
    pub upload: AtomicWaker,
    pub download: AtomicWaker,
}

struct State {
    deadline: Instant,
    /// The guest has begun to read a request body that has not ended.
    is_uploading: bool,
    /// The connection has not come back for more of the response.
    is_downloading: bool,
    is_client_cut: bool,
    has_returned: bool,
    is_late: bool,
    /// The request's body has gone past its route's `max-body`.
    is_too_large: bool,
}

impl Watchdog for RequestWatchdog {
    fn deadline(&self) -> Instant {
        self.progress.state.lock().deadline
    }

    fn expired<'a>(&'a self, instance: &'a Instance) -> BoxFuture<'a, Expiry> {
        let (definition, limit) = (&instance.definition, humantime::format_duration(self.progress.limit));
        let cut = OptionFuture::from(definition.get::<Handler>().map(|handler| handler.cut.notified()));
        Box::pin(async move {
            tokio::select! {
                () = self.guest_is_late() => return Expiry::Late(format!("a request outlasted `limits.call`, {limit}")),
                Some(()) = cut => {}
            }
            self.progress.cut_upload();
            self.client.lock().iter().for_each(Client::cut);
            if !definition.kind().is_per_request() {
                sleep(GRACE_AFTER_CUT).await;
            }
            Expiry::Cut("a request outlasted the drain".to_owned())
        })
    }
}

impl RequestWatchdog {
    pub(super) fn new(began: Instant, limit: Duration, client: Client) -> (Self, Arc<Progress>) {
        let (is_uploading, is_downloading, is_client_cut, has_returned, is_late, is_too_large) = Default::default();
        let state = State {
            deadline: began + limit,
            is_uploading,
            is_downloading,
            is_client_cut,
            has_returned,
            is_late,
            is_too_large,
        };
        let (state, upload, download) = (state.into(), AtomicWaker::new(), AtomicWaker::new());
        let progress = Arc::new(Progress { limit, state, upload, download });
        (Self { progress: progress.clone(), client: Some(client).into() }, progress)
    }

    async fn guest_is_late(&self) {
        let progress = &*self.progress;
        while !progress.is_late() {
            let deadline = self.deadline();
            sleep_until(deadline.into()).await;
            let mut state = progress.state.lock();
            if state.deadline != deadline {
                continue;
            }
            state.is_late = state.is_client_cut || !state.is_uploading && !state.is_downloading;
            let is_clients_fault = !state.is_late && state.is_downloading;
            if !state.is_late {
                state.deadline = Instant::now() + progress.limit;
            }
            drop(state);
            progress.cut_upload();
            self.client.lock().iter().filter(|_| is_clients_fault).for_each(Client::cut);
        }
        progress.download.wake();
        self.client.lock().take();
    }
}

impl Progress {
    pub fn is_late(&self) -> bool {
        self.state.lock().is_late
    }

    pub fn is_client_cut(&self) -> bool {
        self.state.lock().is_client_cut
    }

    pub fn is_too_large(&self) -> bool {
        self.state.lock().is_too_large
    }

    pub fn refuse_upload(&self) {
        let mut state = self.state.lock();
        (state.is_too_large, state.is_uploading) = (true, false);
    }

    pub fn has_returned(&self) -> bool {
        self.state.lock().has_returned
    }

    pub fn handler_returned(&self) {
        self.state.lock().has_returned = true;
        self.download.wake();
    }

    pub fn uploaded(&self, bytes: usize, has_more: bool) {
        let mut state = self.state.lock();
        state.is_uploading = has_more;
        self.extend(&mut state, PER_BYTE.saturating_mul(bytes as u32));
    }

    /// The connection has taken the head or a frame. Whichever side was waited for has earned more time.
    pub fn downloaded(&self, bytes: usize) {
        let mut state = self.state.lock();
        let was_clients_turn = std::mem::replace(&mut state.is_downloading, true);
        self.extend(&mut state, if was_clients_turn { PER_BYTE.saturating_mul(bytes as u32) } else { self.limit });
    }

    /// The connection has all that the guest has written, or is gone. The guest has its whole limit for the next step.
    pub fn download_caught_up(&self) {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.is_downloading) {
            self.extend(&mut state, self.limit);
        }
    }

    fn extend(&self, state: &mut State, time: Duration) {
        if !state.is_late && !time.is_zero() {
            state.deadline = (state.deadline + time).min(Instant::now() + self.limit);
        }
    }

    fn cut_upload(&self) {
        self.state.lock().is_client_cut = true;
        self.upload.wake();
    }
}

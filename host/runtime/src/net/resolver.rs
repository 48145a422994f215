//! Looking up names.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::grants::LOCALHOST;

/// Look-ups at once, for one component. Each takes a thread that files and other components need too.
const MAX_LOOKUPS: usize = 8;

/// The system's resolver. It checks no grant.
#[derive(Clone)]
pub(crate) struct Resolver(Arc<Semaphore>);

impl Default for Resolver {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_LOOKUPS)))
    }
}

impl Resolver {
    pub async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if name.trim_end_matches('.').eq_ignore_ascii_case("localhost") {
            return Ok(LOCALHOST.to_vec());
        }
        let (name, turn) = (name.to_owned(), self.0.clone().acquire_owned().await.map_err(io::Error::other)?);
        tokio::task::spawn_blocking(move || {
            // The thread holds the turn, since it goes on when the guest gives up.
            let _turn = turn;
            Ok((name, 0).to_socket_addrs()?.map(|address| address.ip().to_canonical()).collect())
        })
        .await?
    }
}

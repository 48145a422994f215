//! `wasi:sockets`, within the grants.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use wasmtime_wasi::sockets::SocketAddrUse;

use super::Policy;
use crate::net::Recent;

/// Decides on each use of an address by one instance's sockets.
pub(super) struct Sockets {
    policy: Arc<Policy>,
    /// It has bound a UDP socket under `allow.bind`, so anyone may write to it.
    serves_udp: AtomicBool,
    /// Those who did, and may be answered.
    peers: Recent<SocketAddr>,
}

impl Sockets {
    pub fn new(policy: &Arc<Policy>) -> Self {
        Self { policy: policy.clone(), serves_udp: AtomicBool::new(false), peers: Recent::default() }
    }

    pub fn permit(&self, address: SocketAddr, purpose: SocketAddrUse) -> bool {
        let network = &self.policy.network;
        let may_connect = || network.may_connect(address);
        let may_bind = |address| network.may_bind(address);
        let deny = |action: &str, key, address: SocketAddr| {
            self.policy.deny(&format!("{action} {address}"), key, &address.to_string());
            false
        };
        // Every client binds to this, mostly without saying so. It cannot listen there without a grant.
        let is_client = address.ip().is_unspecified() && address.port() == 0;

        match purpose {
            SocketAddrUse::TcpConnect => may_connect() || deny("a connection to", "allow.connect", address),
            SocketAddrUse::TcpBind => is_client || may_bind(address) || deny("a bind to", "allow.bind", address),
            SocketAddrUse::TcpListen => {
                // By now the system has chosen a port, if the guest asked for port 0.
                let any_port = SocketAddr::new(address.ip(), 0);
                may_bind(address) || may_bind(any_port) || deny("a listener on", "allow.bind", any_port)
            }
            SocketAddrUse::TcpAccept => true,
            SocketAddrUse::UdpBind if may_bind(address) => {
                self.serves_udp.store(true, Relaxed);
                true
            }
            SocketAddrUse::UdpBind => {
                // The check cannot tell sockets apart, so a server could be reached on a client's socket too.
                (is_client && !network.only_serves()) || deny("a bind to", "allow.bind", address)
            }
            SocketAddrUse::UdpSend => {
                may_connect() || self.peers.contains(&address) || deny("a datagram to", "allow.connect", address)
            }
            SocketAddrUse::UdpReceive if self.serves_udp.load(Relaxed) => {
                self.peers.insert(address);
                true
            }
            SocketAddrUse::UdpReceive => may_connect(),
        }
    }
}

//! Name look-up and TCP connection under a deadline, which `std::net` cannot give on WASI.

use std::net::IpAddr;

use cotillion_sdk::wasip2::io::streams::{InputStream, OutputStream};
use cotillion_sdk::wasip2::sockets::instance_network::instance_network;
use cotillion_sdk::wasip2::sockets::ip_name_lookup::resolve_addresses;
use cotillion_sdk::wasip2::sockets::network::{
    ErrorCode, IpAddress, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress, Ipv6SocketAddress, Network,
};
use cotillion_sdk::wasip2::sockets::tcp::TcpSocket;
use cotillion_sdk::wasip2::sockets::tcp_create_socket::create_tcp_socket;

use crate::{Address, Deadline, Fault};

/// The streams come first, because they must be dropped before their socket.
type Connected = (InputStream, OutputStream, TcpSocket);

/// Short enough to keep a NAT or load balancer from forgetting an idle connection.
const KEEP_ALIVE_NANOSECONDS: u64 = 60_000_000_000;

/// Tries each of the host's addresses in turn.
pub(crate) fn dial(address: &Address, deadline: Deadline) -> Result<Connected, Fault> {
    let dialler = Dialler { network: instance_network(), address };
    let candidates = dialler.resolve(deadline)?;
    let mut last = Fault::Lost("the name has no address".to_owned());
    for (tried, &ip) in candidates.iter().enumerate() {
        match dialler.connect(ip, deadline.share(candidates.len() - tried)) {
            Ok(connected) => return Ok(connected),
            Err(fault) => last = fault,
        }
    }
    Err(last)
}

struct Dialler<'a> {
    network: Network,
    address: &'a Address,
}

impl Dialler<'_> {
    fn resolve(&self, deadline: Deadline) -> Result<Vec<IpAddress>, Fault> {
        match self.address.host.parse() {
            Ok(IpAddr::V4(ip)) => return Ok(vec![IpAddress::Ipv4(ip.octets().into())]),
            Ok(IpAddr::V6(ip)) => return Ok(vec![IpAddress::Ipv6(ip.segments().into())]),
            Err(_) => {}
        }
        let lookup = resolve_addresses(&self.network, &self.address.host).map_err(|code| self.fault(code))?;
        let mut found = Vec::new();
        loop {
            match lookup.resolve_next_address() {
                Ok(Some(ip)) => found.push(ip),
                Ok(None) => return Ok(found),
                Err(ErrorCode::WouldBlock) => deadline.wait(&lookup.subscribe())?,
                Err(code) => return Err(self.fault(code)),
            }
        }
    }

    fn connect(&self, ip: IpAddress, deadline: Deadline) -> Result<Connected, Fault> {
        let port = self.address.port;
        let (family, remote) = match ip {
            IpAddress::Ipv4(address) => {
                (IpAddressFamily::Ipv4, IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address }))
            }
            IpAddress::Ipv6(address) => {
                let remote = Ipv6SocketAddress { port, address, flow_info: 0, scope_id: 0 };
                (IpAddressFamily::Ipv6, IpSocketAddress::Ipv6(remote))
            }
        };
        let fault = |code| self.fault(code);
        let socket = create_tcp_socket(family).map_err(fault)?;
        socket.set_keep_alive_enabled(true).map_err(fault)?;
        socket.set_keep_alive_idle_time(KEEP_ALIVE_NANOSECONDS).map_err(fault)?;
        socket.start_connect(&self.network, remote).map_err(fault)?;
        loop {
            match socket.finish_connect() {
                Ok((input, output)) => return Ok((input, output, socket)),
                Err(ErrorCode::WouldBlock) => deadline.wait(&socket.subscribe())?,
                Err(code) => return Err(fault(code)),
            }
        }
    }

    fn fault(&self, code: ErrorCode) -> Fault {
        Fault::Lost(match code {
            ErrorCode::AccessDenied => format!(r#"not allowed: add allow.connect = ["{}"]"#, self.address),
            other => other.name().replace('-', " "),
        })
    }
}

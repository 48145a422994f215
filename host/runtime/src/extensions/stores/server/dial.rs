//! Opening a connection, within the component's grants.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rustix::net::sockopt;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{Deadline, Fault, Server};
use crate::net::Access;

/// Short enough to keep a NAT or a load balancer from forgetting an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

pub(in crate::extensions::stores) trait Stream:
    AsyncRead + AsyncWrite + Send + Sync + Unpin
{
}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// Where a server listens. It displays as `allow.connect` would have it.
#[derive(Clone)]
pub(in crate::extensions::stores) struct Address {
    /// A name or an IP address, with no brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost") || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl Deadline {
    /// An equal part of the time that is left, for the first of so many tries.
    pub fn share(&self, tries: usize) -> Self {
        Self::new(self.at.saturating_duration_since(Instant::now()) / tries as u32)
    }
}

impl<T> Server<T> {
    fn access(&self) -> &Access {
        self.definition.get().expect("every native provider has its grants")
    }

    /// Tries each of the host's addresses in turn.
    pub async fn dial(&self, address: &Address, deadline: &Deadline) -> Result<TcpStream, Fault> {
        let Access { network, resolver, .. } = self.access();
        let denied = || Fault::Lost(format!(r#"not allowed: add allow.connect = ["{address}"]"#));
        let found = match address.host.parse() {
            Ok(ip) => vec![ip],
            Err(_) if !network.may_look_up(&address.host) => return Err(denied()),
            Err(_) => {
                let found = deadline.wait(resolver.resolve(&address.host)).await??;
                network.learn(&address.host, &found);
                found
            }
        };
        let found = found.into_iter().map(|ip| SocketAddr::new(ip, address.port));
        let (granted, mut last): (Vec<_>, _) = (found.filter(|it| network.may_connect(*it)).collect(), denied());
        for (tried, address) in granted.iter().enumerate() {
            match deadline.share(granted.len() - tried).wait(connect(*address)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => last = error.into(),
                Err(fault) => last = fault,
            }
        }
        Err(last)
    }

    /// It always verifies the certificate and its name.
    pub async fn secure(
        &self,
        stream: TcpStream,
        address: &Address,
        protocol: Option<&str>,
    ) -> Result<TlsStream<TcpStream>, Fault> {
        let failed = |cause: &dyn fmt::Display| {
            let advice = "if the server's certificate authority is a private one, name its file in tls.ca";
            Fault::Lost(format!("the TLS handshake failed: {cause}; {advice}"))
        };
        let name = ServerName::try_from(address.host.clone()).map_err(|error| failed(&error))?;
        let connector = TlsConnector::from(self.access().trust.config().await?);
        let connector = connector.with_alpn(protocol.into_iter().map(Vec::from).collect());
        connector.connect(name, stream).await.map_err(|error| failed(&error))
    }
}

async fn connect(address: SocketAddr) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, KEEP_ALIVE)?;
    Ok(stream)
}

//! Sockets and outgoing HTTP.

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddrV4};

use cotillion_sdk_async::anyhow::Context;
use cotillion_sdk_async::http::{self, Request};
use cotillion_sdk_async::wasip3::sockets::ip_name_lookup::resolve_addresses;
use cotillion_sdk_async::wasip3::sockets::types::{
    IpAddress, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress, TcpSocket, UdpSocket,
};
use cotillion_sdk_async::wasip3::wit_stream;
use cotillion_sdk_async::wit_bindgen::{StreamReader, StreamWriter};
use cotillion_sdk_async::{Result, bail, ensure};

use crate::{Command, exchange};

struct Connection {
    _socket: TcpSocket,
    incoming: StreamReader<u8>,
    outgoing: StreamWriter<u8>,
}

thread_local! {
    /// A command takes what it uses out of these, and puts it back afterwards.
    static CONNECTION: RefCell<Option<Connection>> = const { RefCell::new(None) };
    static LISTENER: RefCell<Option<(TcpSocket, StreamReader<TcpSocket>)>> = const { RefCell::new(None) };
}

pub async fn run(mut command: Command) -> Result<String> {
    match command.name.as_str() {
        "lookup" => return Ok(lookup(command.word()?).await?.to_string()),
        "connect" => {
            let socket = TcpSocket::create(IpAddressFamily::Ipv4)?;
            socket.connect(address(&command.word()?).await?).await?;
            keep(socket);
        }
        "bind" | "listen" => {
            let socket = TcpSocket::create(IpAddressFamily::Ipv4)?;
            if command.name == "bind" {
                socket.bind(address(&command.word()?).await?)?;
            }
            let arrivals = socket.listen()?;
            let IpSocketAddress::Ipv4(local) = socket.get_local_address()? else { bail!("the address is not IPv4") };
            LISTENER.set(Some((socket, arrivals)));
            return Ok(SocketAddrV4::new(<[u8; 4]>::from(local.address).into(), local.port).to_string());
        }
        "accept" => {
            let mut listener = LISTENER.take().context("bind first")?;
            keep(listener.1.next().await.context("the listener has closed")?);
            LISTENER.set(Some(listener));
        }
        "write-line" => {
            let mut connection = CONNECTION.take().context("connect first")?;
            let unsent = connection.outgoing.write_all((command.text() + "\n").into()).await;
            ensure!(unsent.is_empty(), "the connection has closed");
            CONNECTION.set(Some(connection));
        }
        "read-line" => {
            let (mut connection, mut line) = (CONNECTION.take().context("connect first")?, Vec::new());
            while let Some(byte) = connection.incoming.next().await.filter(|&byte| byte != b'\n') {
                line.push(byte);
            }
            CONNECTION.set(Some(connection));
            return Ok(String::from_utf8(line)?);
        }
        "udp" => {
            let (socket, peer) = (UdpSocket::create(IpAddressFamily::Ipv4)?, address(&command.word()?).await?);
            socket.send(command.text().into(), Some(peer)).await?;
            return Ok(String::from_utf8(socket.receive().await?.0)?);
        }
        "fetch" => {
            let (request, body) = (Request::builder().uri(command.word()?), command.text());
            let response = http::send(request.method(if body.is_empty() { "GET" } else { "POST" }).body(body)?).await?;
            return Ok(format!("{} {}", response.status().as_u16(), response.into_body().text(u64::MAX).await?));
        }
        _ => return exchange::run(command).await,
    }
    Ok(String::new())
}

async fn lookup(name: String) -> Result<Ipv4Addr> {
    let found = resolve_addresses(name).await?.into_iter().find_map(|address| match address {
        IpAddress::Ipv4(address) => Some(<[u8; 4]>::from(address).into()),
        IpAddress::Ipv6(_) => None,
    });
    found.context("the name has no IPv4 address")
}

async fn address(text: &str) -> Result<IpSocketAddress> {
    let (host, port) = text.rsplit_once(':').context("an address is HOST:PORT")?;
    let ip = match host.parse() {
        Ok(ip) => ip,
        Err(_) => lookup(host.to_owned()).await?,
    };
    Ok(IpSocketAddress::Ipv4(Ipv4SocketAddress { address: ip.octets().into(), port: port.parse()? }))
}

fn keep(socket: TcpSocket) {
    let (outgoing, reader) = wit_stream::new();
    drop(socket.send(reader));
    CONNECTION.set(Some(Connection { incoming: socket.receive().0, outgoing, _socket: socket }));
}

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};

use anyhow::{Context, Result};

use crate::{Command, exchange};

thread_local! {
    static CONNECTIONS: RefCell<Vec<BufReader<TcpStream>>> = const { RefCell::new(Vec::new()) };
    static LISTENER: RefCell<Option<TcpListener>> = const { RefCell::new(None) };
    static DATAGRAMS: RefCell<Option<UdpSocket>> = const { RefCell::new(None) };
}

pub fn run(command: &mut Command) -> Result<String> {
    match command.name {
        "lookup" => {
            let addresses = (command.word()?, 0).to_socket_addrs()?.map(|address| address.ip().to_string());
            return Ok(addresses.collect::<Vec<_>>().join(" "));
        }
        "connect" => keep(TcpStream::connect(command.word()?)?),
        "bind" => {
            let listener = TcpListener::bind(command.word()?)?;
            let address = listener.local_addr()?;
            LISTENER.set(Some(listener));
            return Ok(address.to_string());
        }
        "accept" => {
            keep(LISTENER.with_borrow(|listener| anyhow::Ok(listener.as_ref().context("bind first")?.accept()?.0))?)
        }
        "write-line" => {
            let line = command.text()? + "\n";
            latest(|connection| connection.get_mut().write_all(line.as_bytes()))?;
        }
        "read-line" => {
            let mut line = String::new();
            latest(|connection| connection.read_line(&mut line))?;
            return Ok(line.trim_end().to_owned());
        }
        "disconnect" => CONNECTIONS.with_borrow_mut(Vec::clear),
        "udp" => {
            let peer: SocketAddr = command.parse()?;
            let socket = UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
            socket.send_to(command.text()?.as_bytes(), peer)?;
            return Ok(receive(&socket)?.0);
        }
        "udp-bind" => {
            let socket = UdpSocket::bind(command.word()?)?;
            let address = socket.local_addr()?;
            DATAGRAMS.set(Some(socket));
            return Ok(address.to_string());
        }
        "udp-echo" => {
            let socket = DATAGRAMS.take().context("udp-bind first")?;
            let (text, peer) = receive(&socket)?;
            socket.send_to(text.as_bytes(), peer)?;
            DATAGRAMS.set(Some(socket));
            return Ok(text);
        }
        _ => return exchange::run(command),
    }
    Ok(String::new())
}

fn keep(connection: TcpStream) {
    CONNECTIONS.with_borrow_mut(|connections| connections.push(BufReader::new(connection)));
}

fn latest<T>(action: impl FnOnce(&mut BufReader<TcpStream>) -> std::io::Result<T>) -> Result<T> {
    CONNECTIONS.with_borrow_mut(|connections| Ok(action(connections.last_mut().context("connect first")?)?))
}

fn receive(socket: &UdpSocket) -> Result<(String, SocketAddr)> {
    let mut buffer = [0; 1500];
    let (length, peer) = socket.recv_from(&mut buffer)?;
    Ok((String::from_utf8_lossy(&buffer[..length]).into(), peer))
}

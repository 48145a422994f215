//! A client that writes its own bytes, so that it can stop half-way or break the rules.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use cotillion_test_support::{PATIENCE, eventually};

/// The end of a chunked body.
pub const LAST_CHUNK: &str = "\r\n0\r\n\r\n";

pub struct Peer {
    pub stream: TcpStream,
    unread: Vec<u8>,
}

impl Peer {
    #[track_caller]
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Peer { stream, unread: Vec::new() }
    }

    /// Connects, and sends the head of a request that runs `script`. Each of `headers` ends in CRLF.
    #[track_caller]
    pub fn request(address: SocketAddr, script: &str, headers: &str) -> Self {
        let mut peer = Peer::connect(address);
        peer.send(head(script, headers));
        peer
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.write_all(bytes.as_ref()).unwrap();
    }

    /// Reads up to the end of the next `text`.
    #[track_caller]
    pub fn read_through(&mut self, text: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|window| window == text.as_bytes()) {
                return String::from_utf8_lossy(self.unread.drain(..at + text.len()).as_slice()).into();
            }
            assert!(self.fill(deadline), "closed before {text:?}, after {:?}", String::from_utf8_lossy(&self.unread));
        }
    }

    /// Reads until the host closes or resets the connection.
    #[track_caller]
    pub fn read_to_close(mut self) -> String {
        let deadline = Instant::now() + PATIENCE;
        while self.fill(deadline) {}
        String::from_utf8_lossy(&self.unread).into()
    }

    /// The payload of the next HTTP/2 frame.
    pub fn read_frame(&mut self) -> Vec<u8> {
        let mut header = [0; 9];
        self.stream.read_exact(&mut header).unwrap();
        let mut payload = vec![0; u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize];
        self.stream.read_exact(&mut payload).unwrap();
        payload
    }

    /// Hangs up with a reset.
    pub fn reset(self) {
        rustix::net::sockopt::set_socket_linger(&self.stream, Some(Duration::ZERO)).unwrap();
    }

    #[track_caller]
    fn fill(&mut self, deadline: Instant) -> bool {
        assert!(Instant::now() < deadline, "the host never stops sending");
        let mut buffer = [0; 16 * 1024];
        let length = match self.stream.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => 0,
            other => other.expect("the host answers or hangs up"),
        };
        self.unread.extend(&buffer[..length]);
        length > 0
    }
}

pub fn head(script: &str, headers: &str) -> String {
    format!("POST / HTTP/1.1\r\nhost: test\r\nx-script: {script}\r\n{headers}\r\n")
}

pub fn is_refused(address: SocketAddr) -> bool {
    TcpStream::connect(address).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

#[track_caller]
pub fn wait_refused(address: SocketAddr) {
    eventually("the port to close", || is_refused(address).then_some(()));
}

//! A server for guests to make requests to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

pub struct Origin {
    pub address: SocketAddr,
    /// The body of each request to `/note`.
    pub notes: Receiver<String>,
}

impl Origin {
    pub fn start() -> Self {
        let (listener, (sender, notes)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            for (stream, sender) in listener.incoming().flatten().zip(std::iter::repeat(sender)) {
                thread::spawn(move || serve(&stream, &sender));
            }
        });
        Self { address, notes }
    }
}

fn serve(mut stream: &TcpStream, notes: &Sender<String>) -> io::Result<()> {
    let (mut reader, mut has_answered) = (BufReader::new(stream), false);
    loop {
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let [method, path, _] = head.first().map_or(Vec::new(), |line| line.split(' ').collect())[..] else {
            return Ok(());
        };
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let sent = io::read_to_string((&mut reader).take(length.unwrap_or(0)))?;
        let (status, extra, body) = match path {
            "/hang" => return io::copy(&mut reader, &mut io::sink()).map(drop),
            // As a server does whose idle timeout ends just as a request arrives.
            "/fresh-only" if has_answered => return Ok(()),
            "/moved" => ("302 Found", "location: /there\r\n", String::new()),
            "/missing" => ("404 Not Found", "", "nothing".to_owned()),
            "/large" => ("200 OK", "", "y".repeat(300_000)),
            _ => ("200 OK", "", format!("{method} {path} {}", sent.len())),
        };
        if path == "/note" {
            _ = notes.send(sent);
        }
        let head = format!("HTTP/1.1 {status}\r\nx-origin: here\r\n{extra}content-length: {}\r\n\r\n", body.len());
        stream.write_all((head + if method == "HEAD" { "" } else { &body }).as_bytes())?;
        has_answered = true;
    }
}

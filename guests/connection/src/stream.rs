use std::mem;

use bytes::BytesMut;
use cotillion_sdk::wasip2::io::poll::Pollable;
use cotillion_sdk::wasip2::io::streams::{InputStream, OutputStream, StreamError};
use cotillion_sdk::wasip2::sockets::tcp::TcpSocket;

use self::bindings::wasi::tls::types::{ClientConnection, ClientHandshake};
use crate::deadline::Alarm;
use crate::{Address, Deadline, Fault, dial};

mod bindings {
    cotillion_sdk::generate!(
        world: "wasi:tls/imports",
        with: {
            "wasi:io/error@0.2.1": cotillion_sdk::wasip2::io::error,
            "wasi:io/poll@0.2.1": cotillion_sdk::wasip2::io::poll,
            "wasi:io/streams@0.2.1": cotillion_sdk::wasip2::io::streams,
        },
    );
}

/// The most that is asked of the host in one read. It clears this much for each, however little has come.
const CHUNK: u64 = 16 * 1024;

/// Bytes to and from a server, in the clear or through TLS.
pub struct Stream {
    /// What has arrived and is not yet parsed.
    pub received: BytesMut,
    alarm: Alarm,
    /// What the host has said that the next write may be.
    room: u64,
    // In this order, because each must be dropped before its parent.
    readable: Pollable,
    input: InputStream,
    /// None once a write is stuck.
    output: Option<OutputStream>,
    parents: Option<(Option<ClientConnection>, TcpSocket)>,
}

impl Stream {
    pub fn connect(address: &Address, deadline: Deadline) -> Result<Self, Fault> {
        let (input, output, socket) = dial::dial(address, deadline)?;
        Ok(Self::new(input, output, None, socket))
    }

    fn new(input: InputStream, output: OutputStream, tls: Option<ClientConnection>, socket: TcpSocket) -> Self {
        Stream {
            received: BytesMut::new(),
            alarm: Alarm::default(),
            room: 0,
            readable: input.subscribe(),
            input,
            output: Some(output),
            parents: Some((tls, socket)),
        }
    }

    /// Starts TLS. The host checks the certificate against its roots and the address's host.
    pub fn secure(self, address: &Address, deadline: Deadline) -> Result<Self, Fault> {
        // These bytes would later pass for the server's, though anyone could have sent them.
        if !self.received.is_empty() {
            return Err(Fault::Lost("the server sent data ahead of the TLS handshake".to_owned()));
        }
        let Stream { readable, input, output, parents, .. } = self;
        drop(readable);
        let (Some(output), Some((_, socket))) = (output, parents) else {
            unreachable!("a stream is not used after a fault");
        };
        let handshake = ClientHandshake::finish(ClientHandshake::new(&address.host, input, output));
        let outcome = loop {
            deadline.wait(&handshake.subscribe())?;
            if let Some(outcome) = handshake.get() {
                break outcome.expect("the outcome is taken once");
            }
        };
        let (tls, input, output) = outcome.map_err(|error| {
            let cause = error.to_debug_string();
            Fault::Lost(format!(
                "the TLS handshake failed: {cause} (the certificate must name {}, and be signed by one of \
                 the system's roots or by the component's tls.ca)",
                address.host
            ))
        })?;
        Ok(Self::new(input, output, Some(tls), socket))
    }

    /// Sends all of `bytes`.
    pub fn send(&mut self, mut bytes: &[u8], deadline: Deadline) -> Result<(), Fault> {
        let output = self.output.as_ref().expect("a stream is not used after a fault");
        loop {
            if self.room == 0 {
                self.room = output.check_write().map_err(lost)?;
            }
            if self.room == 0 {
                let waited = deadline.wait(&output.subscribe());
                if let Err(fault) = waited {
                    // Dropping a stream waits for its pending write, which may never end. The fault is
                    // reported, so the host will replace this instance and close the socket then.
                    mem::forget((self.output.take(), self.parents.take()));
                    return Err(fault);
                }
            } else if bytes.is_empty() {
                return Ok(());
            } else {
                let (now, later) = bytes.split_at(mem::take(&mut self.room).min(bytes.len() as u64) as usize);
                output.write(now).map_err(lost)?;
                bytes = later;
                if bytes.is_empty() {
                    output.flush().map_err(lost)?;
                }
            }
        }
    }

    /// Adds at least one byte to [`received`](Self::received).
    pub fn receive(&mut self, deadline: Deadline) -> Result<(), Fault> {
        loop {
            self.alarm.wait(&self.readable, deadline)?;
            let chunk = self.input.read(CHUNK).map_err(lost)?;
            if !chunk.is_empty() {
                self.received.extend_from_slice(&chunk);
                return Ok(());
            }
        }
    }

    /// Whether the server has neither spoken nor hung up since the last exchange. One that speaks
    /// unasked is nearly always saying goodbye.
    pub(crate) fn is_quiet(&self) -> bool {
        self.received.is_empty() && self.input.read(1).is_ok_and(|bytes| bytes.is_empty())
    }
}

fn lost(error: StreamError) -> Fault {
    Fault::Lost(match error {
        StreamError::Closed => "the server closed the connection".to_owned(),
        StreamError::LastOperationFailed(error) => error.to_debug_string(),
    })
}

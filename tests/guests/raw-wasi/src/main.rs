//! Runs its arguments as a script, and prints the output. tests/README.md lists the commands.

use std::mem::forget;
use std::net::SocketAddrV4;

use anyhow::{Context, Result, anyhow};
use script::{Command, Shell};
use wasip2::filesystem::preopens::get_directories;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, Method, OutgoingRequest, RequestOptions, Scheme, http_error_code};
use wasip2::io::streams::StreamError;
use wasip2::sockets::instance_network::instance_network;
use wasip2::sockets::network::{IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::tcp_create_socket::create_tcp_socket;

fn main() -> Result<()> {
    println!("output: {}", Shell(run).run(&std::env::args().skip(1).collect::<Vec<_>>().join(" "))?);
    Ok(())
}

fn run(command: &mut Command) -> Result<String> {
    match command.name {
        "keep-fields" => forget(Fields::from_list(&[("x".into(), vec![b'x'; command.parse()?])])?),
        "keep-listing" => forget(get_directories().first().context("no folder is granted")?.0.read_directory()?),
        "keep-socket" => forget(create_tcp_socket(IpAddressFamily::Ipv4)?),
        "set-target" => {
            let (request, text) = (OutgoingRequest::new(Fields::new()), "x".repeat(command.parse()?));
            let outcomes = [
                request.set_method(&Method::Other(text.clone())),
                request.set_authority(Some(&text)),
                request.set_path_with_query(Some(&format!("/#{text}"))),
            ];
            return Ok(format!("{:?}", outcomes.map(|outcome| outcome.is_ok())));
        }
        "bad-request" => {
            let request = request("localhost", &Method::Get)?;
            request.set_path_with_query(None).map_err(|()| anyhow!("a path is required"))?;
            drop(outgoing_handler::handle(request, None));
        }
        "impatient" => return Ok(format!("{:?}", impatient(command)?)),
        "half-post" => {
            let request = request(&command.word()?, &Method::Post)?;
            let body = request.body().map_err(|()| anyhow!("no body"))?;
            let response = outgoing_handler::handle(request, None)?;
            let stream = body.write().map_err(|()| anyhow!("no stream"))?;
            stream.blocking_write_and_flush(command.text()?.as_bytes())?;
            response.subscribe().block();
            forget((stream, body, response));
        }
        "fill" => return fill(command.parse()?).map(|written| written.to_string()),
        _ => return script::standard(command),
    }
    Ok(String::new())
}

fn request(authority: &str, method: &Method) -> Result<OutgoingRequest> {
    let request = OutgoingRequest::new(Fields::new());
    (request.set_method(method))
        .and(request.set_scheme(Some(&Scheme::Http)))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some("/")))
        .map_err(|()| anyhow!("bad request"))?;
    Ok(request)
}

/// A GET with one short timeout. Gives the error that ended it.
fn impatient(command: &mut Command) -> Result<ErrorCode> {
    let (options, patience) = (RequestOptions::new(), Some(50_000_000));
    match command.word()?.as_str() {
        "head" => options.set_first_byte_timeout(patience),
        _ => options.set_between_bytes_timeout(patience),
    }
    .map_err(|()| anyhow!("the timeout is not supported"))?;
    let pending = outgoing_handler::handle(request(&command.word()?, &Method::Get)?, Some(options))?;
    pending.subscribe().block();
    let response = match pending.get().and_then(Result::ok).context("no response")? {
        Ok(response) => response,
        Err(error) => return Ok(error),
    };
    let body = response.consume().map_err(|()| anyhow!("no body"))?;
    let stream = body.stream().map_err(|()| anyhow!("no stream"))?;
    loop {
        match stream.blocking_read(1024) {
            Ok(_) => {}
            Err(StreamError::LastOperationFailed(error)) => return http_error_code(&error).context("no code"),
            Err(StreamError::Closed) => return Err(anyhow!("the body was complete")),
        }
    }
}

/// Writes until the host holds bytes that the kernel has no room for, and leaves them there.
fn fill(address: SocketAddrV4) -> Result<u64> {
    let socket = create_tcp_socket(IpAddressFamily::Ipv4)?;
    let peer = Ipv4SocketAddress { address: address.ip().octets().into(), port: address.port() };
    socket.start_connect(&instance_network(), IpSocketAddress::Ipv4(peer))?;
    socket.subscribe().block();
    let (input, output) = socket.finish_connect()?;
    output.subscribe().block();
    let mut written = 0;
    while let permit @ 1.. = output.check_write()? {
        output.write(&vec![0; permit.try_into()?])?;
        written += permit;
    }
    forget((input, output, socket));
    Ok(written)
}

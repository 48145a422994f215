//! The host's memory and file descriptors behind an instance's handles.
//!
//! `limits.handles` alone would let one instance hold gigabytes of header fields, or every descriptor of the
//! process. WASI's implementation has no hook where it allocates, so the table is weighed every so many calls.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use http::{HeaderName, HeaderValue};
use rustix::process::{Resource, getrlimit};
use wasmtime::component::ResourceTable;
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::bindings::sockets::udp::{IncomingDatagramStream, OutgoingDatagramStream};
use wasmtime_wasi::p2::{self, DynInputStream, DynOutputStream, ReaddirIterator};
use wasmtime_wasi::sockets;
use wasmtime_wasi_http::p2::body::HostOutgoingBody;
use wasmtime_wasi_http::p2::types::{
    HostIncomingRequest, HostIncomingResponse, HostOutgoingRequest, HostOutgoingResponse,
};
use wasmtime_wasi_http::{FieldMap, p3};
use wasmtime_wasi_tls::p2::{HostClientConnection, HostClientHandshake, HostFutureClientStreams};

use super::Policy;

/// The most that a stream buffers.
pub(super) const BUFFER: usize = 64 << 10;
/// The most for the method, authority or path of an outgoing request.
pub(super) const MAX_TARGET: usize = 16 << 10;
/// An outgoing request with its connection's buffers, and about the most that one call can add.
const EXCHANGE: usize = 4 * BUFFER;
/// A folder's listing is read whole, and its size cannot be seen.
const LISTING: usize = 1 << 20;
/// The allowance of a guest whose `limits.memory` is less.
const MIN_ALLOWANCE: u64 = 32 << 20;
/// An instance with no more descriptors than this is never the one to blame.
const FEW_DESCRIPTORS: usize = 16;
const MIN_INTERVAL: usize = 32;

/// The file descriptors of all of a component's instances.
pub(super) struct Descriptors {
    open: AtomicUsize,
    /// A quarter of what the process may have.
    share: usize,
}

impl Default for Descriptors {
    fn default() -> Self {
        let limit = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
        Self { open: AtomicUsize::new(0), share: limit.unwrap_or(usize::MAX) / 4 }
    }
}

impl Descriptors {
    /// Takes one, if there is room.
    pub fn claim(self: &Arc<Self>) -> Option<DescriptorPermit> {
        let mut claim = DescriptorPermit { of: self.clone(), count: 0 };
        claim.resize(1).map(|_| claim)
    }

    pub fn excess(&self) -> String {
        format!("more than {} sockets and files, which is a quarter of the host's `ulimit -n`", self.share)
    }
}

/// Descriptors that count against a component until this is dropped.
pub(super) struct DescriptorPermit {
    of: Arc<Descriptors>,
    count: usize,
}

impl DescriptorPermit {
    /// Gives the room that is left, or `None` if the component is now over its share.
    fn resize(&mut self, count: usize) -> Option<usize> {
        let change = count.wrapping_sub(self.count);
        self.count = count;
        self.of.share.checked_sub(self.of.open.fetch_add(change, Relaxed).wrapping_add(change))
    }
}

impl Drop for DescriptorPermit {
    fn drop(&mut self) {
        self.resize(0);
    }
}

pub(super) struct Holdings {
    policy: Arc<Policy>,
    descriptors: DescriptorPermit,
    calls_until_audit: usize,
    breach: Option<String>,
}

impl Holdings {
    pub fn new(policy: &Arc<Policy>) -> Self {
        let descriptors = DescriptorPermit { of: policy.descriptors.clone(), count: 0 };
        Self { policy: policy.clone(), descriptors, calls_until_audit: MIN_INTERVAL, breach: None }
    }

    /// What the instance did, once an audit has failed.
    pub fn breach(&self) -> Option<&str> {
        self.breach.as_deref()
    }

    /// Counts a call.
    pub fn is_due(&mut self) -> bool {
        self.calls_until_audit = self.calls_until_audit.saturating_sub(1);
        self.calls_until_audit == 0
    }

    /// Whether the instance is within its allowance.
    pub fn audit(&mut self, table: &mut ResourceTable, requests_in_flight: usize) -> bool {
        let settings = &self.policy.settings;
        let has_folders = !settings.allow.read.is_empty() || !settings.allow.write.is_empty();
        let (mut entries, mut bytes, mut descriptors) = (0, requests_in_flight * EXCHANGE, 0);
        for entry in table.iter_mut() {
            entries += 1;
            bytes += weight(entry);
            // A file's stream keeps it open after its descriptor is dropped, and looks like any other stream.
            descriptors += usize::from(is_descriptor(entry) || (has_folders && is_stream(entry)));
        }

        let allowance = settings.limits.memory.max(MIN_ALLOWANCE);
        let spare_bytes = allowance.checked_sub(bytes as u64);
        let spare_descriptors = self.descriptors.resize(descriptors).or((descriptors <= FEW_DESCRIPTORS).then_some(0));
        let breach = match (spare_bytes, spare_descriptors) {
            (Some(bytes), Some(descriptors)) => {
                // A large table is weighed less often, so that the cost of a call stays constant.
                let safe_calls = (bytes as usize / EXCHANGE).min(descriptors);
                self.calls_until_audit = safe_calls.min(4 * entries).max(MIN_INTERVAL);
                return true;
            }
            (None, _) => format!(
                "held streams, header fields and requests with more host memory than limits.memory allows ({})",
                ByteSize(allowance)
            ),
            (_, None) => format!("held {}; set limits.handles below that", self.policy.descriptors.excess()),
        };
        self.policy.log.warn(&breach);
        self.breach = Some(breach);
        self.descriptors.resize(0);
        self.calls_until_audit = usize::MAX;
        false
    }
}

/// The most host memory that an entry can hold, if that is more than a few words.
fn weight(entry: &dyn Any) -> usize {
    if let Some(fields) = entry.downcast_ref::<FieldMap>() {
        fields_weight(fields)
    } else if let Some(response) = entry.downcast_ref::<HostOutgoingResponse>() {
        fields_weight(&response.headers) + response.body.as_ref().map_or(0, |_| 2 * BUFFER)
    } else if let Some(request) = entry.downcast_ref::<HostOutgoingRequest>() {
        fields_weight(&request.headers) + request.body.as_ref().map_or(0, |_| 2 * BUFFER) + 3 * MAX_TARGET
    } else if let Some(response) = entry.downcast_ref::<HostIncomingResponse>() {
        fields_weight(&response.headers)
    } else if let Some(response) = entry.downcast_ref::<p3::Response>() {
        fields_weight(&response.headers)
    } else if let Some(request) = entry.downcast_ref::<p3::Request>() {
        fields_weight(&request.headers) + 3 * MAX_TARGET
    } else if entry.is::<ReaddirIterator>() {
        LISTING
    } else if has_buffer(entry) {
        BUFFER
    } else {
        0
    }
}

fn fields_weight(fields: &FieldMap) -> usize {
    let text: usize = fields.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    text + fields.capacity().max(fields.len()) * size_of::<(HeaderName, HeaderValue, [usize; 4])>()
}

fn is_stream(entry: &dyn Any) -> bool {
    entry.is::<DynInputStream>() || entry.is::<DynOutputStream>()
}

fn has_buffer(entry: &dyn Any) -> bool {
    let is_udp = entry.is::<IncomingDatagramStream>() || entry.is::<OutgoingDatagramStream>();
    let is_http = entry.is::<HostOutgoingBody>() || entry.is::<HostIncomingRequest>();
    is_udp || is_http || is_stream(entry) || is_tls(entry)
}

fn is_tls(entry: &dyn Any) -> bool {
    entry.is::<HostClientHandshake>() || entry.is::<HostFutureClientStreams>() || entry.is::<HostClientConnection>()
}

fn is_descriptor(entry: &dyn Any) -> bool {
    entry.is::<Descriptor>()
        || entry.is::<p2::TcpSocket>()
        || entry.is::<p2::UdpSocket>()
        || entry.is::<sockets::TcpSocket>()
        || entry.is::<sockets::UdpSocket>()
        || is_tls(entry)
}

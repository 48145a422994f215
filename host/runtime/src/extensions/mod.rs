//! What guests import from the host. Each of these is an [`Extension`](crate::Extension), and knows nothing of the others.

pub(crate) mod lifecycle;
pub(crate) mod outcome;
pub(crate) mod plugins;
pub(crate) mod stores;
pub(crate) mod wasi;

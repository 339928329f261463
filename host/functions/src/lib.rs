//! The gateway: it turns HTTP into the blocking calls of [`bulkhead_node::client::function`].
//!
//! It keeps nothing. The daemon owns the functions, their queues and the events that have been
//! accepted, and each request reaches it on a new connection, so either may restart without the
//! other. One thread does all the network's work, and a request that has arrived whole is carried
//! out on a thread of its own.

#![forbid(unsafe_code)]

mod access;
mod failure;
mod invoke;
mod manage;
mod message;
mod metrics;
mod route;
mod server;
mod url;

use std::collections::BTreeMap;

use bulkhead_node::home::Home;
use bulkhead_node::state::network::Access;

pub use self::access::Credentials;
pub use self::server::{Bounds, Server};

pub struct Settings {
    pub home: Home,
    /// Without any, only loopback can be served.
    pub credentials: Option<Credentials>,
    /// The image for each `Runtime` that is not itself the name of one.
    pub runtimes: BTreeMap<String, String>,
    /// These two are for functions that the API creates. An update leaves a function's own alone.
    pub network: Option<Access>,
    pub budget: Option<String>,
    pub bounds: Bounds,
}

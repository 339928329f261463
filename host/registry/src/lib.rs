//! The pulling half of the OCI distribution specification, set up as the user's Docker is.
//!
//! A [`Repository`] is the [`Origin`](bulkhead_images::Origin) of a
//! [`Store::pull`](bulkhead_images::Store::pull). Registries are untrusted: every answer has a
//! bound, and credentials go only to the registry and to the token service that it names.

#![forbid(unsafe_code)]

mod challenge;
mod client;
mod credentials;
mod error;
mod limits;
mod proxy;
mod repository;
mod retry;
mod session;
mod tls;
mod token;
mod url;

use std::env;
use std::path::PathBuf;

pub use error::Error;
pub use repository::Repository;

/// The name that stands for Docker Hub.
const HUB: &str = "docker.io";

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn docker_folder() -> Option<PathBuf> {
    let chosen = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")))
}

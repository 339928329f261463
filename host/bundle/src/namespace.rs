//! The network namespace that a caller gives a container. Only one with no network is accepted.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

pub const OWN: &str = "/proc/self/ns/net";

/// The loopback, and what Linux puts in every namespace once a tunnel's module is loaded.
const ALWAYS_THERE: &str = "lo tunl0 sit0 ip6tnl0 gre0 gretap0 erspan0 ip6gre0 ip_vti0 ip6_vti0";

pub fn check_not_ours(path: &Path) -> Result<()> {
    ensure!(!is_ours(path)?, "the host's network namespace is not supported; use `--network none`");
    Ok(())
}

pub fn check_unconnected(path: &Path) -> Result<()> {
    let enter_and_list = || {
        if !is_ours(path)? {
            move_into_link_name_space(File::open(path)?.as_fd(), Some(LinkNameSpaceType::Network))?;
        }
        anyhow::Ok(fs::read_to_string("/proc/thread-self/net/dev")?)
    };
    // The thread ends in that namespace, and the process stays in its own.
    let table = thread::scope(|scope| scope.spawn(enter_and_list).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        .with_context(|| format!("cannot look into the network namespace {path:?}"))?;
    let mut names = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    names.find(|name| ALWAYS_THERE.split(' ').all(|known| known != *name)).map_or(Ok(()), |name| {
        Err(anyhow!(
            "joining a network namespace with the interface {name} is not supported; use \
             `--network none`"
        ))
    })
}

fn is_ours(path: &Path) -> Result<bool> {
    let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino()));
    let given = identity(path).with_context(|| format!("no network namespace at {path:?}"))?;
    Ok(given == identity(OWN.as_ref())?)
}

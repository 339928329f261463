//! The files that a start adds to `/etc`.

use alloc::string::String;

use bulkhead_base::{Errno, Result};
use linux_raw_sys::general::{S_IFLNK, S_IFREG};

use super::add;
use crate::bytes::Bytes;
use crate::node::{Body, Contents};
use crate::tree::LockedDirectory;

/// The files in `/etc` that each start makes anew.
pub const GENERATED_FILES: [&[u8]; 3] = [b"hosts", b"hostname", b"resolv.conf"];

/// What the generated files say of a network.
pub struct NetworkFiles {
    /// What the host name stands for. One may be empty.
    pub addresses: [String; 2],
    /// All of `resolv.conf`.
    pub resolver: String,
}

pub(super) fn populate_etc(
    etc: &mut LockedDirectory,
    host_name: &[u8],
    network: Option<NetworkFiles>,
) -> Result<()> {
    const LOOPBACK: &[u8] = b"127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
    let (addresses, resolver) = match &network {
        Some(network) => (network.addresses.each_ref().map(String::as_str), &*network.resolver),
        None => (["127.0.1.1", ""], ""),
    };
    let mut hosts = LOOPBACK.to_vec();
    for address in addresses.into_iter().filter(|address| !address.is_empty()) {
        hosts.extend([address.as_bytes(), b"\t", host_name, b"\n"].concat());
    }
    let texts = [&hosts, &[host_name, b"\n"].concat(), resolver.as_bytes()].map(Bytes::copy);
    for (name, text) in GENERATED_FILES.into_iter().zip(texts) {
        match add(etc, name, S_IFREG | 0o644, Body::Regular(Contents::fixed(text, None))) {
            // The image has a directory of that name, which stays.
            Ok(_) | Err(Errno::ENOTEMPTY) => {}
            Err(errno) => return Err(errno),
        }
    }
    if etc.lookup(b"mtab")?.is_none() {
        add(etc, b"mtab", S_IFLNK | 0o777, Body::Symlink(Bytes::Static(b"/proc/mounts")))?;
    }
    Ok(())
}

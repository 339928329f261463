//! Inode numbers. The compartment sees one device where the host may have several.

use std::collections::HashMap;

use rustix::io::{Errno, Result};

use crate::host::Identity;

const LOW_BITS: u32 = 48;
const MOST_PREFIXES: usize = 1 << (u64::BITS - LOW_BITS);

/// A number keeps its low bits. The high ones stand for the device and the host's high bits, and are
/// zero for the folder's own, so most numbers are the host's.
pub struct Numbers {
    prefixes: HashMap<(u64, u64), u64>,
    device: u64,
    spans_devices: bool,
}

impl Numbers {
    pub fn new(root: Identity) -> Self {
        let prefixes = HashMap::from([((root.device, 0), 0)]);
        Self { prefixes, device: root.device, spans_devices: false }
    }

    pub fn of(&mut self, identity: Identity) -> Result<u64> {
        self.spans_devices |= identity.device != self.device;
        let key = (identity.device, identity.number >> LOW_BITS);
        let next = self.prefixes.len();
        if next == MOST_PREFIXES && !self.prefixes.contains_key(&key) {
            return Err(Errno::OVERFLOW);
        }
        let prefix = *self.prefixes.entry(key).or_insert(next as u64);
        Ok((prefix << LOW_BITS) | (identity.number & ((1 << LOW_BITS) - 1)))
    }

    /// Whether the compartment has met a file system other than the folder's own.
    pub fn spans_devices(&self) -> bool {
        self.spans_devices
    }
}

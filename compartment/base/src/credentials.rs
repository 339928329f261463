//! Who a thread is.

use alloc::vec::Vec;

/// A thread's user ids, or its group ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ids {
    pub real: u32,
    pub effective: u32,
    pub saved: u32,
    pub filesystem: u32,
}

impl Ids {
    pub const fn all(id: u32) -> Self {
        Self { real: id, effective: id, saved: id, filesystem: id }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub user: Ids,
    pub group: Ids,
    pub groups: Vec<u32>,
    /// The effective set: bit N stands for the capability numbered N.
    pub capabilities: u64,
}

impl Credentials {
    /// What Docker leaves to root: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID,
    /// SETPCAP, NET_BIND_SERVICE, NET_RAW, SYS_CHROOT, MKNOD, AUDIT_WRITE and SETFCAP.
    pub const ROOT_CAPABILITIES: u64 = 0xa804_25fb;

    pub fn new(uid: u32, gid: u32, groups: Vec<u32>) -> Self {
        let capabilities = if uid == 0 { Self::ROOT_CAPABILITIES } else { 0 };
        Self { user: Ids::all(uid), group: Ids::all(gid), groups, capabilities }
    }

    /// Takes one of Linux's `CAP_` numbers.
    #[inline]
    pub fn is_capable(&self, capability: u32) -> bool {
        self.capabilities >> capability & 1 != 0
    }

    pub fn is_in_group(&self, gid: u32) -> bool {
        self.group.filesystem == gid || self.groups.contains(&gid)
    }
}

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

    /// Whether it is the real, the effective or the saved id.
    pub fn include(&self, id: u32) -> bool {
        [self.real, self.effective, self.saved].contains(&id)
    }

    /// Whether it is each of those three.
    pub fn are_all(&self, id: u32) -> bool {
        [self.real, self.effective, self.saved] == [id; 3]
    }
}

/// In each set, bit N stands for the capability numbered N. See capabilities(7).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub effective: u64,
    pub permitted: u64,
    pub inheritable: u64,
    pub bounding: u64,
    pub ambient: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub user: Ids,
    pub group: Ids,
    pub groups: Vec<u32>,
    pub capabilities: Capabilities,
    /// Linux's `SECBIT_` flags.
    pub secure_bits: u32,
    pub no_new_privileges: bool,
}

impl Credentials {
    /// What Docker leaves to root: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID,
    /// SETPCAP, NET_BIND_SERVICE, NET_RAW, SYS_CHROOT, MKNOD, AUDIT_WRITE and SETFCAP.
    pub const ROOT_CAPABILITIES: u64 = 0xa804_25fb;

    pub fn new(uid: u32, gid: u32, groups: Vec<u32>) -> Self {
        let bounding = Self::ROOT_CAPABILITIES;
        let held = if uid == 0 { bounding } else { 0 };
        let capabilities =
            Capabilities { effective: held, permitted: held, bounding, ..Capabilities::default() };
        Self { user: Ids::all(uid), group: Ids::all(gid), groups, capabilities, ..Self::default() }
    }

    /// Whether there is nothing in the compartment to keep from this user.
    pub fn owns_compartment(&self) -> bool {
        let has_all =
            self.capabilities.effective & Self::ROOT_CAPABILITIES == Self::ROOT_CAPABILITIES;
        self.user.effective == 0 && has_all && !crate::container::is_pod()
    }

    /// For those that a program starts with: whether they hold more than whoever ran it.
    pub fn is_elevated(&self) -> bool {
        let Self { user, group, capabilities, .. } = self;
        user.effective != user.real
            || group.effective != group.real
            || (user.real != 0 && capabilities.permitted != capabilities.ambient)
    }

    /// Takes one of Linux's `CAP_` numbers.
    #[inline]
    pub fn is_capable(&self, capability: u32) -> bool {
        self.capabilities.effective >> capability & 1 != 0
    }

    pub fn is_in_group(&self, gid: u32) -> bool {
        self.group.filesystem == gid || self.groups.contains(&gid)
    }
}

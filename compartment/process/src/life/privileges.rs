//! Who a thread is after `execve`. See "Transformation of capabilities" in capabilities(7).

use bulkhead_base::{Credentials, Errno, Ids, Result};
use bulkhead_vfs::Location;
use linux_raw_sys::general::*;
use zerocopy::FromBytes;

use crate::secure_bits::{KEEP_CAPABILITIES, NO_ROOT};

/// What a program's file grants.
#[derive(Clone, Copy, Default)]
struct Grant {
    permitted: u64,
    inheritable: u64,
    is_effective: bool,
}

impl Grant {
    const TO_ROOT: Grant = Grant { permitted: !0, inheritable: !0, is_effective: false };

    /// From a `struct vfs_cap_data`. `None` if that is meant for another namespace's root.
    fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        let mut words = [0; 6];
        let given = bytes.chunks(4).map(|word| u32::read_from_bytes(word).unwrap_or(0));
        words.iter_mut().zip(given).for_each(|(word, given)| *word = given);
        let [header, permitted, inheritable, more_permitted, more_inheritable, root] = words;
        if !matches!(
            (header & VFS_CAP_REVISION_MASK, bytes.len()),
            (VFS_CAP_REVISION_1, 12) | (VFS_CAP_REVISION_2, 20) | (VFS_CAP_REVISION_3, 24)
        ) {
            return Err(Errno::EINVAL);
        }
        let set = |low, high| (u64::from(high) << 32 | u64::from(low)) & ((2 << CAP_LAST_CAP) - 1);
        Ok((root == 0).then_some(Grant {
            permitted: set(permitted, more_permitted),
            inheritable: set(inheritable, more_inheritable),
            is_effective: header & VFS_CAP_FLAGS_EFFECTIVE != 0,
        }))
    }

    fn permitted_to(self, who: &Credentials) -> u64 {
        self.permitted & who.capabilities.bounding | self.inheritable & who.capabilities.inheritable
    }
}

pub fn credentials_for(
    program: &Location,
    old: &Credentials,
    is_watched: bool,
) -> Result<Credentials> {
    // What a tracee gained, its tracer would gain too.
    let (file, may_gain) = (program.status_as_program(), !old.no_new_privileges && !is_watched);
    let ids = |old: Ids, owner, bits| Ids {
        real: old.real,
        ..Ids::all(if file.mode & bits == bits && may_gain { owner } else { old.effective })
    };
    let (user, group) =
        (ids(old.user, file.uid, S_ISUID), ids(old.group, file.gid, S_ISGID | S_IXGRP));

    let own = program.capabilities_as_program()?.map_or(Ok(None), |bytes| Grant::parse(&bytes))?;
    let mut grant = own.unwrap_or_default();
    // Such a program does not check that it has got what it needs.
    if grant.is_effective && grant.permitted & !grant.permitted_to(old) != 0 {
        return Err(Errno::EPERM);
    }
    let is_root = |id| id == 0 && old.secure_bits & NO_ROOT == 0;
    if is_root(user.real) || (is_root(user.effective) && own.is_none()) {
        grant = Grant { is_effective: grant.is_effective || user.effective == 0, ..Grant::TO_ROOT };
    }

    let mut sets = old.capabilities;
    if own.is_some() || user.effective != user.real || group.effective != group.real {
        sets.ambient = 0;
    }
    let ceiling = if may_gain { !0 } else { sets.permitted };
    sets.permitted = grant.permitted_to(old) & ceiling | sets.ambient;
    sets.effective = if grant.is_effective { sets.permitted } else { sets.ambient };
    let secure_bits = old.secure_bits & !KEEP_CAPABILITIES;
    Ok(Credentials { user, group, capabilities: sets, secure_bits, ..old.clone() })
}

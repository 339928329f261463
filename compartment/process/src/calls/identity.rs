//! User and group ids. See credentials(7).

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Credentials, Errno, Ids, Result, UserAddress, UserPointer};
use linux_raw_sys::general::*;
use zerocopy::IntoBytes;

use crate::secure_bits::{KEEP_CAPABILITIES, NO_SETUID_FIXUP};
use crate::{Task, table};

const UNCHANGED: u32 = u32::MAX;
/// Those that follow the file system user id.
const FILE_CAPABILITIES: u64 = 1 << CAP_CHOWN
    | 1 << CAP_DAC_OVERRIDE
    | 1 << CAP_DAC_READ_SEARCH
    | 1 << CAP_FOWNER
    | 1 << CAP_FSETID
    | 1 << CAP_LINUX_IMMUTABLE
    | 1 << CAP_MKNOD
    | 1 << CAP_MAC_OVERRIDE;

#[derive(Clone, Copy)]
enum Kind {
    User,
    Group,
}

/// `change` is told whether the caller may choose any id. Returns the old ids.
fn change_ids(
    task: &mut Task,
    kind: Kind,
    change: impl FnOnce(Ids, bool) -> Result<Ids>,
) -> Result<Ids> {
    let process = task.process().clone();
    task.change_credentials(|credentials| {
        let (is_privileged, ids) = match kind {
            Kind::User => (credentials.is_capable(CAP_SETUID), &mut credentials.user),
            Kind::Group => (credentials.is_capable(CAP_SETGID), &mut credentials.group),
        };
        let (old, new) = (*ids, change(*ids, is_privileged)?);
        *ids = new;
        if matches!(kind, Kind::User) && credentials.secure_bits & NO_SETUID_FIXUP == 0 {
            follow_user(credentials, old);
        }
        // Before the new ids show, or their user could reach what the old ones have left in memory.
        if (old.effective, old.filesystem) != (new.effective, new.filesystem) {
            process.is_dumpable.store(false, Relaxed);
            table::lock().member_mut(process.id)?.parent_death_signal = None;
        }
        Ok(old)
    })
}

/// "Effect of user ID changes on capabilities" in capabilities(7).
fn follow_user(credentials: &mut Credentials, old: Ids) {
    let (new, sets) = (credentials.user, &mut credentials.capabilities);
    if old.include(0) && !new.include(0) {
        sets.ambient = 0;
        if credentials.secure_bits & KEEP_CAPABILITIES == 0 {
            (sets.permitted, sets.effective) = (0, 0);
        }
    }
    for (old, new, which) in
        [(old.effective, new.effective, !0), (old.filesystem, new.filesystem, FILE_CAPABILITIES)]
    {
        match (old, new) {
            (0, 1..) => sets.effective &= !which,
            (1.., 0) => sets.effective |= sets.permitted & which,
            _ => {}
        }
    }
}

fn choose(wanted: u32, current: u32, is_allowed: bool) -> Result<u32> {
    match wanted {
        UNCHANGED => Ok(current),
        _ if is_allowed => Ok(wanted),
        _ => Err(Errno::EPERM),
    }
}

fn set(task: &mut Task, kind: Kind, id: u32) -> Result<()> {
    let change = |old: Ids, is_privileged| match id {
        UNCHANGED => Err(Errno::EINVAL),
        _ if is_privileged => Ok(Ids::all(id)),
        _ if id == old.real || id == old.saved => Ok(Ids { effective: id, filesystem: id, ..old }),
        _ => Err(Errno::EPERM),
    };
    change_ids(task, kind, change).map(drop)
}

fn set_two(task: &mut Task, kind: Kind, new_real: u32, new_effective: u32) -> Result<()> {
    let change = |old: Ids, is_privileged: bool| {
        let real = choose(
            new_real,
            old.real,
            is_privileged || [old.real, old.effective].contains(&new_real),
        )?;
        let effective =
            choose(new_effective, old.effective, is_privileged || old.include(new_effective))?;
        let saves = new_real != UNCHANGED || ![UNCHANGED, old.real].contains(&new_effective);
        Ok(Ids { real, saved: if saves { effective } else { old.saved }, ..Ids::all(effective) })
    };
    change_ids(task, kind, change).map(drop)
}

fn set_three(task: &mut Task, kind: Kind, [real, effective, saved]: [u32; 3]) -> Result<()> {
    let change = |old: Ids, is_privileged: bool| {
        let choose =
            |wanted, current| choose(wanted, current, is_privileged || old.include(wanted));
        Ok(Ids {
            real: choose(real, old.real)?,
            saved: choose(saved, old.saved)?,
            ..Ids::all(choose(effective, old.effective)?)
        })
    };
    change_ids(task, kind, change).map(drop)
}

/// Returns the old id, whether or not it has changed.
fn set_filesystem(task: &mut Task, kind: Kind, id: u32) -> Result<u32> {
    let change = |old: Ids, is_privileged: bool| {
        let filesystem = choose(id, old.filesystem, is_privileged || old.include(id));
        Ok(Ids { filesystem: filesystem.unwrap_or(old.filesystem), ..old })
    };
    Ok(change_ids(task, kind, change)?.filesystem)
}

fn get_three(ids: Ids, results: [UserPointer<u32>; 3]) -> Result<()> {
    results
        .iter()
        .zip([ids.real, ids.effective, ids.saved])
        .try_for_each(|(result, id)| result.write(&id))
}

/// The same calls exist for users and for groups.
macro_rules! id_calls {
    ($kind:expr, $field:ident: $get:ident $get_effective:ident $get_three:ident $set:ident $set_two:ident $set_three:ident $set_filesystem:ident) => {
        pub fn $get(task: &Task) -> Result<u32> {
            Ok(task.credentials().$field.real)
        }

        pub fn $get_effective(task: &Task) -> Result<u32> {
            Ok(task.credentials().$field.effective)
        }

        pub fn $get_three(
            task: &Task,
            real: UserPointer<u32>,
            effective: UserPointer<u32>,
            saved: UserPointer<u32>,
        ) -> Result<()> {
            get_three(task.credentials().$field, [real, effective, saved])
        }

        pub fn $set(task: &mut Task, id: u32) -> Result<()> {
            set(task, $kind, id)
        }

        pub fn $set_two(task: &mut Task, real: u32, effective: u32) -> Result<()> {
            set_two(task, $kind, real, effective)
        }

        pub fn $set_three(task: &mut Task, real: u32, effective: u32, saved: u32) -> Result<()> {
            set_three(task, $kind, [real, effective, saved])
        }

        pub fn $set_filesystem(task: &mut Task, id: u32) -> Result<u32> {
            set_filesystem(task, $kind, id)
        }
    };
}

id_calls!(Kind::User, user: getuid geteuid getresuid setuid setreuid setresuid setfsuid);
id_calls!(Kind::Group, group: getgid getegid getresgid setgid setregid setresgid setfsgid);

pub fn getgroups(task: &Task, room: i32, list: UserAddress) -> Result<usize> {
    let groups = &task.credentials().groups;
    match usize::try_from(room) {
        Ok(0) => {}
        Ok(room) if room >= groups.len() => {
            list.slice(groups.as_bytes().len())?.write(groups.as_bytes()).map(drop)?
        }
        _ => return Err(Errno::EINVAL),
    }
    Ok(groups.len())
}

pub fn setgroups(task: &mut Task, count: u32, list: UserAddress) -> Result<()> {
    if !task.credentials().is_capable(CAP_SETGID) {
        return Err(Errno::EPERM);
    }
    if count > NGROUPS_MAX {
        return Err(Errno::EINVAL);
    }
    let mut groups: Vec<u32> = Vec::new();
    groups.try_reserve_exact(count as usize)?;
    groups.resize(count as usize, 0);
    list.slice(groups.as_bytes().len())?.read(groups.as_mut_bytes())?;
    if groups.contains(&UNCHANGED) {
        return Err(Errno::EINVAL);
    }
    groups.sort_unstable();
    task.edit_credentials(|credentials| credentials.groups = groups);
    Ok(())
}

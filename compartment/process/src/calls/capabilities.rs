//! Linux's capabilities, which mean something only inside the compartment. See capget(2).

use bulkhead_base::{Capabilities, Errno, Result, UserPointer};
use linux_raw_sys::general::{
    _LINUX_CAPABILITY_VERSION_1, _LINUX_CAPABILITY_VERSION_2, _LINUX_CAPABILITY_VERSION_3,
    CAP_LAST_CAP, CAP_SETPCAP,
};
use linux_raw_sys::prctl::{
    PR_CAP_AMBIENT_CLEAR_ALL, PR_CAP_AMBIENT_IS_SET, PR_CAP_AMBIENT_LOWER, PR_CAP_AMBIENT_RAISE,
};

use crate::secure_bits::NO_AMBIENT_RAISE;
use crate::{Task, table};

const KNOWN: u64 = (2 << CAP_LAST_CAP) - 1;

/// Thirty-two bits each of the effective, permitted and inheritable sets.
type Part = [u32; 3];

/// The header is a version and a thread's id. Returns how many parts that version has.
fn part_count(header: UserPointer<u32>) -> Result<usize> {
    match header.read()? {
        _LINUX_CAPABILITY_VERSION_1 => Ok(1),
        _LINUX_CAPABILITY_VERSION_2 | _LINUX_CAPABILITY_VERSION_3 => Ok(2),
        _ => header.write(&_LINUX_CAPABILITY_VERSION_3).and(Err(Errno::EINVAL)),
    }
}

pub fn capget(task: &Task, header: UserPointer<u32>, parts: UserPointer<Part>) -> Result<()> {
    let count = match part_count(header) {
        Ok(_) | Err(Errno::EINVAL) if parts.optional().is_none() => return Ok(()),
        count => count?,
    };
    let id = header.element(1).read()?;
    if (id as i32) < 0 {
        return Err(Errno::EINVAL);
    }
    let Capabilities { effective, permitted, inheritable, .. } =
        table::thread_or_own(id, &task.thread)?.credentials().capabilities;
    (0..count).try_for_each(|index| {
        parts
            .element(index)
            .write(&[effective, permitted, inheritable].map(|set| (set >> (32 * index)) as u32))
    })
}

pub fn capset(task: &mut Task, header: UserPointer<u32>, parts: UserPointer<Part>) -> Result<()> {
    let count = part_count(header)?;
    if ![0, task.thread.id()].contains(&header.element(1).read()?) {
        return Err(Errno::EPERM);
    }
    let (low, high) = (parts.read()?, if count == 2 { parts.element(1).read()? } else { [0; 3] });
    let [effective, permitted, inheritable] =
        [0, 1, 2].map(|set| (u64::from(high[set]) << 32 | u64::from(low[set])) & KNOWN);
    task.change_credentials(|credentials| {
        let old = credentials.capabilities;
        let may_add =
            old.bounding & if credentials.is_capable(CAP_SETPCAP) { KNOWN } else { old.permitted };
        if inheritable & !(old.inheritable | may_add) != 0
            || permitted & !old.permitted != 0
            || effective & !permitted != 0
        {
            return Err(Errno::EPERM);
        }
        let ambient = old.ambient & permitted & inheritable;
        credentials.capabilities =
            Capabilities { effective, permitted, inheritable, ambient, ..old };
        Ok(())
    })
}

fn bit(capability: u64) -> Result<u64> {
    if capability <= CAP_LAST_CAP.into() { Ok(1 << capability) } else { Err(Errno::EINVAL) }
}

pub(super) fn is_in_bounding_set(task: &Task, capability: u64) -> Result<bool> {
    Ok(task.credentials().capabilities.bounding & bit(capability)? != 0)
}

pub(super) fn drop_from_bounding_set(task: &mut Task, capability: u64) -> Result<()> {
    if !task.credentials().is_capable(CAP_SETPCAP) {
        return Err(Errno::EPERM);
    }
    task.change_credentials(|credentials| {
        bit(capability).map(|bit| credentials.capabilities.bounding &= !bit)
    })
}

pub(super) fn control_ambient_set(task: &mut Task, command: u64, capability: u64) -> Result<bool> {
    task.change_credentials(|credentials| {
        let may_raise = credentials.secure_bits & NO_AMBIENT_RAISE == 0;
        let (sets, bit) = (&mut credentials.capabilities, bit(capability)?);
        match u32::try_from(command) {
            Ok(PR_CAP_AMBIENT_IS_SET) => return Ok(sets.ambient & bit != 0),
            Ok(PR_CAP_AMBIENT_RAISE)
                if !may_raise || sets.permitted & sets.inheritable & bit == 0 =>
            {
                return Err(Errno::EPERM);
            }
            Ok(PR_CAP_AMBIENT_RAISE) => sets.ambient |= bit,
            Ok(PR_CAP_AMBIENT_LOWER) => sets.ambient &= !bit,
            Ok(PR_CAP_AMBIENT_CLEAR_ALL) if capability == 0 => sets.ambient = 0,
            _ => return Err(Errno::EINVAL),
        }
        Ok(false)
    })
}

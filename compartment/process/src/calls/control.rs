//! A thread's miscellaneous settings. See prctl(2) and arch_prctl(2).

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Form, Result, UserAddress, UserString, argument, names};
use linux_raw_sys::prctl::*;

use super::capabilities::{control_ambient_set, drop_from_bounding_set, is_in_bounding_set};
use crate::machine::Segment;
use crate::secure_bits::{self, KEEP_CAPABILITIES};
use crate::{Signal, Task, ThreadName, table};

const ARCH_SET_GS: u32 = 0x1001;
const ARCH_SET_FS: u32 = 0x1002;
const ARCH_GET_FS: u32 = 0x1003;
const ARCH_GET_GS: u32 = 0x1004;

pub struct ArchOption(u32);
pub struct ControlOption(u32);

argument!(
    ArchOption,
    Form::Choice(names![ARCH_SET_GS, ARCH_SET_FS, ARCH_GET_FS, ARCH_GET_GS]),
    |value| ArchOption(value as u32)
);
argument!(
    ControlOption,
    Form::Choice(names![
        PR_SET_PDEATHSIG,
        PR_GET_PDEATHSIG,
        PR_GET_DUMPABLE,
        PR_SET_DUMPABLE,
        PR_GET_KEEPCAPS,
        PR_SET_KEEPCAPS,
        PR_GET_SECUREBITS,
        PR_SET_SECUREBITS,
        PR_SET_NAME,
        PR_GET_NAME,
        PR_CAPBSET_READ,
        PR_CAPBSET_DROP,
        PR_SET_CHILD_SUBREAPER,
        PR_GET_CHILD_SUBREAPER,
        PR_SET_NO_NEW_PRIVS,
        PR_GET_NO_NEW_PRIVS,
        PR_GET_TID_ADDRESS,
        PR_CAP_AMBIENT
    ]),
    |value| ControlOption(value as u32)
);

pub fn arch_prctl(_: &Task, option: ArchOption, address: UserAddress) -> Result<()> {
    let segment =
        if matches!(option.0, ARCH_SET_FS | ARCH_GET_FS) { Segment::Fs } else { Segment::Gs };
    match option.0 {
        ARCH_SET_FS | ARCH_SET_GS if address.0 >= Segment::BASE_LIMIT => return Err(Errno::EPERM),
        ARCH_SET_FS | ARCH_SET_GS => segment.set_base(address.0),
        ARCH_GET_FS | ARCH_GET_GS => address.cast().write(&segment.base())?,
        _ => return Err(Errno::EINVAL),
    }
    Ok(())
}

pub fn prctl(
    task: &mut Task,
    option: ControlOption,
    first: UserAddress,
    second: u64,
    third: u64,
    fourth: u64,
) -> Result<u32> {
    let (value, is_alone) = (first.0, second | third | fourth == 0);
    match option.0 {
        PR_GET_DUMPABLE => Ok(task.process().is_dumpable.load(Relaxed)),
        PR_GET_KEEPCAPS => Ok(task.credentials().secure_bits & KEEP_CAPABILITIES != 0),
        PR_GET_SECUREBITS => return Ok(task.credentials().secure_bits),
        PR_GET_NO_NEW_PRIVS if value == 0 && is_alone => Ok(task.credentials().no_new_privileges),
        PR_CAPBSET_READ => is_in_bounding_set(task, value),
        PR_CAP_AMBIENT if third | fourth == 0 => control_ambient_set(task, value, second),
        _ => control(task, option, first, is_alone).map(|()| false),
    }
    .map(u32::from)
}

/// The options that return nothing.
fn control(
    task: &mut Task,
    option: ControlOption,
    argument: UserAddress,
    is_alone: bool,
) -> Result<()> {
    let (value, id) = (argument.0, task.process().id);
    match option.0 {
        PR_SET_NAME => task.thread.set_name(read_name(argument)?),
        PR_GET_NAME => argument.cast().write(&task.thread.name().0)?,
        PR_SET_PDEATHSIG => {
            table::lock().member_mut(id)?.parent_death_signal =
                Signal(value.try_into().unwrap_or(u32::MAX)).optional()?
        }
        PR_GET_PDEATHSIG => {
            let signal = table::lock().member(id)?.parent_death_signal;
            argument.cast().write(&signal.map_or(0, |signal| signal.0))?;
        }
        PR_SET_CHILD_SUBREAPER => table::lock().member_mut(id)?.adopts_orphans = value != 0,
        PR_GET_CHILD_SUBREAPER => {
            let adopts = table::lock().member(id)?.adopts_orphans;
            argument.cast().write(&u32::from(adopts))?;
        }
        PR_SET_DUMPABLE if value <= 1 => task.process().is_dumpable.store(value == 1, Relaxed),
        PR_SET_KEEPCAPS if value <= 1 => {
            task.change_credentials(|own| secure_bits::set_keep_capabilities(own, value == 1))?
        }
        PR_SET_SECUREBITS => task.change_credentials(|own| secure_bits::set_all(own, value))?,
        PR_SET_NO_NEW_PRIVS if value == 1 && is_alone => {
            task.edit_credentials(|credentials| credentials.no_new_privileges = true)
        }
        PR_CAPBSET_DROP => drop_from_bounding_set(task, value)?,
        PR_GET_TID_ADDRESS => argument.cast().write(&task.own.clear_id)?,
        _ => return Err(Errno::EINVAL),
    }
    Ok(())
}

/// A name that is too long is cut short.
fn read_name(address: UserAddress) -> Result<ThreadName> {
    match UserString(address).read(&mut [MaybeUninit::uninit(); 15]) {
        Err(Errno::ENAMETOOLONG) => Ok(ThreadName::new(&address.cast::<[u8; 15]>().read()?)),
        text => text.map(ThreadName::new),
    }
}

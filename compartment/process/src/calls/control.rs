//! A thread's miscellaneous settings. See prctl(2), arch_prctl(2) and personality(2).

use alloc::sync::Arc;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Form, Result, UserAddress, UserString, argument, names};
use linux_raw_sys::prctl::*;

use super::capabilities::{control_ambient_set, drop_from_bounding_set, is_in_bounding_set};
use super::filters::set_seccomp_mode;
use crate::machine::Segment;
use crate::secure_bits::{self, KEEP_CAPABILITIES};
use crate::{Signal, Task, Thread, ThreadName, table};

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
        PR_CAP_AMBIENT,
        PR_SET_TIMERSLACK,
        PR_GET_TIMERSLACK,
        PR_SET_THP_DISABLE,
        PR_GET_THP_DISABLE,
        PR_SET_PTRACER,
        PR_SET_SECCOMP,
        PR_GET_SECCOMP,
        PR_SET_SYSCALL_USER_DISPATCH,
        PR_SET_VMA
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

// GAP: of the flags, only `ADDR_NO_RANDOMIZE` changes anything.
pub fn personality(task: &Task, persona: u32) -> Result<u32> {
    let current = &mut task.thread.settings.lock().persona;
    Ok(if persona == u32::MAX { *current } else { core::mem::replace(current, persona) })
}

pub fn prctl(
    task: &mut Task,
    option: ControlOption,
    first: UserAddress,
    second: u64,
    third: u64,
    fourth: u64,
) -> Result<u64> {
    let (value, is_alone) = (first.0, second | third | fourth == 0);
    let (is_bare, settings) = (value == 0 && is_alone, task.thread.settings());
    Ok(match option.0 {
        PR_GET_DUMPABLE => task.process().is_dumpable.load(Relaxed).into(),
        PR_GET_KEEPCAPS => (task.credentials().secure_bits & KEEP_CAPABILITIES != 0).into(),
        PR_GET_SECUREBITS => task.credentials().secure_bits.into(),
        PR_GET_NO_NEW_PRIVS if is_bare => task.credentials().no_new_privileges.into(),
        PR_GET_TIMERSLACK => settings.timer_slack,
        PR_GET_THP_DISABLE if is_bare => settings.refuses_huge_pages.into(),
        PR_GET_TIMING => PR_TIMING_STATISTICAL.into(),
        PR_MCE_KILL_GET if is_bare => settings.machine_check_policy.into(),
        PR_MCE_KILL if third | fourth == 0 => choose_machine_checks(task, value, second)?,
        PR_GET_SECCOMP => task.thread.seccomp_status().0.into(),
        PR_SET_SECCOMP => set_seccomp_mode(task, value, UserAddress(second))?.into(),
        PR_SET_VMA if value == PR_SET_VMA_ANON_NAME.into() => {
            label_memory(task, second, third, UserAddress(fourth)).map(|()| 0)?
        }
        PR_SET_SYSCALL_USER_DISPATCH => {
            task.choose_diversion(value, second, third, UserAddress(fourth)).map(|()| 0)?
        }
        PR_CAPBSET_READ => is_in_bounding_set(task, value)?.into(),
        PR_CAP_AMBIENT if third | fourth == 0 => control_ambient_set(task, value, second)?.into(),
        _ => control(task, option, first, is_alone).map(|()| 0)?,
    })
}

fn choose_machine_checks(task: &Task, command: u64, policy: u64) -> Result<u64> {
    task.thread.settings.lock().machine_check_policy = match (command.try_into(), policy.try_into())
    {
        (Ok(PR_MCE_KILL_CLEAR), Ok(0)) => PR_MCE_KILL_DEFAULT,
        (Ok(PR_MCE_KILL_SET), Ok(policy @ ..=PR_MCE_KILL_DEFAULT)) => policy,
        _ => return Err(Errno::EINVAL),
    };
    Ok(0)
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
        PR_SET_TIMERSLACK => {
            let mut settings = task.thread.settings.lock();
            settings.timer_slack = if value == 0 { settings.default_timer_slack } else { value };
        }
        PR_SET_THP_DISABLE if is_alone => {
            let choose =
                |thread: &Arc<Thread>| thread.settings.lock().refuses_huge_pages = value != 0;
            task.process().threads().iter().for_each(choose);
        }
        // As with Yama's `ptrace_scope` at zero, there is no rule to make an exception to.
        PR_SET_PTRACER if matches!(value as i32, 0 | -1) => {}
        PR_SET_PTRACER => _ = table::lock().thread(value as u32).map_err(|_| Errno::EINVAL)?,
        PR_SET_TIMING if value == PR_TIMING_STATISTICAL.into() => {}
        PR_SET_TSC if value == PR_TSC_ENABLE.into() => {}
        PR_GET_TSC => argument.cast().write(&PR_TSC_ENABLE)?,
        // These take `CAP_SYS_RESOURCE`, which no compartment has.
        PR_SET_MM | PR_SET_IO_FLUSHER | PR_GET_IO_FLUSHER => return Err(Errno::EPERM),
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

fn label_memory(task: &Task, start: u64, size: u64, label: UserAddress) -> Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 80];
    match (!label.is_null()).then(|| UserString(label).read(&mut buffer)).transpose() {
        Err(Errno::ENAMETOOLONG) => Err(Errno::EINVAL),
        label => task.memory.label(start, size, label?),
    }
}

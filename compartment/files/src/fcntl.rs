//! `fcntl`.

use bulkhead_base::{Errno, Form, Result, UserAddress, argument, names};
use bulkhead_vfs::{
    Caller, Changes, Fd, OpenFile, OpenFlags, PipeEnd, Recipient, RecordOwner, Seals,
};
use linux_raw_sys::general::*;

use crate::locks::{decode_kind, encode_kind, set_record_lock, test_record_lock};

#[derive(Clone, Copy)]
pub struct FcntlCommand(pub u32);

argument!(
    FcntlCommand,
    Form::Choice(names![
        F_DUPFD,
        F_GETFD,
        F_SETFD,
        F_GETFL,
        F_SETFL,
        F_GETLK,
        F_SETLK,
        F_SETLKW,
        F_SETOWN,
        F_GETOWN,
        F_SETOWN_EX,
        F_GETOWN_EX,
        F_SETSIG,
        F_GETSIG,
        F_OFD_GETLK,
        F_OFD_SETLK,
        F_OFD_SETLKW,
        F_SETLEASE,
        F_GETLEASE,
        F_NOTIFY,
        F_DUPFD_CLOEXEC,
        F_SETPIPE_SZ,
        F_GETPIPE_SZ,
        F_ADD_SEALS,
        F_GET_SEALS,
        F_GET_RW_HINT,
        F_SET_RW_HINT,
    ]),
    |value| FcntlCommand(value as u32)
);

pub fn fcntl(
    caller: &Caller,
    fd: Fd,
    command: FcntlCommand,
    argument: UserAddress,
) -> Result<usize> {
    let (descriptors, number) = (&caller.descriptors, argument.0 as u32);
    let file = descriptors.get_any(fd)?;
    let set_lock = |owner, waits| set_record_lock(caller, fd, &file, owner, argument.cast(), waits);
    match command.0 {
        F_DUPFD | F_DUPFD_CLOEXEC => {
            let limit = caller.owner.descriptor_limit();
            if number >= limit {
                return Err(Errno::EINVAL);
            }
            return Ok(descriptors.install(file, command.0 != F_DUPFD, number, limit)?.0 as usize);
        }
        F_GETFD => return descriptors.is_close_on_exec(fd).map(usize::from),
        F_SETFD => descriptors.set_close_on_exec(fd, number & FD_CLOEXEC != 0)?,
        F_GETFL => return Ok(file.flags().bits() as usize),
        _ if file.is_path_only() => return Err(Errno::EBADF),
        F_SETFL => file.set_flags(caller, fd, OpenFlags::from_bits_retain(number))?,
        F_GETLK => test_record_lock(caller, &file, RecordOwner::Process, argument.cast())?,
        F_OFD_GETLK => test_record_lock(caller, &file, RecordOwner::OpenFile, argument.cast())?,
        F_SETLK | F_SETLKW => set_lock(RecordOwner::Process, command.0 == F_SETLKW)?,
        F_OFD_SETLK | F_OFD_SETLKW => set_lock(RecordOwner::OpenFile, command.0 == F_OFD_SETLKW)?,
        F_GETPIPE_SZ => return Ok(pipe_end(&file)?.capacity()),
        F_SETPIPE_SZ => return pipe_end(&file)?.set_capacity(&caller.credentials, number),
        F_GET_SEALS => return Ok(file.seals()?.bits() as usize),
        F_ADD_SEALS => file.add_seals(Seals::from_bits_retain(number))?,
        F_SETOWN => match number as i32 {
            ..0 => set_recipient(caller, &file, [F_OWNER_PGRP, number.wrapping_neg()])?,
            _ => set_recipient(caller, &file, [F_OWNER_PID, number])?,
        },
        F_SETOWN_EX => set_recipient(caller, &file, argument.cast().read()?)?,
        F_GETOWN => match recipient(&file) {
            [F_OWNER_PGRP, group] => return Ok((group as usize).wrapping_neg()),
            [_, id] => return Ok(id as usize),
        },
        F_GETOWN_EX => argument.cast().write(&recipient(&file))?,
        F_SETSIG => file.set_signal(number)?,
        F_GETSIG => return Ok(file.signal() as usize),
        F_SETLEASE => file.set_lease(caller, fd, decode_kind(number)?)?,
        F_GETLEASE => return Ok(encode_kind(file.lease()) as usize),
        F_NOTIFY if number & !DN_MULTISHOT == 0 => file.unwatch_directory(),
        F_NOTIFY => file.watch_directory(caller, fd, directory_changes(number))?,
        F_GET_RW_HINT => argument.cast().write(&u64::from(file.write_hint()))?,
        F_SET_RW_HINT => match argument.cast::<u64>().read()? {
            hint if hint > RWH_WRITE_LIFE_EXTREME.into() => return Err(Errno::EINVAL),
            hint => file.set_write_hint(hint as u8),
        },
        _ => return Err(Errno::EINVAL),
    }
    Ok(0)
}

// GAP: `DN_RENAME` also reports a move to another directory.
fn directory_changes(wanted: u32) -> Changes {
    const MEANINGS: [(u32, Changes); 6] = [
        (DN_ACCESS, Changes::ACCESS),
        (DN_MODIFY, Changes::MODIFY),
        (DN_CREATE, Changes::CREATE.union(Changes::MOVED_TO)),
        (DN_DELETE, Changes::DELETE.union(Changes::MOVED_FROM)),
        (DN_RENAME, Changes::MOVED_FROM),
        (DN_ATTRIB, Changes::ATTRIB),
    ];
    let asked = MEANINGS.iter().filter(|(bit, _)| wanted & bit != 0);
    let mut changes: Changes = asked.map(|(_, changes)| *changes).collect();
    changes.set(Changes::ONESHOT, wanted & DN_MULTISHOT == 0);
    changes
}

/// As a `struct f_owner_ex`.
fn recipient(file: &OpenFile) -> [u32; 2] {
    match file.recipient() {
        None => [F_OWNER_TID, 0],
        Some(Recipient::Thread(id)) => [F_OWNER_TID, id],
        Some(Recipient::Process(id)) => [F_OWNER_PID, id],
        Some(Recipient::Group(id)) => [F_OWNER_PGRP, id],
    }
}

fn set_recipient(caller: &Caller, file: &OpenFile, [kind, id]: [u32; 2]) -> Result<()> {
    let recipient = match kind {
        F_OWNER_TID => Recipient::Thread(id),
        F_OWNER_PID => Recipient::Process(id),
        F_OWNER_PGRP => Recipient::Group(id),
        _ => return Err(Errno::EINVAL),
    };
    file.set_recipient(caller, (id != 0).then_some(recipient))
}

fn pipe_end(file: &OpenFile) -> Result<&PipeEnd> {
    file.operations_as().ok_or(Errno::EBADF)
}

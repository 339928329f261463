//! `ioctl`.

use bulkhead_base::{Errno, Form, Result, UserAddress, argument, names};
use bulkhead_vfs::{Caller, Fd, FileType, OpenFile, Status};
use linux_raw_sys::ioctl::{
    FICLONE, FICLONERANGE, FIGETBSZ, FIOASYNC, FIOCLEX, FIONBIO, FIONCLEX, FIONREAD, FIOQSIZE,
    FS_IOC_FIEMAP, FS_IOC_GETFLAGS, FS_IOC_SETFLAGS, TCFLSH, TCGETS, TCSBRK, TCSETS, TCSETSF,
    TCSETSW, TCXONC, TIOCGPGRP, TIOCGPTN, TIOCGPTPEER, TIOCGSID, TIOCGWINSZ, TIOCNOTTY, TIOCPKT,
    TIOCSCTTY, TIOCSPGRP, TIOCSPTLCK, TIOCSWINSZ,
};

use crate::copy::check_copying;

#[derive(Clone, Copy)]
pub struct IoctlCommand(pub u32);

argument!(
    IoctlCommand,
    Form::Choice(names![
        FICLONE,
        FIOASYNC,
        FIOCLEX,
        FIONBIO,
        FIONCLEX,
        FIONREAD,
        FS_IOC_FIEMAP,
        FS_IOC_GETFLAGS,
        FS_IOC_SETFLAGS,
        TCFLSH,
        TCGETS,
        TCSBRK,
        TCSETS,
        TCSETSF,
        TCSETSW,
        TCXONC,
        TIOCGPGRP,
        TIOCGPTN,
        TIOCGPTPEER,
        TIOCGSID,
        TIOCGWINSZ,
        TIOCNOTTY,
        TIOCPKT,
        TIOCSCTTY,
        TIOCSPGRP,
        TIOCSPTLCK,
        TIOCSWINSZ,
    ]),
    |value| IoctlCommand(value as u32)
);

pub fn ioctl(
    caller: &Caller,
    fd: Fd,
    command: IoctlCommand,
    argument: UserAddress,
) -> Result<usize> {
    let file = caller.descriptors.get(fd)?;
    match command.0 {
        FIOCLEX | FIONCLEX => caller.descriptors.set_close_on_exec(fd, command.0 == FIOCLEX)?,
        FIONBIO => file.set_nonblocking(argument.cast::<i32>().read()? != 0),
        FIOASYNC => file.set_asynchronous(caller, fd, argument.cast::<i32>().read()? != 0)?,
        FS_IOC_GETFLAGS => argument.cast().write(&file.location().inode_flags()?)?,
        FS_IOC_SETFLAGS => {
            file.location().set_inode_flags(&caller.credentials, argument.cast().read()?)?
        }
        FIGETBSZ => argument.cast().write(&(Status::BLOCK_SIZE as u32))?,
        FIOQSIZE => match file.location().file_type() {
            Some(FileType::Regular | FileType::Directory) => {
                argument.cast().write(&file.status().allocated)?
            }
            _ => return Err(Errno::ENOTTY),
        },
        // Files have no blocks to map or to share.
        FS_IOC_FIEMAP => return Err(Errno::EOPNOTSUPP),
        FICLONE => return refuse_clone(caller, Fd(argument.0 as i32), &file),
        FICLONERANGE => return refuse_clone(caller, Fd(argument.cast().read()?), &file),
        other => return file.ioctl(caller, other, argument),
    }
    Ok(0)
}

fn refuse_clone(caller: &Caller, from: Fd, to: &OpenFile) -> Result<usize> {
    let from = caller.descriptors.get(from)?;
    if from.status().device != to.status().device {
        return Err(Errno::EXDEV);
    }
    check_copying(&from, to).and(Err(Errno::EOPNOTSUPP))
}

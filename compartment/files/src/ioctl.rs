//! `ioctl`.

use bulkhead_base::{Form, Result, UserAddress, argument, names};
use bulkhead_vfs::{Caller, Fd};
use linux_raw_sys::ioctl::{
    FICLONE, FIOASYNC, FIOCLEX, FIONBIO, FIONCLEX, FIONREAD, TCFLSH, TCGETS, TCSBRK, TCSETS,
    TCSETSF, TCSETSW, TCXONC, TIOCGPGRP, TIOCGPTN, TIOCGPTPEER, TIOCGSID, TIOCGWINSZ, TIOCNOTTY,
    TIOCSCTTY, TIOCSPGRP, TIOCSPTLCK, TIOCSWINSZ,
};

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
        FIOASYNC => file.set_asynchronous(argument.cast::<i32>().read()? != 0)?,
        other => return file.ioctl(caller, other, argument),
    }
    Ok(0)
}

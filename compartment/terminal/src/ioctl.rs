//! The commands that both ends take. See ioctl_tty(2).

use bulkhead_base::{Errno, Result, UserAddress};
use bulkhead_process::{Control, table};
use bulkhead_vfs::{Caller, Request, Source};
use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::*;
use zerocopy::IntoBytes;

use crate::discipline::{Discipline, OldSettings, Settings};
use crate::pty::Pty;

/// The number of the usual line discipline.
const N_TTY: u32 = 0;

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Master,
    Slave,
}

pub fn give(argument: UserAddress, value: u32) -> Result<()> {
    argument.cast().write(&value)
}

impl Pty {
    // GAP: there is one line discipline, and the master's own output cannot be stopped.
    pub fn ioctl(
        &self,
        end: End,
        request: &Request,
        command: u32,
        argument: UserAddress,
    ) -> Result<()> {
        let (caller, process) = (request.caller, request.caller.owner.process_id());
        let settings = match command {
            TCGETS2 | TCSETS2 | TCSETSW2 | TCSETSF2 => argument.slice(size_of::<Settings>()),
            _ => argument.slice(Settings::SIZE_WITHOUT_SPEEDS),
        };
        match command {
            TCGETS | TCGETS2 => {
                settings?.write(self.state.lock().discipline.settings().as_bytes()).map(drop)
            }
            // What has been written is with the master at once, so there is nothing to drain.
            TCSETS | TCSETSW | TCSETSF | TCSETS2 | TCSETSW2 | TCSETSF2 => {
                let flushes = matches!(command, TCSETSF | TCSETSF2);
                self.change_settings(caller, flushes, |new| {
                    settings?.read(new.as_mut_bytes()).map(drop)
                })
            }
            TCGETA => argument.cast().write(&self.state.lock().discipline.settings().as_old()),
            TCSETA | TCSETAW | TCSETAF => self.change_settings(caller, command == TCSETAF, |new| {
                argument.cast::<OldSettings>().read().map(|old| new.take_from_old(old))
            }),
            TIOCGSOFTCAR => give(
                argument,
                (self.state.lock().discipline.settings().control & CLOCAL != 0).into(),
            ),
            TIOCSSOFTCAR => self.change_settings(caller, false, |new| {
                let is_local = argument.cast::<u32>().read()? != 0;
                new.control = if is_local { new.control | CLOCAL } else { new.control & !CLOCAL };
                Ok(())
            }),
            // These need `CAP_SYS_ADMIN`, and so nothing is ever locked.
            TIOCSLCKTRMIOS | TIOCCONS | TIOCVHANGUP => Err(Errno::EPERM),
            TIOCGLCKTRMIOS => argument.cast().write(&[0_u8; Settings::SIZE_WITHOUT_SPEEDS]),
            TIOCEXCL | TIOCNXCL => {
                self.state.lock().is_exclusive[end as usize] = command == TIOCEXCL;
                Ok(())
            }
            TIOCGEXCL => give(argument, self.state.lock().is_exclusive[end as usize].into()),
            TIOCSTI if end == End::Master || self.control(end, process).is_err() => {
                Err(Errno::EPERM)
            }
            TIOCSTI => {
                let key = argument.cast::<u8>().read()?;
                match self.type_in(|keys| Source::own(&[key]).take(keys)) {
                    Ok(_) | Err(Errno::EAGAIN) => Ok(()),
                    Err(errno) => Err(errno),
                }
            }
            TIOCSETD => self.change(caller, |_| match argument.cast::<u32>().read()? {
                N_TTY => Ok(()),
                _ => Err(Errno::EINVAL),
            }),
            TIOCGDEV => give(argument, self.device.encoded() as u32),
            TCSBRK | TCSBRKP | TIOCSBRK | TIOCCBRK => self.change(caller, |_| Ok(())),
            TCFLSH => self.change(caller, |discipline| flush(discipline, end, argument.0)),
            TCXONC if end == End::Slave => {
                self.change(caller, |discipline| flow(discipline, argument.0))
            }
            TIOCOUTQ | TIOCGETD => give(argument, 0),
            FIONREAD => {
                let discipline = &self.state.lock().discipline;
                let count = if end == End::Master {
                    discipline.output.unread()
                } else {
                    discipline.unread()
                };
                give(argument, count as u32)
            }
            TIOCGWINSZ => argument.cast().write(&self.state.lock().size),
            TIOCSWINSZ => argument.cast().read().map(|size| self.resize(size)),
            TIOCSCTTY => self.become_controlling(caller, request.file),
            TIOCNOTTY if end == End::Slave => table::lock().give_up_terminal(process, self.device),
            TIOCGPGRP => {
                give(argument, self.control(end, process)?.map_or(0, |control| control.foreground))
            }
            TIOCGSID => give(argument, self.control(end, process)?.ok_or(Errno::ENOTTY)?.session),
            TIOCSPGRP => {
                let check = self.check_foreground(caller, SIGTTOU);
                check.map_err(|errno| if errno == Errno::EIO { Errno::ENOTTY } else { errno })?;
                let group = argument.cast::<i32>().read()?.try_into().map_err(|_| Errno::EINVAL)?;
                table::lock().set_foreground(process, self.device, group)
            }
            _ => Err(Errno::ENOTTY),
        }
    }

    fn change(
        &self,
        caller: &Caller,
        change: impl FnOnce(&mut Discipline) -> Result<()>,
    ) -> Result<()> {
        self.check_foreground(caller, SIGTTOU)?;
        change(&mut self.state.lock().discipline)?;
        self.wake_both_ends();
        Ok(())
    }

    fn change_settings(
        &self,
        caller: &Caller,
        flushes: bool,
        change: impl FnOnce(&mut Settings) -> Result<()>,
    ) -> Result<()> {
        self.change(caller, |discipline| {
            let mut new = *discipline.settings();
            change(&mut new)?;
            if flushes {
                discipline.flush_input();
            }
            discipline.set(new);
            Ok(())
        })
    }

    /// Through the slave, only those that it controls may ask.
    fn control(&self, end: End, process: u32) -> Result<Option<Control>> {
        match end {
            End::Master => Ok(table::lock().control_of(self.device)),
            End::Slave => table::lock().own_control(process, self.device).map(Some),
        }
    }
}

fn flush(discipline: &mut Discipline, end: End, queues: u64) -> Result<()> {
    let (received, sent) = match u32::try_from(queues) {
        Ok(TCIFLUSH) => (true, false),
        Ok(TCOFLUSH) => (false, true),
        Ok(TCIOFLUSH) => (true, true),
        _ => return Err(Errno::EINVAL),
    };
    match end {
        End::Master if received => discipline.output.consume(discipline.output.unread()),
        End::Slave if received => discipline.flush_input(),
        _ => {}
    }
    // What the master sends is received at once.
    if sent && end == End::Slave {
        discipline.output.flush();
    }
    Ok(())
}

fn flow(discipline: &mut Discipline, action: u64) -> Result<()> {
    match u32::try_from(action) {
        Ok(TCOOFF) => discipline.output.suspend(),
        Ok(TCOON) => discipline.output.resume(),
        Ok(action @ (TCIOFF | TCION)) => {
            let key = discipline.settings().character(if action == TCION { VSTART } else { VSTOP });
            if key != 0 {
                discipline.output.put_raw(&[key]);
            }
        }
        _ => return Err(Errno::EINVAL),
    }
    Ok(())
}

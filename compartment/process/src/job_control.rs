//! Controlling terminals, and their foreground groups. See POSIX's "General Terminal Interface".

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::Device;
use linux_raw_sys::general::{SIGHUP, SIGTTIN};

use crate::Signal;
use crate::signal::Info;
use crate::table::Table;

/// A session's hold on a terminal. The table keeps it under the session's number.
#[derive(Clone, Copy)]
pub struct Control {
    pub session: u32,
    pub terminal: Device,
    pub foreground: u32,
    /// All that is left to do is to tell the foreground group when the session's leader ends.
    is_hung_up: bool,
}

impl Table {
    pub fn control_by(&self, process: u32) -> Option<Control> {
        let member = self.member(process).ok().filter(|member| member.has_terminal)?;
        self.controls.get(&member.session).copied()
    }

    pub fn control_of(&self, terminal: Device) -> Option<Control> {
        self.controls
            .values()
            .copied()
            .find(|control| control.terminal == terminal && !control.is_hung_up)
    }

    /// Fails with `ENOTTY` unless it is the process's controlling terminal.
    pub fn own_control(&self, process: u32, terminal: Device) -> Result<Control> {
        self.control_by(process).filter(|control| control.terminal == terminal).ok_or(Errno::ENOTTY)
    }

    /// Taking one from another session needs a capability that no compartment has.
    pub fn claim_terminal(&mut self, process: u32, terminal: Device) -> Result<()> {
        let (holder, member) = (self.control_of(terminal), self.member(process)?);
        match holder {
            _ if member.session != process => return Err(Errno::EPERM),
            Some(control) if control.session == process => return Ok(()),
            None if !member.has_terminal => {}
            _ => return Err(Errno::EPERM),
        }
        let control =
            Control { session: process, terminal, foreground: member.group, is_hung_up: false };
        self.controls.insert(process, control);
        self.member_mut(process).map(|member| member.has_terminal = true)
    }

    pub fn give_up_terminal(&mut self, process: u32, terminal: Device) -> Result<()> {
        let control = self.own_control(process, terminal)?;
        if control.session == process {
            self.controls.remove(&process);
            self.strip_of_terminal(process);
            self.hang_up_group(control.foreground);
        }
        self.member_mut(process).map(|member| member.has_terminal = false)
    }

    /// For a process that has ended, and may have led a session.
    pub(crate) fn release_terminal(&mut self, process: u32) {
        let Some(control) = self.controls.remove(&process) else { return };
        self.strip_of_terminal(process);
        match control.is_hung_up {
            true => self.hang_up_group(control.foreground),
            false => self.signal_group(control.foreground, Signal(SIGHUP)),
        }
    }

    /// The terminal's other end has gone.
    pub fn hang_up(&mut self, terminal: Device) {
        let Some(control) = self.control_of(terminal) else { return };
        self.controls.insert(control.session, Control { is_hung_up: true, ..control });
        self.strip_of_terminal(control.session);
        // A session's leader cannot leave its group, but others may be in it.
        if let Ok(leader) = self.member(control.session).map(|member| member.process().clone()) {
            for signal in [Signal(SIGHUP), Signal::CONTINUE] {
                let _ = self.send(&leader, None, Info::from_kernel(signal));
            }
        }
    }

    pub fn set_foreground(&mut self, process: u32, terminal: Device, group: u32) -> Result<()> {
        let control = self.own_control(process, terminal)?;
        let member =
            self.members().find(|member| member.group == group).or(self.member(group).ok());
        if member.ok_or(Errno::ESRCH)?.session != control.session {
            return Err(Errno::EPERM);
        }
        self.controls.insert(control.session, Control { foreground: group, ..control });
        Ok(())
    }

    pub fn signal_foreground(&mut self, terminal: Device, signal: Signal) {
        if let Some(control) = self.control_of(terminal) {
            self.signal_group(control.foreground, signal);
        }
    }

    /// Before a thread reads (`SIGTTIN`) or changes (`SIGTTOU`) a terminal. In the background, its
    /// group gets the signal, and the call starts again when that has been dealt with.
    pub fn check_foreground(
        &mut self,
        thread: u32,
        terminal: Device,
        signal: Signal,
    ) -> Result<()> {
        let thread = self.thread(thread)?.clone();
        let (process, group) = (&thread.process, self.member(thread.process.id)?.group);
        if self
            .own_control(process.id, terminal)
            .ok()
            .is_none_or(|control| control.foreground == group)
        {
            return Ok(());
        }
        let [ignored, _] = process.ignored_and_caught_signals();
        if (ignored | thread.blocked()).contains(signal) {
            return if signal == Signal(SIGTTIN) { Err(Errno::EIO) } else { Ok(()) };
        }
        if self.is_orphaned(group) {
            return Err(Errno::EIO);
        }
        self.signal_group(group, signal);
        Err(Errno::ERESTARTSYS)
    }

    pub(crate) fn hang_up_group(&mut self, group: u32) {
        self.signal_group(group, Signal(SIGHUP));
        self.signal_group(group, Signal::CONTINUE);
    }

    fn signal_group(&mut self, group: u32, signal: Signal) {
        for process in self.audience(|member| member.group == group) {
            // Only a real-time signal can be refused.
            let _ = self.send(&process, None, Info::from_kernel(signal));
        }
    }

    fn strip_of_terminal(&mut self, session: u32) {
        let members = self.members.values_mut().filter(|member| member.session == session);
        members.for_each(|member| member.has_terminal = false);
    }
}

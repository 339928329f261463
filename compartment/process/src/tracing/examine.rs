//! What a tracer may read and change while its tracee is stopped.

use core::ops::Range;

use bulkhead_base::{Errno, Result, UserAddress};
use linux_raw_sys::ptrace::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Place, Stop, UserRegisters};
use crate::machine::SavedVectors;
use crate::{SignalSet, Thread};

/// The sets of registers are numbered as their notes in a core file.
const NT_PRSTATUS: u32 = 1;
const NT_PRFPREG: u32 = 2;
const NT_X86_XSTATE: u32 = 0x202;
/// In words of a `struct user`, which ends with them.
const DEBUG_REGISTERS: Range<usize> = 106..114;

/// A `struct ptrace_peeksiginfo_args`.
#[repr(C)]
#[derive(FromBytes)]
struct Peek {
    first: usize,
    flags: u32,
    count: i32,
}

/// A `struct ptrace_syscall_info`.
#[repr(C)]
#[derive(Default, IntoBytes, Immutable)]
struct CallInfo {
    kind: u32,
    machine: u32,
    rip: u64,
    rsp: u64,
    number_or_result: u64,
    /// After a call, the first byte says whether it has failed.
    arguments: [u64; 6],
    filter_data: u64,
}

impl Stop {
    pub fn examine(
        &mut self,
        thread: &Thread,
        request: u32,
        address: UserAddress,
        data: UserAddress,
    ) -> Result<usize> {
        let memory = || Result::Ok(thread.resources().ok_or(Errno::ESRCH)?.memory);
        let mut word = data.0;
        match request {
            PTRACE_PEEKTEXT | PTRACE_PEEKDATA => {
                memory()?.peek(address.0, word.as_mut_bytes()).map_err(|_| Errno::EIO)?;
                data.cast().write(&word)?
            }
            PTRACE_POKETEXT | PTRACE_POKEDATA => {
                memory()?.patch(address.0, word.as_bytes()).map_err(|_| Errno::EIO)?
            }
            PTRACE_PEEKUSR => data.cast().write(&self.user_word(word_index(address)?))?,
            PTRACE_POKEUSR => self.set_user_word(word_index(address)?, word)?,
            PTRACE_GETREGS => data.cast().write(&self.registers)?,
            PTRACE_SETREGS => self.registers.replace(data.cast().read()?)?,
            PTRACE_GETFPREGS | PTRACE_SETFPREGS => {
                self.copy_set(NT_PRFPREG, data, usize::MAX, request == PTRACE_SETFPREGS)?;
            }
            PTRACE_GETREGSET | PTRACE_SETREGSET => {
                let ([start, room], kind) = (data.cast::<[u64; 2]>().read()?, address.0 as u32);
                let (buffer, room) = (UserAddress(start), room as usize);
                if !room.is_multiple_of(8) {
                    return Err(Errno::EINVAL);
                }
                let size = self.copy_set(kind, buffer, room, request == PTRACE_SETREGSET)?;
                data.cast::<usize>().element(1).write(&size)?
            }
            PTRACE_GETSIGINFO | PTRACE_SETSIGINFO if self.place == Place::Group => {
                return Err(Errno::EINVAL);
            }
            PTRACE_GETSIGINFO => data.cast().write(&self.info.padded())?,
            PTRACE_SETSIGINFO => self.info = data.cast().read()?,
            PTRACE_PEEKSIGINFO => return peek_signals(thread, address.cast().read()?, data),
            PTRACE_GETSIGMASK | PTRACE_SETSIGMASK if address.0 != size_of::<SignalSet>() as u64 => {
                return Err(Errno::EINVAL);
            }
            PTRACE_GETSIGMASK => data.cast().write(&self.mask)?,
            PTRACE_SETSIGMASK => {
                self.mask = data.cast::<SignalSet>().read()? & !SignalSet::UNBLOCKABLE
            }
            PTRACE_GETEVENTMSG => data.cast().write(&self.message)?,
            PTRACE_GET_SYSCALL_INFO => {
                let (info, size) = self.call_info();
                data.slice(size.min(address.0 as usize))?.write(info.as_bytes())?;
                return Ok(size);
            }
            // These take a capability that no compartment has.
            PTRACE_SECCOMP_GET_FILTER | PTRACE_SECCOMP_GET_METADATA => return Err(Errno::EACCES),
            _ => return Err(Errno::EIO),
        }
        Ok(0)
    }

    fn user_word(&self, index: usize) -> u64 {
        let words: [u64; UserRegisters::WORDS] = zerocopy::transmute!(self.registers);
        words.get(index).copied().unwrap_or(0)
    }

    // GAP: the debug registers stay zero, so there are no watchpoints in hardware.
    fn set_user_word(&mut self, index: usize, value: u64) -> Result<()> {
        if DEBUG_REGISTERS.contains(&index) && value == 0 {
            return Ok(());
        }
        let mut words: [u64; UserRegisters::WORDS] = zerocopy::transmute!(self.registers);
        *words.get_mut(index).ok_or(Errno::EIO)? = value;
        self.registers.replace(zerocopy::transmute!(words))
    }

    /// Copies a set of registers, or as much as there is room for, and returns how much that is.
    fn copy_set(
        &mut self,
        kind: u32,
        buffer: UserAddress,
        room: usize,
        sets: bool,
    ) -> Result<usize> {
        let bytes = match (kind, &self.vectors) {
            (NT_PRSTATUS, _) => self.registers.as_bytes(),
            (NT_PRFPREG, Ok(vectors)) => &vectors.bytes()[..SavedVectors::LEGACY_SIZE],
            (NT_X86_XSTATE, Ok(vectors)) => vectors.bytes(),
            (NT_PRFPREG | NT_X86_XSTATE, Err(errno)) => return Err(*errno),
            _ => return Err(Errno::EINVAL),
        };
        let buffer = buffer.slice(room.min(bytes.len()))?;
        if !sets {
            return buffer.write(bytes);
        }
        match &mut self.vectors {
            Ok(vectors) if kind != NT_PRSTATUS => vectors.replace(buffer)?,
            _ => {
                let mut new = self.registers;
                buffer.read(new.as_mut_bytes())?;
                self.registers.replace(new)?;
            }
        }
        Ok(buffer.len())
    }

    /// Comes with the size of the part that means something.
    fn call_info(&self) -> (CallInfo, usize) {
        let UserRegisters { rip, rsp, call_number, .. } = self.registers;
        let plain = CallInfo { machine: AUDIT_ARCH_X86_64, rip, rsp, ..CallInfo::default() };
        let (arguments, result) = (self.registers.arguments(), self.registers.result());
        let (kind, number_or_result, arguments, size) = match self.place {
            Place::CallEntry => (PTRACE_SYSCALL_INFO_ENTRY, call_number, arguments, 80),
            Place::Event(PTRACE_EVENT_SECCOMP) => {
                (PTRACE_SYSCALL_INFO_SECCOMP, call_number, arguments, 84)
            }
            Place::CallExit => {
                let has_failed = result >= u64::from(Errno::LARGEST).wrapping_neg();
                (PTRACE_SYSCALL_INFO_EXIT, result, [has_failed.into(), 0, 0, 0, 0, 0], 33)
            }
            _ => return (plain, 24),
        };
        (CallInfo { kind, number_or_result, arguments, filter_data: self.message, ..plain }, size)
    }
}

fn word_index(offset: UserAddress) -> Result<usize> {
    let index = offset.0 as usize / 8;
    if offset.0.is_multiple_of(8) && index < DEBUG_REGISTERS.end {
        Ok(index)
    } else {
        Err(Errno::EIO)
    }
}

fn peek_signals(thread: &Thread, peek: Peek, results: UserAddress) -> Result<usize> {
    let pending = match (peek.flags, peek.count) {
        (0, 0..) => &thread.pending,
        (PTRACE_PEEKSIGINFO_SHARED, 0..) => &thread.process.pending,
        _ => return Err(Errno::EINVAL),
    };
    for index in 0..peek.count as usize {
        let Some(info) = pending.peek(peek.first.saturating_add(index)) else { return Ok(index) };
        results.cast().element(index).write(&info.padded())?;
    }
    Ok(peek.count as usize)
}

//! Reading the clocks. The vDSO answers most such calls before they get here.

use alloc::sync::{Arc, Weak};

use bulkhead_base::clock::{self, SECOND, Timespec, Timeval};
use bulkhead_base::{Errno, Form, Result, UserPointer, argument, names};
use linux_raw_sys::general::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Process, TICK, Task, Thread, table};

/// A negative id names a CPU clock: the complement of a thread's or process's id, above these bits.
const CPU_CLOCK_BITS: u32 = 3;
const OF_THREAD: i32 = 4;
const OF_DEVICE: i32 = 3;

#[derive(Clone, Copy)]
pub struct ClockId(pub(super) i32);

argument!(
    ClockId,
    Form::Choice(names![
        CLOCK_REALTIME,
        CLOCK_MONOTONIC,
        CLOCK_PROCESS_CPUTIME_ID,
        CLOCK_THREAD_CPUTIME_ID,
        CLOCK_MONOTONIC_RAW,
        CLOCK_REALTIME_COARSE,
        CLOCK_MONOTONIC_COARSE,
        CLOCK_BOOTTIME,
        CLOCK_TAI
    ]),
    |value| ClockId(value as i32)
);

pub(crate) enum Clock {
    Realtime,
    Monotonic,
    Process(Weak<Process>),
    Thread(Weak<Thread>),
}

impl ClockId {
    pub(super) fn resolve(self, task: &Task) -> Result<Clock> {
        match self.0 as u32 {
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_TAI => Ok(Clock::Realtime),
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME => {
                Ok(Clock::Monotonic)
            }
            CLOCK_PROCESS_CPUTIME_ID => Ok(Clock::Process(Arc::downgrade(task.process()))),
            CLOCK_THREAD_CPUTIME_ID => Ok(Clock::Thread(Arc::downgrade(&task.thread))),
            _ if self.0 < 0 && self.0 & OF_DEVICE != OF_DEVICE => {
                self.cpu_clock(task).ok_or(Errno::EINVAL)
            }
            _ => Err(Errno::EINVAL),
        }
    }

    /// Some clocks can only be read.
    pub(super) fn resolve_for_timer(self, task: &Task) -> Result<Clock> {
        match self.0 as u32 {
            CLOCK_MONOTONIC_RAW | CLOCK_REALTIME_COARSE | CLOCK_MONOTONIC_COARSE => {
                Err(Errno::EOPNOTSUPP)
            }
            _ => self.resolve(task),
        }
    }

    fn cpu_clock(self, task: &Task) -> Option<Clock> {
        let thread = table::thread_or_own(!(self.0 >> CPU_CLOCK_BITS) as u32, &task.thread).ok()?;
        if self.0 & OF_THREAD != 0 {
            return (thread.process.id == task.process().id)
                .then(|| Clock::Thread(Arc::downgrade(&thread)));
        }
        [thread.process.id, task.thread.id()]
            .contains(&thread.id())
            .then(|| Clock::Process(Arc::downgrade(&thread.process)))
    }
}

impl Clock {
    pub fn now(&self) -> u64 {
        match self {
            Clock::Realtime => clock::realtime(),
            Clock::Monotonic => clock::monotonic(),
            Clock::Process(process) => process.upgrade().map_or(0, |process| process.cpu_time()),
            Clock::Thread(thread) => thread.upgrade().map_or(0, |thread| thread.cpu_time()),
        }
    }

    /// How long to leave the clock alone when it has `remaining` to go.
    pub fn delay(&self, remaining: u64) -> u64 {
        const SHORTEST_FOR_CPU_TIME: u64 = SECOND / 1000;
        match self {
            Clock::Monotonic => remaining,
            // The host may step it meanwhile.
            Clock::Realtime => remaining.min(SECOND),
            Clock::Process(_) => (remaining / u64::from(bulkhead_base::platform::PLATFORM.cpus))
                .max(SHORTEST_FOR_CPU_TIME),
            Clock::Thread(_) => remaining.max(SHORTEST_FOR_CPU_TIME),
        }
    }
}

pub fn clock_gettime(task: &Task, id: ClockId, time: UserPointer<Timespec>) -> Result<()> {
    time.write(&Timespec::from_nanoseconds(id.resolve(task)?.now()))
}

pub fn clock_getres(task: &Task, id: ClockId, resolution: UserPointer<Timespec>) -> Result<()> {
    id.resolve(task)?;
    resolution.write_optional(&Timespec::from_nanoseconds(1))
}

/// The clock is the host's, and no compartment has `CAP_SYS_TIME`.
pub fn clock_settime(task: &Task, id: ClockId, time: UserPointer<Timespec>) -> Result<()> {
    match id.0 as u32 {
        CLOCK_REALTIME => time.read()?.nanoseconds().and(Err(Errno::EPERM)),
        _ if id.0 < 0 => time.read().and(id.resolve(task)).and(Err(Errno::EPERM)),
        _ => Err(Errno::EINVAL),
    }
}

/// A `struct timex`. The host disciplines the clock, so nothing here corrects it.
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes, Immutable)]
pub struct Discipline {
    modes: u32,
    padding: u32,
    corrections_and_errors: [u64; 4],
    status: u64,
    time_constant: u64,
    precision: u64,
    tolerance: u64,
    time: Timeval,
    tick: u64,
    pulses: [u64; 14],
}

pub fn adjtimex(task: &Task, discipline: UserPointer<Discipline>) -> Result<()> {
    clock_adjtime(task, ClockId(CLOCK_REALTIME as i32), discipline)
}

pub fn clock_adjtime(task: &Task, id: ClockId, discipline: UserPointer<Discipline>) -> Result<()> {
    /// `ADJ_OFFSET_SS_READ`, which `adjtime` asks with.
    const READ_ONLY: u32 = 0xa001;
    let (modes, _) = (discipline.read()?.modes, id.resolve(task)?);
    match (id.0 as u32, modes) {
        (CLOCK_REALTIME, 0 | READ_ONLY) => discipline.write(&Discipline {
            modes,
            precision: 1,
            time: Timeval::from_nanoseconds(clock::realtime()),
            tick: TICK / 1000,
            ..Discipline::default()
        }),
        (CLOCK_REALTIME, _) => Err(Errno::EPERM),
        _ => Err(Errno::EOPNOTSUPP),
    }
}

pub fn settimeofday(
    _: &Task,
    time: UserPointer<Timeval>,
    zone: UserPointer<[i32; 2]>,
) -> Result<()> {
    time.read_optional()?.map(Timeval::nanoseconds).transpose()?;
    zone.read_optional().and(Err(Errno::EPERM))
}

pub fn gettimeofday(
    _: &Task,
    time: UserPointer<Timeval>,
    zone: UserPointer<[i32; 2]>,
) -> Result<()> {
    time.write_optional(&Timeval::from_nanoseconds(clock::realtime()))?;
    zone.write_optional(&[0; 2])
}

pub fn time(_: &Task, result: UserPointer<u64>) -> Result<u64> {
    let seconds = clock::realtime() / SECOND;
    result.write_optional(&seconds).map(|()| seconds)
}

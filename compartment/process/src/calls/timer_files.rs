//! Timers that are read as files. See timerfd_create(2).

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::timer::{Alarm, Schedule, Setting, Timer};
use bulkhead_base::{Errno, Mutex, Result, UserPointer, WaitQueue};
use bulkhead_vfs::{
    Caller, Events, Fd, FileOperations, OpenFile, OpenFlags, Request, Seeking, Sink,
};
use linux_raw_sys::general::{
    CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_REALTIME, TFD_TIMER_ABSTIME, TFD_TIMER_CANCEL_ON_SET,
};

use super::clocks::{Clock, ClockId};

struct TimerFile {
    timer: Arc<Timer>,
    expiries: Arc<Expiries>,
    /// Held while the timer is set.
    setting: Mutex<()>,
}

#[derive(Default)]
struct Expiries {
    unread: AtomicU64,
    readable: WaitQueue,
}

struct Count(Clock, Arc<Expiries>);

impl Alarm for Count {
    fn now(&self) -> u64 {
        self.0.now()
    }

    fn delay(&self, remaining: u64) -> u64 {
        self.0.delay(remaining)
    }

    fn ring(&self, count: u64) {
        self.1.unread.fetch_add(count, SeqCst);
        self.1.readable.wake_all();
    }
}

impl FileOperations for TimerFile {
    fn read(&self, request: &Request, sink: &mut Sink) -> Result<()> {
        if sink.remaining() < size_of::<u64>() {
            return Err(Errno::EINVAL);
        }
        let Expiries { unread, readable } = &*self.expiries;
        let take = || Some(unread.swap(0, SeqCst)).filter(|&count| count != 0).ok_or(Errno::EAGAIN);
        sink.put(&request.block_on(readable, take)?.to_ne_bytes()).map(drop)
    }

    fn seeking(&self) -> Seeking {
        Seeking::Ignored
    }

    fn poll(&self) -> Events {
        if self.expiries.unread.load(SeqCst) == 0 { Events::empty() } else { Events::IN }
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.expiries.readable), None]
    }
}

pub fn timerfd_create(caller: &Caller, clock: ClockId, flags: OpenFlags) -> Result<Fd> {
    let flags = flags.only(OpenFlags::NONBLOCK | OpenFlags::CLOEXEC)?;
    let clock = match clock.0 as u32 {
        CLOCK_REALTIME => Clock::Realtime,
        CLOCK_MONOTONIC | CLOCK_BOOTTIME => Clock::Monotonic,
        _ => return Err(Errno::EINVAL),
    };
    let expiries = Arc::<Expiries>::default();
    let timer = Timer::new(Count(clock, expiries.clone()));
    let operations = Arc::new(TimerFile { timer, expiries, setting: Mutex::default() });
    let file = OpenFile::anonymous("anon_inode:[timerfd]", operations, flags | OpenFlags::RDWR);
    caller.install(file, flags.contains(OpenFlags::CLOEXEC))
}

// GAP: no program can set the clock, and a step of the host's does not cancel a timer.
pub fn timerfd_settime(
    caller: &Caller,
    fd: Fd,
    flags: u32,
    new: UserPointer<Schedule>,
    old: UserPointer<Schedule>,
) -> Result<()> {
    let new = new.read()?;
    if flags & !(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET) != 0 {
        return Err(Errno::EINVAL);
    }
    let file = caller.descriptors.get(fd)?;
    let this = file.operations_as::<TimerFile>().ok_or(Errno::EINVAL)?;
    let new = this.timer.setting_for(new, flags & TFD_TIMER_ABSTIME != 0)?;
    let _setting = this.setting.lock();
    let previous = this.timer.schedule(this.timer.set(Setting::default()));
    this.expiries.unread.store(0, SeqCst);
    this.timer.set(new);
    old.write_optional(&previous)
}

pub fn timerfd_gettime(caller: &Caller, fd: Fd, current: UserPointer<Schedule>) -> Result<()> {
    let file = caller.descriptors.get(fd)?;
    let this = file.operations_as::<TimerFile>().ok_or(Errno::EINVAL)?;
    current.write(&this.timer.schedule(this.timer.setting()))
}

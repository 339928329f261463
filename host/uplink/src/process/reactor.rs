//! Waiting for sockets and for time.

use std::collections::BTreeSet;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

/// In monotonic nanoseconds, as `bulkhead_tcp` has it.
pub type Time = u64;
pub const MILLISECOND: Time = 1_000_000;
pub const SECOND: Time = 1000 * MILLISECOND;

/// Names a member or a flow. None is used twice, so a late event finds nothing.
pub type Id = u64;

/// Who is to be woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Token {
    Orders,
    Link,
    Tap(u32),
    Member(Id, Part),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Departure,
    Listener(usize),
    Stream(Id),
    Door(usize),
    Datagrams(Id),
    IdleDatagrams,
    Lookup(Id),
    Neighbours,
}

/// When its owner will be woken, if at all.
#[derive(Default)]
pub struct Alarm(Option<Time>);

pub struct Reactor {
    pub now: Time,
    origin: Instant,
    epoll: OwnedFd,
    /// By descriptor.
    tokens: Vec<Token>,
    alarms: BTreeSet<(Time, Token)>,
    last_id: Id,
}

impl Reactor {
    pub fn new() -> io::Result<Self> {
        Ok(Reactor {
            now: 0,
            origin: Instant::now(),
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            tokens: Vec::new(),
            alarms: BTreeSet::new(),
            last_id: 0,
        })
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// Wakes `token` for as long as there is something to read.
    pub fn watch(&mut self, file: impl AsFd, token: Token) -> Result<(), Errno> {
        self.add(file, token, EventFlags::IN)
    }

    /// Wakes `token` whenever reading or writing may have become possible.
    pub fn watch_changes(&mut self, file: impl AsFd, token: Token) -> Result<(), Errno> {
        self.add(file, token, EventFlags::IN | EventFlags::OUT | EventFlags::ET)
    }

    /// Closing is enough, except for a file that the daemon holds too.
    pub fn unwatch(&self, file: impl AsFd) {
        let _ = epoll::delete(&self.epoll, file);
    }

    fn add(&mut self, file: impl AsFd, token: Token, flags: EventFlags) -> Result<(), Errno> {
        let number = file.as_fd().as_raw_fd() as usize;
        self.tokens.resize(self.tokens.len().max(number + 1), token);
        self.tokens[number] = token;
        epoll::add(&self.epoll, file, EventData::new_u64(number as u64), flags)
    }

    /// Wakes `token` at `time` or before. An earlier alarm stays, since most are put off again and
    /// again, and never needed.
    pub fn wake_by(&mut self, time: Time, alarm: &mut Alarm, token: Token) {
        let is_set = alarm.0.is_some_and(|set| self.now < set && set <= time);
        if !is_set && time != Time::MAX {
            self.cancel(alarm, token);
            self.alarms.insert((time, token));
            alarm.0 = Some(time);
        }
    }

    pub fn cancel(&mut self, alarm: &mut Alarm, token: Token) {
        if let Some(time) = alarm.0.take() {
            self.alarms.remove(&(time, token));
        }
    }

    pub fn read_clock(&mut self) {
        self.now = self.origin.elapsed().as_nanos() as Time;
    }

    /// An alarm has no flags.
    pub fn wait(&mut self, woken: &mut Vec<(Token, EventFlags)>) -> io::Result<()> {
        let first = self.alarms.first().map(|(time, _)| time.saturating_sub(self.now));
        // Whole milliseconds are all that `epoll_pwait` takes, and an hour is within its range.
        let delay = first.map(|delay| delay.min(3600 * SECOND).div_ceil(MILLISECOND));
        let timeout = delay.and_then(|delay| Timespec::try_from(Duration::from_millis(delay)).ok());
        let mut events = [MaybeUninit::uninit(); 256];
        match epoll::wait(&self.epoll, &mut events, timeout.as_ref()) {
            Ok((events, _)) => woken.extend(
                events
                    .iter()
                    .map(|event| (self.tokens[{ event.data }.u64() as usize], event.flags)),
            ),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        self.read_clock();
        while let Some(&(time, token)) = self.alarms.first()
            && time <= self.now
        {
            self.alarms.pop_first();
            woken.push((token, EventFlags::empty()));
        }
        Ok(())
    }
}

pub fn random() -> u64 {
    let mut bytes = [0; 8];
    // So short a request is never cut short.
    let _ = rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty());
    u64::from_ne_bytes(bytes)
}

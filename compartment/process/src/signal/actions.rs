//! What a process does with each signal. See sigaction(2).

use alloc::vec::Vec;

use bulkhead_base::Result;
use linux_raw_sys::general::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Signal, SignalSet};
use crate::Process;

const DEFAULT: u64 = 0;
const IGNORE: u64 = 1;
const KNOWN_FLAGS: u32 = SA_NOCLDSTOP
    | SA_NOCLDWAIT
    | SA_SIGINFO
    | SA_ONSTACK
    | SA_RESTART
    | SA_NODEFER
    | SA_RESETHAND
    | SA_RESTORER
    | SA_EXPOSE_TAGBITS;

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct Action {
    pub handler: u64,
    flags: u64,
    pub restorer: u64,
    pub mask: SignalSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    Ignore,
    Handle,
    Stop,
    Terminate,
}

impl Action {
    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    pub fn is_set_to_ignore(&self) -> bool {
        self.handler == IGNORE
    }

    pub fn disposition(&self, signal: Signal) -> Disposition {
        match self.handler {
            IGNORE => Disposition::Ignore,
            DEFAULT if SignalSet::IGNORED_BY_DEFAULT.contains(signal) => Disposition::Ignore,
            DEFAULT if SignalSet::STOPPING.contains(signal) => Disposition::Stop,
            DEFAULT => Disposition::Terminate,
            _ => Disposition::Handle,
        }
    }
}

/// By signal number, and only as long as it needs to be.
#[derive(Clone, Default)]
pub struct Actions(Vec<Action>);

impl Actions {
    pub fn get(&self, signal: Signal) -> Action {
        self.0.get(signal.0 as usize - 1).copied().unwrap_or_default()
    }

    pub fn set(&mut self, signal: Signal, action: Action) -> Result<()> {
        let length = self.0.len().max(signal.0 as usize);
        self.0.try_reserve(length - self.0.len())?;
        self.0.resize(length, Action::default());
        let (flags, mask) =
            (action.flags & u64::from(KNOWN_FLAGS), action.mask & !SignalSet::UNBLOCKABLE);
        self.0[signal.0 as usize - 1] = Action { flags, mask, ..action };
        Ok(())
    }

    pub fn drop_handler(&mut self, signal: Signal) {
        if let Some(action) = self.0.get_mut(signal.0 as usize - 1) {
            action.handler = DEFAULT;
        }
    }

    /// A new program inherits only which signals are ignored.
    pub fn without_handlers(&self) -> Self {
        let length = self.0.iter().rposition(Action::is_set_to_ignore).map_or(0, |last| last + 1);
        let keep = |action: &Action| Action {
            handler: if action.is_set_to_ignore() { IGNORE } else { DEFAULT },
            ..Action::default()
        };
        Actions(self.0[..length].iter().map(keep).collect())
    }

    fn signals_where(&self, chosen: impl Fn(&Action) -> bool) -> SignalSet {
        SignalSet(self.0.iter().rev().fold(0, |set, action| set << 1 | u64::from(chosen(action))))
    }
}

impl Process {
    pub fn ignored_and_caught_signals(&self) -> [SignalSet; 2] {
        let state = self.state.lock();
        let actions = state.actions.lock();
        [
            actions.signals_where(Action::is_set_to_ignore),
            actions.signals_where(|action| action.handler > IGNORE),
        ]
    }
}

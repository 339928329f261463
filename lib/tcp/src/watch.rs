//! When to ask a silent peer whether it is there, and when to give up on it.

const SECOND: u64 = 1_000_000_000;

/// These are about what Linux's defaults add up to.
const HANDSHAKE_PATIENCE: u64 = 127 * SECOND;
const PATIENCE: u64 = 924 * SECOND;
const ORPHAN_PATIENCE: u64 = 60 * SECOND;

const STALL_PROBE_INTERVAL: u64 = SECOND / 4;

/// In nanoseconds. See tcp(7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeepAlive {
    pub idle: u64,
    pub interval: u64,
    pub count: u32,
}

/// What the peer owes us.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Debt {
    Nothing,
    Handshake,
    Acknowledgement,
    /// The same, but smoltcp will not ask for it again. That happens when a window closes on bytes
    /// that were lost, or when duplicate acknowledgements ask for a lone FIN.
    Forgotten,
}

pub(crate) enum Verdict {
    WaitUntil(u64),
    Probe,
    GiveUp,
}

#[derive(Default)]
pub(crate) struct Watch {
    pub keep_alive: Option<KeepAlive>,
    /// In place of the usual patience.
    pub patience: Option<u64>,
    /// Since the peer was last heard, or began to owe something.
    silent_since: u64,
    probed_at: u64,
    unanswered_probes: u32,
    was_owing: bool,
    /// It then heeds nothing but progress.
    is_orphan: bool,
}

impl Watch {
    #[inline]
    pub fn note_progress(&mut self, now: u64) {
        (self.silent_since, self.unanswered_probes) = (now, 0);
    }

    #[inline]
    pub fn note_heard(&mut self, now: u64) {
        if !self.is_orphan {
            self.note_progress(now);
        }
    }

    pub fn orphan(&mut self, now: u64) {
        self.note_progress(now);
        (self.is_orphan, self.keep_alive, self.patience) = (true, None, Some(ORPHAN_PATIENCE));
    }

    #[inline]
    pub fn judge(&mut self, now: u64, debt: Debt) -> Verdict {
        let is_owing = debt != Debt::Nothing;
        if !core::mem::replace(&mut self.was_owing, is_owing) && is_owing {
            self.note_progress(now);
        }
        let give_up_at = |usual| self.silent_since + self.patience.unwrap_or(usual);
        let probe_at = |first, interval| match self.unanswered_probes {
            0 => self.silent_since + first,
            _ => self.probed_at + interval,
        };
        let (give_up_at, probe_at) = match (debt, self.keep_alive) {
            (Debt::Nothing, _) if self.is_orphan => (give_up_at(PATIENCE), u64::MAX),
            (Debt::Nothing, None) => return Verdict::WaitUntil(u64::MAX),
            // Probes are counted, and not time: we may have been paused, and sent none.
            (Debt::Nothing, Some(KeepAlive { idle, interval, count })) => {
                let next = probe_at(idle, interval);
                if self.unanswered_probes < count { (u64::MAX, next) } else { (next, u64::MAX) }
            }
            (Debt::Handshake, _) => (give_up_at(HANDSHAKE_PATIENCE), u64::MAX),
            (Debt::Acknowledgement, _) => (give_up_at(PATIENCE), u64::MAX),
            (Debt::Forgotten, _) => {
                (give_up_at(PATIENCE), probe_at(STALL_PROBE_INTERVAL, STALL_PROBE_INTERVAL))
            }
        };
        if now >= give_up_at {
            Verdict::GiveUp
        } else if now >= probe_at {
            (self.probed_at, self.unanswered_probes) = (now, self.unanswered_probes + 1);
            Verdict::Probe
        } else {
            Verdict::WaitUntil(give_up_at.min(probe_at))
        }
    }
}

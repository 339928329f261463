//! When to ask a silent peer whether it is there, and when to give up on it.

const SECOND: u64 = 1_000_000_000;

/// These two are about what Linux's retransmissions add up to by default.
pub(crate) const HANDSHAKE_PATIENCE: u64 = 127 * SECOND;
const PATIENCE: u64 = 924 * SECOND;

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
    /// The same, but smoltcp will not ask for it again. That happens when a window closes
    /// on bytes that were lost, or when duplicate acknowledgements ask for a lone FIN.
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
    was_owing: bool,
}

impl Watch {
    #[inline]
    pub fn note_heard(&mut self, now: u64) {
        self.silent_since = now;
    }

    #[inline]
    pub fn judge(&mut self, now: u64, debt: Debt) -> Verdict {
        let is_owing = debt != Debt::Nothing;
        if !core::mem::replace(&mut self.was_owing, is_owing) && is_owing {
            self.silent_since = now;
        }
        let patience = |usual| self.patience.unwrap_or(usual);
        // Counted from the start of the silence, except for the last, which is between probes.
        let (limit, first_probe, interval) = match (debt, self.keep_alive) {
            (Debt::Nothing, None) => return Verdict::WaitUntil(u64::MAX),
            (Debt::Nothing, Some(KeepAlive { idle, interval, count })) => {
                (idle + interval * u64::from(count), idle, interval)
            }
            (Debt::Handshake, _) => (patience(HANDSHAKE_PATIENCE), u64::MAX, 0),
            (Debt::Acknowledgement, _) => (patience(PATIENCE), u64::MAX, 0),
            (Debt::Forgotten, _) => {
                (patience(PATIENCE), STALL_PROBE_INTERVAL, STALL_PROBE_INTERVAL)
            }
        };
        let give_up_at = self.silent_since.saturating_add(limit);
        let probe_at = self.silent_since.saturating_add(first_probe).max(self.probed_at + interval);
        if now >= give_up_at {
            Verdict::GiveUp
        } else if now >= probe_at {
            self.probed_at = now;
            Verdict::Probe
        } else {
            Verdict::WaitUntil(give_up_at.min(probe_at))
        }
    }
}

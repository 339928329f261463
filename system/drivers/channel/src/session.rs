//! One client's lanes. Whatever goes wrong with its rings ends that lane, and nothing else.

use bulkhead_abi::channel::{FrameHeader, FrameKind, Lane, RING_SIZE};
use bulkhead_abi::tasks::RosterEntry;
use bulkhead_ring::End;
use bulkhead_task::{Budget, Capability, Memory, Signal};
use zerocopy::IntoBytes;

use crate::notes::{Change, LaneState, Notes, owner};
use crate::serial::Serial;

const HEADER: usize = size_of::<FrameHeader>();
/// A frame is not worth starting in less room than this.
const LEAST_ROOM: usize = 256;
/// Credit goes back to the host in portions of at least this.
const CREDIT_PORTION: u32 = RING_SIZE / 4;

pub struct Session {
    slot: u32,
    pub number: u32,
    rings: Memory,
    doorbell: Signal,
    pub payer: Budget,
    /// The client has gone, so what its rings hold is the last.
    pub finishing: bool,
    pub queued: bool,
}

/// The device has no room. Try again after its interrupt.
pub struct Congested;

impl Session {
    pub fn open(slot: u32, entry: &RosterEntry, notes: &mut Notes) -> Self {
        let [number, orders, _] = entry.terms.map(|term| term as u32);
        let session = Session {
            slot,
            number,
            rings: Memory::adopt(entry.memory),
            doorbell: Signal::adopt(entry.doorbell),
            payer: Budget::adopt(entry.payer),
            finishing: false,
            queued: false,
        };
        let lanes = Lane::ALL.map(|lane| {
            let position = if lane == Lane::ControlIn { orders } else { 0 };
            LaneState { position, credit: lane.window().saturating_sub(position), is_ended: 0 }
        });
        if !notes.adopt(slot, number, lanes) {
            for (&lane, state) in Lane::ALL.iter().zip(notes.lanes(slot)) {
                session.show(lane, state, true);
            }
        }
        session
    }

    pub fn is_over(&self, notes: &Notes) -> bool {
        let mut lanes = Lane::ALL.iter().zip(notes.lanes(self.slot));
        self.finishing && lanes.all(|(lane, state)| !lane.to_host() || state.is_ended != 0)
    }

    fn commit(&self, index: usize, state: LaneState, notes: &mut Notes) {
        let has_moved = notes.lanes(self.slot)[index].position != state.position;
        notes.commit(Some(Change { slot: self.slot, owner: owner(self.number), index, state }));
        if !self.finishing {
            self.show(Lane::ALL[index], &state, has_moved);
        }
    }

    fn show(&self, lane: Lane, state: &LaneState, has_moved: bool) {
        let mut end = End::of_driver(lane, state.position);
        if (has_moved && end.advance(&self.rings, 0) == Ok(true))
            | (state.is_ended != 0 && end.finish(&self.rings) == Ok(true))
        {
            self.doorbell.raise();
        }
    }

    /// Takes a frame from the host, or a piece of one.
    pub fn accept(&self, header: &FrameHeader, payload: &[u8], notes: &mut Notes) {
        let index = usize::from(header.lane.wrapping_sub(1));
        let found = notes.lanes(self.slot).get(index).filter(|state| state.is_ended == 0);
        let Some(mut state) = found.copied() else { return };
        match (FrameKind::from_number(header.kind.into()), Lane::ALL[index]) {
            (Some(FrameKind::Credit), lane) if lane.to_host() => {
                state.credit = state.credit.saturating_add(header.count)
            }
            (Some(FrameKind::Data), lane) if !lane.to_host() => {
                let end = End::of_driver(lane, state.position);
                let count = end.stage(&self.rings, payload).unwrap_or_default();
                state.credit = state.credit.saturating_sub(payload.len() as u32);
                state.position = state.position.wrapping_add(count as u32);
                state.is_ended = (count != payload.len()).into();
            }
            _ => state.is_ended = 1,
        }
        self.commit(index, state, notes);
    }

    /// Sends at most one frame for each lane, and says whether there may be more.
    pub fn send_some(&self, serial: &mut Serial, notes: &mut Notes) -> Result<bool, Congested> {
        let mut more = false;
        for (index, lane) in Lane::ALL.into_iter().enumerate() {
            let mut state = notes.lanes(self.slot)[index];
            let may_be_owed = state.credit <= RING_SIZE - CREDIT_PORTION;
            if state.is_ended != 0 || !(lane.to_host() || may_be_owed) {
                continue;
            }
            let (head, room) =
                serial.room(LEAST_ROOM, notes).ok_or(Congested)?.split_at_mut(HEADER);
            let end = End::of_driver(lane, state.position);
            let frame = match lane.to_host() {
                true => self.take_output(&end, &mut state, room, &mut more),
                false => self.take_credit(&end, &mut state),
            };
            if let Some((kind, count)) = frame {
                let (session, lane) = (self.number, lane as u16);
                head.copy_from_slice(
                    FrameHeader { session, lane, kind: kind as u16, count }.as_bytes(),
                );
                notes.stream.filled +=
                    HEADER + if kind == FrameKind::Data { count as usize } else { 0 };
                self.commit(index, state, notes);
            }
        }
        Ok(more)
    }

    fn take_output(
        &self,
        end: &End,
        state: &mut LaneState,
        room: &mut [u8],
        more: &mut bool,
    ) -> Option<(FrameKind, u32)> {
        let limit = room.len().min(state.credit as usize);
        match end.peek(&self.rings, &mut room[..limit]) {
            Ok(0) if !self.finishing => None,
            Ok(0) if limit == 0 && end.look(&self.rings).is_ok_and(|view| view.total > 0) => None,
            Ok(0) | Err(_) => {
                state.is_ended = 1;
                Some((FrameKind::End, 0))
            }
            Ok(count) => {
                state.position = state.position.wrapping_add(count as u32);
                state.credit -= count as u32;
                *more |= count == limit || self.finishing;
                Some((FrameKind::Data, count as u32))
            }
        }
    }

    fn take_credit(&self, end: &End, state: &mut LaneState) -> Option<(FrameKind, u32)> {
        let earned = (end.look(&self.rings).ok()?.total as u32).saturating_sub(state.credit);
        (earned >= CREDIT_PORTION).then(|| {
            state.credit += earned;
            (FrameKind::Credit, earned)
        })
    }
}

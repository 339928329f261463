//! One client's lanes. Whatever goes wrong with its rings ends that lane, and nothing else.

use bulkhead_abi::channel::{FrameHeader, FrameKind, Lane, RING_SIZE, RingHeader};
use bulkhead_ring::End;
use bulkhead_task::{Budget, Memory, Result, Signal};
use zerocopy::IntoBytes;

use crate::serial::Serial;

const HEADER: usize = size_of::<FrameHeader>();
/// A frame is not worth starting in less room than this.
const LEAST_ROOM: usize = 256;
/// Credit goes back to the host in portions of at least this.
const CREDIT_PORTION: u32 = RING_SIZE / 4;

struct LaneState {
    lane: Lane,
    end: End,
    /// What the lane's sender may still send.
    credit: u32,
    open: bool,
}

pub struct Session {
    number: u32,
    rings: Memory,
    client_doorbell: Signal,
    pub own_doorbell: Signal,
    pub payer: Budget,
    lanes: [LaneState; 5],
    /// The client has gone, so what its rings hold is the last.
    pub finishing: bool,
    pub queued: bool,
}

/// The device has no room. Try again after its interrupt.
pub struct Congested;

impl Session {
    pub fn open(
        number: u32,
        rings: Memory,
        client_doorbell: Signal,
        own_doorbell: Signal,
        payer: Budget,
    ) -> Result<Self> {
        // The driver always wants to hear of a change.
        let headers = Lane::ALL.map(|lane| {
            let mut header = RingHeader::default();
            (if lane.to_host() { &mut header.consumer } else { &mut header.producer }).waiting = 1;
            header
        });
        rings.write(0, headers.as_bytes())?;
        let lanes = Lane::ALL.map(|lane| {
            let end = if lane.to_host() { End::consumer(lane) } else { End::producer(lane) };
            LaneState { lane, end, credit: lane.window(), open: true }
        });
        Ok(Session {
            number,
            rings,
            client_doorbell,
            own_doorbell,
            payer,
            lanes,
            finishing: false,
            queued: false,
        })
    }

    /// For bytes that the supervisor has put in the inbound control ring, on the host's behalf.
    pub fn count_first_orders(&mut self, count: u32) -> Result<()> {
        let [orders, ..] = &mut self.lanes;
        if count > 0 {
            orders.credit = orders.credit.saturating_sub(count);
            orders.end.advance(&self.rings, count as usize)?;
        }
        Ok(())
    }

    pub fn is_over(&self) -> bool {
        self.finishing && !self.lanes.iter().any(|state| state.lane.to_host() && state.open)
    }

    /// Takes a frame from the host, or a piece of one.
    pub fn accept(&mut self, header: &FrameHeader, payload: &[u8]) {
        let Some(state) =
            self.lanes.iter_mut().find(|state| state.lane as u16 == header.lane && state.open)
        else {
            return;
        };
        let mut ring = false;
        match (FrameKind::from_number(header.kind.into()), state.lane.to_host()) {
            (Some(FrameKind::Credit), true) => {
                state.credit = state.credit.saturating_add(header.count)
            }
            (Some(FrameKind::Data), false) => {
                state.credit = state.credit.saturating_sub(payload.len() as u32);
                let (count, wanted) = state.end.send(&self.rings, payload).unwrap_or_default();
                (state.open, ring) = (count == payload.len(), wanted);
            }
            _ => state.open = false,
        }
        if ring | (!state.open && state.end.finish(&self.rings) == Ok(true)) {
            self.client_doorbell.raise();
        }
    }

    /// Sends at most one frame for each lane, and says whether there may be more.
    pub fn send_some(&mut self, serial: &mut Serial) -> core::result::Result<bool, Congested> {
        let mut more = false;
        for index in 0..self.lanes.len() {
            let state = &self.lanes[index];
            if !state.open || !(state.lane.to_host() || state.credit <= RING_SIZE - CREDIT_PORTION)
            {
                continue;
            }
            let lane = state.lane;
            let (head, room) = serial.room(LEAST_ROOM).ok_or(Congested)?.split_at_mut(HEADER);
            let frame = if lane.to_host() {
                self.take_output(index, room, &mut more)
            } else {
                self.take_credit(index)
            };
            if let Some((kind, count)) = frame {
                head.copy_from_slice(
                    FrameHeader {
                        session: self.number,
                        lane: lane as u16,
                        kind: kind as u16,
                        count,
                    }
                    .as_bytes(),
                );
                serial.commit(HEADER + if kind == FrameKind::Data { count as usize } else { 0 });
            }
        }
        Ok(more)
    }

    fn take_output(
        &mut self,
        index: usize,
        room: &mut [u8],
        more: &mut bool,
    ) -> Option<(FrameKind, u32)> {
        let state = &mut self.lanes[index];
        let limit = room.len().min(state.credit as usize);
        match state.end.receive(&self.rings, &mut room[..limit]) {
            Ok((0, _)) if !self.finishing => None,
            Ok((0, _))
                if limit == 0 && state.end.look(&self.rings).is_ok_and(|view| view.total > 0) =>
            {
                None
            }
            Ok((0, _)) | Err(_) => {
                state.open = false;
                Some((FrameKind::End, 0))
            }
            Ok((count, ring)) => {
                if ring {
                    self.client_doorbell.raise();
                }
                state.credit -= count as u32;
                *more |= count == limit || self.finishing;
                Some((FrameKind::Data, count as u32))
            }
        }
    }

    fn take_credit(&mut self, index: usize) -> Option<(FrameKind, u32)> {
        let state = &mut self.lanes[index];
        let earned = (state.end.look(&self.rings).ok()?.total as u32).saturating_sub(state.credit);
        (earned >= CREDIT_PORTION).then(|| {
            state.credit += earned;
            (FrameKind::Credit, earned)
        })
    }
}

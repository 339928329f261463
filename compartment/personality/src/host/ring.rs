//! The compartment's end of one lane.

use alloc::sync::Arc;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::launch::{Notice, NoticeKind};
use bulkhead_base::{Errno, Pages, Result};
use bulkhead_ring::{End, View};
use bulkhead_task::Signal;
use bulkhead_vfs::{Sink, Source};
use zerocopy::IntoBytes;

/// What the lanes of a session share.
pub struct Wires {
    pub rings: Pages,
    pub doorbell: Signal,
}

pub struct Ring {
    /// `None` once this side has finished. The ring then looks as if the host had.
    wires: Option<Arc<Wires>>,
    end: End,
    is_waiting: bool,
}

impl Wires {
    fn ring_if(&self, is_wanted: bool) {
        if is_wanted {
            self.doorbell.raise();
        }
    }
}

impl Ring {
    pub fn new(wires: Arc<Wires>, lane: Lane) -> Self {
        let end = if lane.to_host() { End::producer(lane) } else { End::consumer(lane) };
        Ring { wires: Some(wires), end, is_waiting: false }
    }

    /// If there is less than `wanted`, the doorbell will ring when that changes.
    pub fn look(&mut self, wanted: usize) -> Result<View> {
        let Some(wires) = &self.wires else {
            return Ok(View { total: 0, contiguous: 0, offset: 0, other_finished: true });
        };
        let memory = wires.rings.memory();
        let view = self.end.look(memory)?;
        if view.total >= wanted || view.other_finished || self.is_waiting {
            return Ok(view);
        }
        self.end.set_waiting(memory, true)?;
        self.is_waiting = true;
        Ok(self.end.look(memory)?)
    }

    /// Returns whether a look had found too little.
    pub fn stop_waiting(&mut self) -> bool {
        if let Some(wires) = self.wires.as_ref().filter(|_| self.is_waiting) {
            // If the flag stays set, the doorbell only rings more often.
            let _ = self.end.set_waiting(wires.rings.memory(), false);
        }
        core::mem::take(&mut self.is_waiting)
    }

    /// The bytes that have passed, modulo 2^32.
    pub fn position(&self) -> u32 {
        self.end.position()
    }

    /// In a clone, whose ring is a new one. Those who waited must still be woken.
    pub fn rewind(&mut self) {
        self.end.rewind();
    }

    /// `copy` moves some of what a look has shown, and says how much.
    fn advance(&mut self, copy: impl FnOnce(&Pages) -> Result<usize>) -> Result<()> {
        let wires = self.wires.as_ref().ok_or(Errno::EPIPE)?;
        let count = copy(&wires.rings)?;
        wires.ring_if(self.end.advance(wires.rings.memory(), count)?);
        Ok(())
    }

    pub fn finish(&mut self) {
        if let Some(wires) = self.wires.take() {
            // If this fails, the host hears when the session ends.
            wires.ring_if(self.end.finish(wires.rings.memory()).unwrap_or(false));
        }
    }

    /// Gives `EAGAIN` if there is nothing yet, and nothing at the end.
    pub fn read(&mut self, sink: &mut Sink) -> Result<()> {
        while sink.remaining() > 0 {
            let view = self.look(usize::from(sink.done() == 0))?;
            if view.total == 0 {
                let is_settled = view.other_finished || sink.done() > 0;
                return if is_settled { Ok(()) } else { Err(Errno::EAGAIN) };
            }
            self.advance(|rings| sink.put_pages(rings, view.offset, view.contiguous))?;
        }
        Ok(())
    }

    /// As `read`, but the bytes stay.
    pub fn peek(&mut self, sink: &mut Sink) -> Result<()> {
        match (self.look(1)?, &self.wires) {
            (View { total: 1.., offset, contiguous, .. }, Some(wires)) => {
                sink.put_pages(&wires.rings, offset, contiguous).map(drop)
            }
            (View { other_finished: true, .. }, _) => Ok(()),
            _ => Err(Errno::EAGAIN),
        }
    }

    /// Gives `EAGAIN` unless all went. What is no longer than `whole` goes in one piece.
    pub fn write(&mut self, source: &mut Source, whole: usize) -> Result<()> {
        while source.remaining() > 0 {
            let view = self.room_for(source.remaining().min(whole))?;
            self.advance(|rings| source.take_into_pages(rings, view.offset, view.contiguous))?;
        }
        Ok(())
    }

    /// Sends all or nothing.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.room_for(bytes.len())?;
        let wires = self.wires.as_ref().ok_or(Errno::EPIPE)?;
        wires.ring_if(self.end.send(wires.rings.memory(), bytes)?.1);
        Ok(())
    }

    /// Returns false if there is no room for it yet.
    pub fn notify(&mut self, kind: NoticeKind, body: &[u8]) -> bool {
        let notice = Notice { marker: 0, kind: kind as u32, length: body.len() as u32 };
        self.send(&[notice.as_bytes(), body].concat()) != Err(Errno::EAGAIN)
    }

    fn room_for(&mut self, count: usize) -> Result<View> {
        match self.look(count)? {
            View { other_finished: true, .. } => Err(Errno::EPIPE),
            View { total, .. } if total < count => Err(Errno::EAGAIN),
            view => Ok(view),
        }
    }
}

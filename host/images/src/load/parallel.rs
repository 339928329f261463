//! Downloads several layers at once, and meanwhile flattens those that have arrived, in order.

use std::io::{Read, Seek, SeekFrom};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::download::Spool;
use super::plan::Plan;
use super::{Origin, add_layer};
use crate::archive::Metered;
use crate::disk::Doing;
use crate::flatten::Flattener;
use crate::limits::{MAX_CONTENTS, MAX_DOWNLOADS};
use crate::store::Flattened;
use crate::{Digest, Error, Progress, Stage, Store};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// A blob's place in the spool.
#[derive(Clone, Copy)]
struct Slot {
    digest: Digest,
    size: u64,
    offset: u64,
}

pub(super) fn flatten(
    store: &Store,
    origin: &dyn Origin,
    plan: &Plan,
    progress: &mut dyn Progress,
) -> Result<Flattened, Error> {
    let (slots, order) = lay_out(plan)?;
    let total = slots.iter().map(|slot| slot.size).sum();
    let (spool, next) = (Spool::new(store)?, AtomicUsize::new(0));
    let mut flattener = Flattener::new(store)?;
    progress.begin(Stage::Downloading { layers: slots.len() }, Some(total));

    thread::scope(|scope| {
        let (sender, arrivals) = mpsc::channel();
        for _ in 0..MAX_DOWNLOADS.min(slots.len()) {
            let (sender, slots, spool, next) = (sender.clone(), &slots, &spool, &next);
            scope.spawn(move || {
                while !spool.is_abandoned.load(Relaxed) {
                    let index = next.fetch_add(1, Relaxed);
                    let Some(slot) = slots.get(index) else { break };
                    let mut download = spool.download(slot.digest, slot.size, slot.offset);
                    let _ = sender.send(origin.blob(&mut download).map(|()| index));
                }
            });
        }
        drop(sender);

        let mut meter = Meter { progress, spool: &spool, shown: 0 };
        let mut arrived = vec![false; slots.len()];
        let outcome = order.iter().enumerate().try_for_each(|(layer, &index)| {
            while !arrived[index] {
                arrived[meter.await_arrival(&arrivals)?] = true;
            }
            let (Slot { size, offset, .. }, mut file) = (slots[index], &spool.file);
            file.seek(SeekFrom::Start(offset)).doing("read from", &spool.folder)?;
            meter.advance(0);
            let progress: &mut dyn Progress = if meter.shown < total {
                &mut meter
            } else {
                let stage = Stage::Layer { number: layer + 1, count: order.len() };
                meter.progress.begin(stage, Some(size));
                meter.progress
            };
            let (blob, diff_id) = &plan.layers[layer];
            add_layer(&mut flattener, Metered { source: file.take(size), progress }, blob, *diff_id)
        });
        spool.is_abandoned.store(true, Relaxed);
        outcome
    })?;
    drop(spool);
    flattener.finish(progress)
}

/// Also gives each layer's slot, since an image may list a blob more than once.
fn lay_out(plan: &Plan) -> Result<(Vec<Slot>, Vec<usize>), Error> {
    let (mut slots, mut order, mut end) = (Vec::<Slot>::new(), Vec::new(), 0u64);
    for (blob, _) in &plan.layers {
        let (digest, size) = blob.promise()?;
        let earlier = slots.iter().position(|slot| (slot.digest, slot.size) == (digest, size));
        order.push(earlier.unwrap_or(slots.len()));
        if earlier.is_none() {
            slots.push(Slot { digest, size, offset: end });
            end = end.saturating_add(size);
        }
    }
    if end > MAX_CONTENTS {
        return Err(Error::TooLarge { what: "bytes of layers", limit: MAX_CONTENTS });
    }
    Ok((slots, order))
}

/// Keeps showing the downloads, whatever this thread is doing.
struct Meter<'a> {
    progress: &'a mut dyn Progress,
    spool: &'a Spool,
    shown: u64,
}

impl Meter<'_> {
    fn await_arrival(&mut self, arrivals: &Receiver<Result<usize, Error>>) -> Result<usize, Error> {
        loop {
            match arrivals.recv_timeout(REPORT_INTERVAL) {
                Ok(arrival) => return arrival,
                Err(RecvTimeoutError::Timeout) => self.advance(0),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::Origin("a download ended without a result".into()));
                }
            }
        }
    }
}

impl Progress for Meter<'_> {
    fn begin(&mut self, _: Stage, _: Option<u64>) {}

    fn advance(&mut self, _: u64) {
        let received = self.spool.received.load(Relaxed);
        self.progress.advance(received - self.shown);
        self.shown = received;
    }
}

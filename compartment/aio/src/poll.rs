//! A request that completes when a file is ready.
//!
//! A file wakes its queues under its own locks, where it cannot be asked anything. So each wake-up
//! starts a timer that is due at once, and the event thread asks.

use alloc::sync::{Arc, Weak};

use bulkhead_base::timer::{Alarm, Setting, Timer};
use bulkhead_base::{Errno, Mutex, Result, UserAddress, WaitQueue, Wake};
use bulkhead_vfs::{Caller, Events, OpenFile};

use crate::context::{Context, Receipt};

pub struct Poll {
    this: Weak<Poll>,
    context: Weak<Context>,
    file: Arc<OpenFile>,
    wanted: Events,
    receipt: Receipt,
    /// Always a new one: setting one that is ringing would wait for it, and it for the file.
    timer: Mutex<Option<Arc<Timer>>>,
}

struct Look(Weak<Poll>);

impl Poll {
    fn queues(&self) -> impl Iterator<Item = &WaitQueue> {
        self.file.operations().wait_queues().into_iter().flatten()
    }

    pub fn stop_watching(&self) {
        self.queues().for_each(|queue| queue.remove(self));
    }

    fn complete_if(&self, context: &Context, events: Events) {
        if events.intersects(self.wanted) {
            context.end_poll(|poll| core::ptr::eq(poll, self), events & self.wanted);
        }
    }
}

impl Wake for Poll {
    fn wake(&self) {
        self.timer.lock().get_or_insert_with(|| {
            let timer = Timer::new(Look(self.this.clone()));
            timer.set(Setting { due: Some(0), interval: 0 });
            timer
        });
    }
}

impl Alarm for Look {
    fn ring(&self, _: u64) {
        let Some(poll) = self.0.upgrade() else { return };
        *poll.timer.lock() = None;
        if let Some(context) = poll.context.upgrade() {
            poll.complete_if(&context, poll.file.operations().poll());
        }
    }
}

impl Context {
    // GAP: a signalfd completes its poll only if it is ready at once.
    pub fn start_poll(
        self: &Arc<Self>,
        caller: &Caller,
        file: Arc<OpenFile>,
        wanted: Events,
        receipt: Receipt,
    ) -> Result<()> {
        if !file.is_watchable() && !file.operations().poll().intersects(wanted) {
            return Err(Errno::EINVAL);
        }
        let poll = Arc::new_cyclic(|this| Poll {
            this: this.clone(),
            context: Arc::downgrade(self),
            file,
            wanted: wanted | Events::ERR | Events::HUP,
            receipt,
            timer: Mutex::default(),
        });
        let mut polls = self.polls.lock();
        polls.try_reserve(1)?;
        polls.push(poll.clone());
        poll.queues().for_each(|queue| queue.add(poll.clone()));
        drop(polls);
        poll.complete_if(self, poll.file.operations().poll_by(caller));
        Ok(())
    }

    /// Returns whether that request was still in flight.
    pub fn cancel(&self, request: UserAddress) -> bool {
        self.end_poll(|poll| poll.receipt.request == request, Events::empty())
    }

    fn end_poll(&self, is_it: impl Fn(&Poll) -> bool, events: Events) -> bool {
        let Some(poll) = self.polls.lock().extract_if(.., |poll| is_it(poll)).next() else {
            return false;
        };
        poll.stop_watching();
        self.complete(&poll.receipt, Ok(events.bits() as usize));
        true
    }
}

//! Where a session's program or job runs: a container, and its files.

use alloc::sync::Arc;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Container, Deadline, Errno, Mutex, Result, Sleeper, Wake};
use bulkhead_vfs::View;

/// A container's session and its jobs share one. When the last of them has gone, it is vacant.
pub struct Place(pub Arc<Premises>);

/// What a member's [steward](crate::pod) keeps of it.
#[derive(Default)]
pub struct Premises {
    /// `None` until it has been furnished, or that has failed.
    state: Mutex<Option<Result<(Container, View)>>>,
    is_vacant: AtomicBool,
    steward: Sleeper,
}

impl Place {
    pub fn first(view: View) -> Arc<Self> {
        let state = Mutex::new(Some(Ok((Container::FIRST, view))));
        Arc::new(Place(Arc::new(Premises { state, ..Premises::default() })))
    }

    pub fn unfurnished() -> Arc<Self> {
        Arc::new(Place(Arc::default()))
    }

    /// For a job whose member has left.
    pub fn nowhere() -> Arc<Self> {
        let place = Self::unfurnished();
        place.0.settle(None);
        place
    }

    /// With a view of the caller's own. `None` means not yet, and the event thread will be woken.
    pub fn enter(&self) -> Option<Result<(Container, View)>> {
        Some(match self.0.state.lock().as_ref()? {
            Ok((container, view)) => Ok((*container, view.copy())),
            Err(errno) => Err(*errno),
        })
    }

    pub fn is_settled(&self) -> bool {
        self.0.state.lock().is_some()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.is_vacant.store(true, SeqCst);
        self.0.steward.wake();
    }
}

impl Premises {
    /// Only the first time counts. With `None`, its jobs fail.
    pub fn settle(&self, furnished: Option<(Container, View)>) {
        self.state.lock().get_or_insert(furnished.ok_or(Errno::ESRCH));
        PLATFORM.event_bell.raise();
    }

    pub fn await_vacancy(&self) {
        while !self.is_vacant.load(SeqCst) {
            let _ = self.steward.sleep_through_signals(Deadline::NEVER);
        }
        let _state = self.state.lock().take();
    }
}

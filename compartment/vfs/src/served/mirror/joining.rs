//! How a file's handles find its mirror, and come to keep it.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use core::ops::Range;

use bulkhead_abi::fuse::{Claim, Operation};
use bulkhead_base::{Errno, Mutex, Pages, Result};
use bulkhead_image::Timestamp;

use super::Mirror;
use crate::OpenFile;
use crate::node::Node;
use crate::served::connection::or_if_missing;
use crate::served::{Handle, as_memory};

impl Node {
    pub(in crate::served) fn mirror(&self) -> Option<Arc<Mutex<Mirror>>> {
        self.served()?.mirror.lock().upgrade()
    }

    pub(in crate::served) fn catch_up(&self) -> Result<()> {
        self.mirror().map_or(Ok(()), |mirror| mirror.lock().catch_up())
    }
}

impl Handle {
    /// The file's current mirror, which this handle then keeps. `sharing` says whether it is to write.
    fn join_mirror(&self, sharing: Option<bool>) -> Result<Arc<Pages>> {
        let served = self.served()?;
        if self.tap.node.is_directory() {
            return Err(Errno::ENODEV);
        }
        let (mut current, mut own) = (served.mirror.lock(), self.mirror.lock());
        // Private mappings keep what they have, so one that only they use is replaced.
        let is_usable = |mirror: &Arc<Mutex<Mirror>>| {
            let mirror = mirror.lock();
            mirror.sums.is_some() || mirror.is_behind() == Ok(false)
        };
        let shared = match current.upgrade().filter(is_usable) {
            Some(shared) => shared,
            None => {
                let (pages, taps) = (Arc::new(Pages::new()?), [(self.tap.clone(), false)].into());
                let sums = sharing.map(|_| BTreeMap::new());
                let mut new = Mirror { pages, size: 0, modified: Timestamp::default(), sums, taps };
                new.load()?;
                Arc::new(Mutex::new(new))
            }
        };
        *current = Arc::downgrade(&shared);
        if let Some(old) = own.replace(shared.clone()).filter(|old| !Arc::ptr_eq(old, &shared)) {
            old.lock().part_with(&self.tap);
        }
        let mut mirror = shared.lock();
        let index = mirror.taps.iter().position(|(tap, _)| tap.identity == self.tap.identity);
        let index = index.unwrap_or_else(|| {
            mirror.taps.push((self.tap.clone(), false));
            mirror.taps.len() - 1
        });
        if sharing.is_some() && mirror.sums.is_none() {
            mirror.sums = Some(BTreeMap::new());
            mirror.take_as_stored(0..u64::MAX).inspect_err(|_| mirror.sums = None)?;
        }
        if sharing == Some(true) && !core::mem::replace(&mut mirror.taps[index].1, true) {
            let mut written = served.connection.mirrors.lock();
            written.retain(|it| it.strong_count() != 0 && !Weak::ptr_eq(it, &current));
            written.push(current.clone());
        }
        mirror.catch_up()?;
        Ok(mirror.pages.clone())
    }

    pub(in crate::served) fn mapped_pages(&self) -> Result<Arc<Pages>> {
        self.join_mirror(None).map_err(as_memory)
    }
}

impl OpenFile {
    /// Comes before [`backing`](Self::backing), for a shared mapping.
    pub fn prepare_to_share(&self) -> Result<()> {
        let Some(handle) = self.handle().filter(|_| !self.node().is_directory()) else {
            return Ok(());
        };
        let served = handle.served()?;
        if served.connection.terms.is_coherent {
            let claim = Claim { handle: handle.number(), is_writable: self.is_writable().into() };
            let claimed = served.connection.ask(served.message(Operation::Claim).with(&claim));
            or_if_missing(claimed, Ok(()))?;
        }
        handle.join_mirror(Some(self.is_writable())).map(drop).map_err(as_memory)
    }

    pub fn is_served(&self) -> bool {
        self.handle().is_some()
    }

    /// Hands the file's server what shared mappings have stored in that part of it.
    pub fn write_back(&self, range: Range<u64>) -> Result<()> {
        self.node().mirror().map_or(Ok(()), |mirror| mirror.lock().write_back(range))
    }
}

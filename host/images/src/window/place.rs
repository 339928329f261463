//! Giving an image a range, evicting others if need be.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use super::lease::NodeView;
use super::session::Session;
use super::table::Slot;
use super::{Placement, Window, WindowError, copy, space};
use crate::disk::{self, Doing, Lock};
use crate::{Digest, Progress, StoredImage};

impl Window {
    /// Places an image, and keeps it there for as long as the returned lock lives.
    pub(super) fn hold(
        &self,
        image: &StoredImage,
        node: Option<NodeView>,
        progress: &mut dyn Progress,
    ) -> Result<(Placement, Lock), WindowError> {
        let lease_path = self.lease_path(image.contents);
        let mut session = Session::begin(self)?;
        loop {
            // If the whole folder was deleted, the node still maps the old file, where this offset
            // would be some other image.
            if node.is_some_and(|node| node.build != session.table.build) {
                return Err(WindowError::Unusable);
            }
            let slot = session.table.slots.get(&image.contents).copied();
            if let Some(slot @ Slot { ready: true, .. }) = slot
                && let Some(lock) = Lock::try_shared(&lease_path)?
            {
                // Either way the file's time moves on, and eviction goes by that.
                match node.and_then(|node| node.mark) {
                    Some(mark) => lock.file().write_all_at(&mark.to_bytes(), 0),
                    None => lock.file().set_modified(SystemTime::now()),
                }
                .doing("write", &lease_path)?;
                return Ok((slot.placement(), lock));
            }
            if slot.is_some() && session.is_busy(image.contents)? {
                // Somebody else is copying it.
                drop(session);
                drop(Lock::shared(&lease_path)?);
                session = Session::begin(self)?;
            } else {
                session = self.copy_in(session, image, progress)?;
            }
        }
    }

    /// Lets go of the window for the copy, so that other images can start meanwhile.
    fn copy_in<'a>(
        &'a self,
        mut session: Session<'a>,
        image: &StoredImage,
        progress: &mut dyn Progress,
    ) -> Result<Session<'a>, WindowError> {
        if session.drop_dead_slots()? {
            session.punch_gaps()?;
        }
        let offset = session.make_room(image.size())?;
        let slot = Slot { offset, size: image.size(), ready: false };

        // With no slot, a lease file is a leftover. A new one is certain to be free.
        let lease_path = self.lease_path(image.contents);
        disk::remove_file(&lease_path)?;
        let copying = Lock::exclusive(&lease_path)?;
        session.table.slots.insert(image.contents, slot);
        session.save()?;
        let (data, build) = (session.open_data()?, session.table.build);
        drop(session);

        let copied = copy::fill(&data, slot, &image.file, progress).doing("write", &self.path());

        let mut session = Session::begin(self)?;
        drop(copying);
        if let Err(error) = copied {
            session.drop_dead_slots()?;
            session.punch_gaps()?;
            return Err(error.into());
        }
        // If the window was rebuilt meanwhile, the copy went to the old file and must be repeated.
        if session.table.build == build {
            session.table.slots.insert(image.contents, Slot { ready: true, ..slot });
            session.save()?;
        }
        Ok(session)
    }
}

impl Session<'_> {
    /// Evicts nothing unless that makes enough room.
    fn make_room(&mut self, size: u64) -> Result<u64, WindowError> {
        let (window, needed) = (self.table.size, size.next_multiple_of(Window::ALIGNMENT));
        if needed > window {
            return Err(WindowError::TooLarge { image: size, window });
        }
        let mut pinned: Vec<_> =
            self.table.retired.iter().map(|(range, _)| range.clone()).collect();
        let all = self.table.slots.values().map(Slot::range).chain(pinned.iter().cloned());
        if let Some(offset) = space::best_fit(window, all, needed) {
            return Ok(offset);
        }

        let (mut busy, mut idle) = (Vec::new(), Vec::<(Digest, Range<u64>)>::new());
        for (&contents, slot) in &self.table.slots {
            if self.pin(contents)?.is_some() {
                pinned.push(slot.range());
            } else if self.is_busy(contents)? {
                busy.push(slot.range());
            } else {
                idle.push((contents, slot.range()));
            }
        }
        if space::best_fit(window, pinned.iter().cloned(), needed).is_none() {
            return Err(WindowError::NeedsNodeRestart);
        }

        idle.sort_by_cached_key(|&(contents, _)| {
            fs::metadata(self.window.lease_path(contents)).and_then(|file| file.modified()).ok()
        });
        let fit_without_oldest = |count: usize| {
            let kept = idle[count..].iter().map(|(_, range)| range);
            space::best_fit(window, pinned.iter().chain(&busy).chain(kept).cloned(), needed)
        };
        let counts: Vec<_> = (0..idle.len()).collect();
        let fewest = counts.partition_point(|&count| fit_without_oldest(count).is_none());
        let offset = fit_without_oldest(fewest).ok_or(WindowError::Full)?;

        idle.retain(|(_, range)| space::overlap(range, &(offset..offset + needed)));
        self.drop_slots(&idle.iter().map(|&(contents, _)| contents).collect::<Vec<_>>())?;
        self.punch_gaps()?;
        Ok(offset)
    }
}

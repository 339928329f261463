//! Mapping a file, and the seals that depend on its mappings.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result};

use super::{Contents, State, Store, WRITE_SEALS};
use crate::{Backing, ImageNumber, Seals, spill};

impl State {
    /// Each mapping holds a reference to the pages.
    fn is_mapped(&self) -> bool {
        matches!(&self.store, Store::Pages(pages) if Arc::strong_count(pages) > 1)
    }
}

impl Contents {
    pub fn was_mapped_for_writing(&self) -> bool {
        self.state.lock().was_mapped_for_writing
    }

    pub fn backing(&self, image: ImageNumber, shared_and_writable: bool) -> Result<Backing> {
        let mut state = self.state.lock();
        if let (Some(_), Store::Pages(pages)) = (&state.spilled, &state.store) {
            // It counts as mapped from here on, so what has come back stays.
            let _held = pages.clone();
            drop(state);
            let recalled = spill::with_room(|| self.state.lock().recall_all(self.size()));
            recalled.map_err(|errno| if errno == Errno::ENOSPC { Errno::ENOMEM } else { errno })?;
            state = self.state.lock();
        }
        state.may_have_writable_mapping &= state.is_mapped();
        if shared_and_writable {
            state.check_unsealed(WRITE_SEALS)?;
            (state.was_mapped_for_writing, state.may_have_writable_mapping) = (true, true);
        } else if let Store::Fixed { image_offset: Some(offset), .. } = state.store
            && self.size() != 0
        {
            return Ok(Backing::Image { image, offset, size: self.size() });
        }
        Ok(Backing::Pages(state.pages(self.size())?.clone()))
    }

    pub fn seals(&self) -> Seals {
        self.state.lock().seals
    }

    pub fn add_seals(&self, seals: Seals) -> Result<()> {
        let mut state = self.state.lock();
        state.check_unsealed(Seals::SEAL)?;
        // GAP: a mapping that was there beside a writable one counts as writable itself.
        let is_new = (seals - state.seals).contains(Seals::WRITE);
        if is_new && state.may_have_writable_mapping && state.is_mapped() {
            return Err(Errno::EBUSY);
        }
        state.seals |= seals;
        Ok(())
    }
}

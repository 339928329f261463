//! Changes to the tree. A page that has changed gets its new block only at the commit.

use alloc::boxed::Box;
use core::mem::take;
use core::ops::Range;

use bulkhead_disk::{BLOCK_SIZE, Disk};
use zerocopy::IntoBytes;

use super::page::Page;
use super::{ALL_KEYS, Key, Ledger, Pointer, Tree};
use crate::Error;
use crate::device::{Device, checksum};
use crate::space::Space;

/// A page below the first size joins a neighbour, if together they are within the second.
const SPARSE: usize = BLOCK_SIZE / 4;
const ROOMY: usize = BLOCK_SIZE * 7 / 8;

impl Ledger {
    fn soil(&mut self, page: &mut Page) {
        if let Some(home) = page.home.take() {
            self.retired.push(home);
            self.clean -= 1;
            self.dirty += 1;
        }
    }
}

struct Editor<'a, D> {
    device: &'a mut Device<D>,
    ledger: &'a mut Ledger,
}

impl<D: Disk> Editor<'_, D> {
    /// Gives back the upper part of a page that had to split.
    fn put(
        &mut self,
        page: &mut Page,
        bounds: &Range<Key>,
        key: Key,
        value: &[u8],
    ) -> Result<Option<(Key, Box<Page>)>, Error> {
        self.ledger.soil(page);
        let grown = if page.level == 0 {
            let found = page.keys.binary_search(&key);
            match found {
                Ok(index) => page.replace(index, value),
                Err(index) => page.insert(index, key, value),
            }
            found.unwrap_or_else(|index| index)
        } else {
            let index = page.route(key);
            let inner = page.bounds_of(index, bounds);
            let child = page.child(self.device, self.ledger, index, &inner)?;
            let Some((least, upper)) = self.put(child, &inner, key, value)? else {
                return Ok(None);
            };
            page.insert_child(index + 1, least, upper);
            index + 1
        };
        if !page.is_overfull() {
            return Ok(None);
        }
        self.ledger.dirty += 1;
        Ok(Some(page.split(grown)))
    }

    fn remove(&mut self, page: &mut Page, bounds: &Range<Key>, key: Key) -> Result<(), Error> {
        self.ledger.soil(page);
        if page.level == 0 {
            if let Ok(index) = page.keys.binary_search(&key) {
                page.remove(index);
            }
            return Ok(());
        }
        let index = page.route(key);
        let inner = page.bounds_of(index, bounds);
        let child = page.child(self.device, self.ledger, index, &inner)?;
        self.remove(child, &inner, key)?;
        if child.keys.is_empty() {
            page.remove(index);
            self.ledger.dirty -= 1;
        } else if child.size() < SPARSE && page.keys.len() > 1 {
            self.join(page, bounds, index.saturating_sub(1))?;
        }
        Ok(())
    }

    /// Makes one child of two, if they fit.
    fn join(&mut self, page: &mut Page, bounds: &Range<Key>, lower: usize) -> Result<(), Error> {
        let mut size = 0;
        for index in [lower, lower + 1] {
            let inner = page.bounds_of(index, bounds);
            size += page.child(self.device, self.ledger, index, &inner)?.size();
        }
        let least = page.keys[lower + 1];
        if size <= ROOMY
            && let Some(mut upper) = page.remove(lower + 1)
            && let Some(lower) = &mut page.children[lower]
        {
            self.ledger.soil(lower);
            self.ledger.soil(&mut upper);
            self.ledger.dirty -= 1;
            lower.absorb(least, *upper);
        }
        Ok(())
    }

    fn stage(&mut self, page: &mut Page, space: &mut Space) -> Result<Pointer, Error> {
        for index in 0..page.children.len() {
            if let Some(child) = page.children[index].as_mut().filter(|child| child.home.is_none())
            {
                let pointer = self.stage(child, space)?;
                page.replace(index, pointer.as_bytes());
            }
        }
        let block = space.allocate(self.device, None, 1)?.start;
        let bytes = self.device.stage(block)?;
        page.encode(bytes);
        page.home = Some(block);
        self.ledger.dirty -= 1;
        self.ledger.clean += 1;
        Ok(Pointer { block, checksum: checksum(bytes) })
    }
}

impl Tree {
    /// The value has at most [`MAX_VALUE`](super::MAX_VALUE) bytes.
    pub fn put(
        &mut self,
        device: &mut Device<impl Disk>,
        key: Key,
        value: &[u8],
    ) -> Result<(), Error> {
        let mut editor = Editor { device, ledger: &mut self.ledger };
        if let Some((least, upper)) = editor.put(&mut self.root, &ALL_KEYS, key, value)? {
            *self.root = Page::above(take(&mut self.root));
            self.root.insert_child(1, least, upper);
            self.ledger.dirty += 1;
        }
        Ok(())
    }

    pub fn remove(&mut self, device: &mut Device<impl Disk>, key: Key) -> Result<(), Error> {
        Editor { device, ledger: &mut self.ledger }.remove(&mut self.root, &ALL_KEYS, key)?;
        if self.root.keys.is_empty() {
            *self.root = Page::default();
        }
        while self.root.children.len() == 1 {
            let child = self.root.child(device, &mut self.ledger, 0, &ALL_KEYS)?;
            self.ledger.soil(child);
            *self.root = take(child);
            self.ledger.dirty -= 1;
        }
        Ok(())
    }

    /// Adds the pages that have changed, of which there are some, to the device's batch.
    pub fn stage(
        &mut self,
        device: &mut Device<impl Disk>,
        space: &mut Space,
    ) -> Result<Pointer, Error> {
        for block in take(&mut self.ledger.retired) {
            space.release(device, block, 1)?;
        }
        Editor { device, ledger: &mut self.ledger }.stage(&mut self.root, space)
    }
}

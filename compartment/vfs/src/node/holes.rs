//! Finding a regular file's data and holes, as `SEEK_DATA` and `SEEK_HOLE` do.

use bulkhead_image::PAGE_SIZE;

use crate::Location;

impl Location {
    /// `None` if only a hole is left.
    pub fn next_data(&self, offset: u64) -> Option<u64> {
        let contents = self.node().contents()?;
        let found = contents.sparse_pages().map_or(offset, |pages| pages.next_data(offset));
        (offset..contents.size()).contains(&found).then_some(found)
    }

    /// There is one at the end of every file.
    pub fn next_hole(&self, mut offset: u64) -> u64 {
        let Some(contents) = self.node().contents() else { return 0 };
        let size = contents.size();
        let Some(pages) = contents.sparse_pages() else { return size };
        while offset < size && pages.next_data(offset) == offset {
            offset = (offset + 1).next_multiple_of(PAGE_SIZE);
        }
        offset.min(size)
    }
}

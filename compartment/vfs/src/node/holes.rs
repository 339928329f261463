//! Finding a regular file's data and holes, as `SEEK_DATA` and `SEEK_HOLE` do. Only an open file can
//! ask a server, so here all of a served one is data.

use bulkhead_image::PAGE_SIZE;

use crate::Location;

impl Location {
    /// `None` if only a hole is left.
    pub fn next_data(&self, offset: u64) -> Option<u64> {
        let found = self.node().contents().map_or(offset, |contents| contents.next_data(offset));
        (offset..self.node().size()).contains(&found).then_some(found)
    }

    /// There is one at the end of every file.
    pub fn next_hole(&self, mut offset: u64) -> u64 {
        let size = self.node().size();
        let Some(contents) = self.node().contents().filter(|it| it.may_have_holes()) else {
            return size;
        };
        while offset < size && contents.next_data(offset) == offset {
            offset = (offset + 1).next_multiple_of(PAGE_SIZE);
        }
        offset.min(size)
    }
}

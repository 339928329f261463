//! Lists of ranges in the program. See readv(2).

use alloc::vec::Vec;

use linux_raw_sys::general::{UIO_FASTIOV, UIO_MAXIOV};
use zerocopy::FromBytes;

use crate::{Errno, Result, UserAddress, UserPointer, UserSlice};

/// A `struct iovec`.
#[repr(C)]
#[derive(FromBytes)]
pub struct IoVector {
    start: UserAddress,
    length: i64,
}

impl UserPointer<IoVector> {
    /// Allocates only for a long list.
    #[inline]
    pub fn with_ranges<T>(
        self,
        count: u32,
        transfer: impl FnOnce(&[UserSlice]) -> Result<T>,
    ) -> Result<T> {
        if count > UIO_MAXIOV {
            return Err(Errno::EINVAL);
        }
        let (mut few, mut many) = ([UserSlice::default(); UIO_FASTIOV as usize], Vec::new());
        let ranges = match few.get_mut(..count as usize) {
            Some(ranges) => ranges,
            None => {
                many.try_reserve_exact(count as usize)?;
                many.resize(count as usize, UserSlice::default());
                &mut many
            }
        };
        for (index, range) in ranges.iter_mut().enumerate() {
            let IoVector { start, length } = self.element(index).read()?;
            *range = start.slice(usize::try_from(length).map_err(|_| Errno::EINVAL)?)?;
        }
        transfer(ranges)
    }
}

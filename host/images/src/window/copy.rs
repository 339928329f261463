//! Moving bytes into the window, and freeing them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, SeekFrom, copy_file_range, fallocate, seek};
use rustix::io::Errno;

use super::table::Slot;
use crate::{Progress, Stage};

/// Small enough for a smooth progress bar.
const STEP: u64 = 8 << 20;

/// Frees a range, which then reads as zeros. Gives `false` where the file system cannot.
pub(super) fn punch(data: &File, range: Range<u64>) -> io::Result<bool> {
    let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    match fallocate(data, flags, range.start, range.end - range.start) {
        Ok(()) => Ok(true),
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Makes the slot a durable copy of `image`.
pub(super) fn fill(
    data: &File,
    slot: Slot,
    image: &File,
    progress: &mut dyn Progress,
) -> io::Result<()> {
    progress.begin(Stage::Placing, Some(slot.size));
    // Holes may be skipped only over zeros, or another tenant's bytes would show through them.
    let cleared = punch(data, slot.range())?;
    let mut done = 0;
    while done < slot.size {
        let run = if cleared { next_data(image, done..slot.size)? } else { done..slot.size };
        let end = run.end.min(run.start + STEP);
        copy_range(image, run.start..end, data, slot.offset + run.start)?;
        progress.advance(end - done);
        done = end;
    }
    data.sync_data()
}

/// The first part of `within` that is not a hole. Empty, and at the end, if there is none.
fn next_data(file: &File, within: Range<u64>) -> io::Result<Range<u64>> {
    match seek(file, SeekFrom::Data(within.start)) {
        Ok(start) => Ok(start..seek(file, SeekFrom::Hole(start))?.min(within.end)),
        Err(Errno::NXIO) => Ok(within.end..within.end),
        Err(Errno::INVAL) => Ok(within),
        Err(error) => Err(error.into()),
    }
}

/// Shares blocks where the file system has reflinks.
fn copy_range(from: &File, mut range: Range<u64>, to: &File, mut offset: u64) -> io::Result<()> {
    while !range.is_empty() {
        let length = (range.end - range.start) as usize;
        match copy_file_range(from, Some(&mut range.start), to, Some(&mut offset), length) {
            Ok(0) | Err(Errno::XDEV | Errno::NOSYS | Errno::OPNOTSUPP | Errno::INVAL) => {
                let mut buffer = vec![0; length];
                from.read_exact_at(&mut buffer, range.start)?;
                return to.write_all_at(&buffer, offset);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

//! Writing a regular file. Its size and its holes are settled first, so the archive is well formed
//! however the file changes: what it gains is left out, and what it loses reads as zeros.

use alloc::format;
use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_vfs::{Location, View};

use super::has_spare_memory;
use super::header::Header;
use super::output::Output;
use crate::error::Result;
use crate::format::{BLOCK, push};

/// The map of so many fits in what the host reads.
const MAX_EXTENTS: usize = 32 * 1024;
/// So many are kept however short memory is.
const FEW_EXTENTS: usize = 256;

pub fn write_regular(
    output: &mut Output,
    view: &View,
    mut header: Header,
    path: &[u8],
    file: &Location,
) -> Result<()> {
    let size = file.status().size;
    let mut extents = extents(view, file, size)?;
    let stored: u64 = extents.iter().map(|extent| extent.end - extent.start).sum();
    if stored == size {
        header.path(path)?;
        header.size(size)?;
        header.write(output)?;
    } else {
        // GNU tar takes the file's size from the last extent.
        push(&mut extents, size..size)?;
        write_map(output, header, path, &extents, stored)?;
    }
    for extent in extents {
        output.produce(extent.end - extent.start, |done, piece| {
            let count = file.read_at(extent.start + done, piece)?;
            piece[count..].fill(0);
            Ok(())
        })?;
    }
    Ok(output.end_block()?)
}

/// If there are too many, ever larger holes count as data.
fn extents(view: &View, file: &Location, size: u64) -> Result<Vec<Range<u64>>> {
    let (mut extents, mut at, mut least_hole) = (Vec::<Range<u64>>::new(), 0, 1);
    while let Some(start) = file.next_data(at).filter(|&start| start < size) {
        // The hole may have come since the data was found.
        at = file.next_hole(start).max((start + 1).next_multiple_of(BLOCK as u64)).min(size);
        match extents.last_mut() {
            Some(last) if start - last.end < least_hole => last.end = at,
            _ => push(&mut extents, start..at)?,
        }
        // One place stays free, for the extent that ends a map.
        while extents.len() + 1 == extents.capacity() && !may_grow(view, &extents) {
            least_hole *= 2;
            extents.dedup_by(|next, last| {
                let is_close = next.start - last.end < least_hole;
                last.end = if is_close { next.end } else { last.end };
                is_close
            });
        }
    }
    Ok(extents)
}

fn may_grow(view: &View, extents: &[Range<u64>]) -> bool {
    extents.len() < FEW_EXTENTS
        || extents.len() + 1 < MAX_EXTENTS && has_spare_memory(view, 3 * size_of_val(extents))
}

/// See "Storing Sparse Files" in GNU tar's manual.
fn write_map(
    output: &mut Output,
    mut header: Header,
    path: &[u8],
    extents: &[Range<u64>],
    stored: u64,
) -> Result<()> {
    let pairs = extents.iter().flat_map(|extent| [extent.start, extent.end - extent.start]);
    let lines = [extents.len() as u64].into_iter().chain(pairs).map(|number| format!("{number}\n"));
    let map_size = lines.clone().map(|line| line.len()).sum::<usize>().next_multiple_of(BLOCK);
    let size = extents.last().map_or(0, |last| last.end);
    header.path(b"./GNUSparseFile.0/file")?;
    header.size(map_size as u64 + stored)?;
    header.record(b"GNU.sparse.major", b"1")?;
    header.record(b"GNU.sparse.minor", b"0")?;
    header.record(b"GNU.sparse.name", path)?;
    header.record(b"GNU.sparse.realsize", format!("{size}").as_bytes())?;
    header.write(output)?;
    for line in lines {
        output.put(line.as_bytes())?;
    }
    Ok(output.end_block()?)
}

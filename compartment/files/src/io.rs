//! Reading, writing and seeking.

use bulkhead_base::{Errno, Input, IoVector, Output, Result, UserPointer};
use bulkhead_vfs::{Caller, Fd, Sink, Source, TransferFlags, Whence};

const PLAIN: TransferFlags = TransferFlags::empty();

type Vectors = UserPointer<IoVector>;

pub fn read(caller: &Caller, fd: Fd, buffer: Output, count: usize) -> Result<usize> {
    let file = caller.descriptors.get(fd)?;
    file.read(caller, &mut Sink::program(buffer.0.slice(count)?), None, PLAIN)
}

pub fn write(caller: &Caller, fd: Fd, buffer: Input, count: usize) -> Result<usize> {
    let file = caller.descriptors.get(fd)?;
    file.write(caller, &mut Source::program(buffer.0.slice(count)?), None, PLAIN)
}

pub fn pread64(
    caller: &Caller,
    fd: Fd,
    buffer: Output,
    count: usize,
    offset: i64,
) -> Result<usize> {
    let (offset, file) = (not_negative(offset)?, caller.descriptors.get(fd)?);
    file.read(caller, &mut Sink::program(buffer.0.slice(count)?), Some(offset), PLAIN)
}

pub fn pwrite64(
    caller: &Caller,
    fd: Fd,
    buffer: Input,
    count: usize,
    offset: i64,
) -> Result<usize> {
    let (offset, file) = (not_negative(offset)?, caller.descriptors.get(fd)?);
    file.write(caller, &mut Source::program(buffer.0.slice(count)?), Some(offset), PLAIN)
}

pub fn readv(caller: &Caller, fd: Fd, vectors: Vectors, count: u32) -> Result<usize> {
    preadv2(caller, fd, vectors, count, -1, 0, PLAIN)
}

pub fn writev(caller: &Caller, fd: Fd, vectors: Vectors, count: u32) -> Result<usize> {
    pwritev2(caller, fd, vectors, count, -1, 0, PLAIN)
}

pub fn preadv(caller: &Caller, fd: Fd, vectors: Vectors, count: u32, offset: i64) -> Result<usize> {
    not_negative(offset)?;
    preadv2(caller, fd, vectors, count, offset, 0, PLAIN)
}

pub fn pwritev(
    caller: &Caller,
    fd: Fd,
    vectors: Vectors,
    count: u32,
    offset: i64,
) -> Result<usize> {
    not_negative(offset)?;
    pwritev2(caller, fd, vectors, count, offset, 0, PLAIN)
}

/// Only 32-bit programs need the offset's high half.
pub fn preadv2(
    caller: &Caller,
    fd: Fd,
    vectors: Vectors,
    count: u32,
    offset: i64,
    _offset_high: u64,
    flags: TransferFlags,
) -> Result<usize> {
    let (offset, file) = (offset_and_flags(offset, flags)?, caller.descriptors.get(fd)?);
    vectors
        .with_ranges(count, |ranges| file.read(caller, &mut Sink::scattered(ranges), offset, flags))
}

pub fn pwritev2(
    caller: &Caller,
    fd: Fd,
    vectors: Vectors,
    count: u32,
    offset: i64,
    _offset_high: u64,
    flags: TransferFlags,
) -> Result<usize> {
    let (offset, file) = (offset_and_flags(offset, flags)?, caller.descriptors.get(fd)?);
    vectors.with_ranges(count, |ranges| {
        file.write(caller, &mut Source::scattered(ranges), offset, flags)
    })
}

pub fn lseek(caller: &Caller, fd: Fd, offset: i64, whence: Whence) -> Result<usize> {
    Ok(caller.descriptors.get(fd)?.seek(offset, whence)? as usize)
}

#[inline]
pub(crate) fn not_negative(value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| Errno::EINVAL)
}

/// An offset of -1 stands for the file's position.
fn offset_and_flags(offset: i64, flags: TransferFlags) -> Result<Option<u64>> {
    flags.only(TransferFlags::all()).map_err(|_| Errno::EOPNOTSUPP)?;
    (offset != -1).then(|| not_negative(offset)).transpose()
}

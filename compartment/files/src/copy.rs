//! Copying from one file to another, without passing through the program.

use alloc::vec::Vec;

use bulkhead_base::{Errno, Result, UserPointer};
use bulkhead_vfs::{
    Caller, Fd, FileType, MAX_TRANSFER, OpenFile, OpenFlags, Seeking, Sink, Source, Splice,
};

use crate::ends::{Cursor, PLAIN, check_joinable, is_pipe, open_ends};
use crate::io::not_negative;
use crate::splice::into_pipe;

const CHUNK: usize = 64 << 10;

pub fn sendfile(
    caller: &Caller,
    out_fd: Fd,
    in_fd: Fd,
    offset: UserPointer<i64>,
    count: usize,
) -> Result<usize> {
    let [input, output] = open_ends(caller, in_fd, out_fd)?;
    let is_stream = input.seeking() == Seeking::Refused;
    if is_stream && offset.optional().is_some() {
        return Err(Errno::ESPIPE);
    }
    check_joinable(&input, &output)?;
    if is_pipe(&input) {
        return Err(Errno::EINVAL);
    }
    let (from, count) = (Cursor::new(&input, offset)?, not_negative(count as i64)? as usize);
    let copied = match Splice::of(caller, &output, output.flags().contains(OpenFlags::NONBLOCK)) {
        Some(pipe) => into_pipe(caller, &from, &pipe, count)?,
        // What is read from a stream could not be put back if the write fell short.
        None if is_stream => return Err(Errno::EINVAL),
        None => copy(caller, &from, &output, None, count)?,
    };
    from.advance(copied).map(|()| copied)
}

pub fn copy_file_range(
    caller: &Caller,
    in_fd: Fd,
    in_offset: UserPointer<i64>,
    out_fd: Fd,
    out_offset: UserPointer<i64>,
    count: usize,
    flags: u32,
) -> Result<usize> {
    let (input, output) = (caller.descriptors.get(in_fd)?, caller.descriptors.get(out_fd)?);
    if flags != 0 {
        return Err(Errno::EINVAL);
    }
    let (from, to) = (Cursor::new(&input, in_offset)?, Cursor::new(&output, out_offset)?);
    check_copying(&input, &output)?;
    let status = input.current_status()?;
    if status.device != output.status().device {
        return Err(Errno::EXDEV);
    }
    from.offset.max(to.offset).checked_add(count as u64).ok_or(Errno::EOVERFLOW)?;
    let count = status.size.saturating_sub(from.offset).min(count as u64);
    if input.location().is_same_file(output.location()) && from.offset.abs_diff(to.offset) < count {
        return Err(Errno::EINVAL);
    }
    let copied = copy(caller, &from, &output, Some(to.offset), count as usize)?;
    from.advance(copied)?;
    to.advance(copied).map(|()| copied)
}

pub(crate) fn check_copying(input: &OpenFile, output: &OpenFile) -> Result<()> {
    let types = [input, output].map(|file| file.location().file_type());
    if types != [Some(FileType::Regular); 2] {
        let is_directory = types.contains(&Some(FileType::Directory));
        return Err(if is_directory { Errno::EISDIR } else { Errno::EINVAL });
    }
    if !input.is_readable() || !output.is_writable() || output.flags().contains(OpenFlags::APPEND) {
        return Err(Errno::EBADF);
    }
    Ok(())
}

/// Stops at the end of the input, at a short write, or for a signal.
fn copy(
    caller: &Caller,
    from: &Cursor,
    output: &OpenFile,
    output_offset: Option<u64>,
    count: usize,
) -> Result<usize> {
    let count = count.min(MAX_TRANSFER);
    let lent = from.file.lend(from.offset, count, |source| match source.remaining() {
        0 => Ok(0),
        _ => output.write(caller, source, output_offset, PLAIN),
    });
    lent.unwrap_or_else(|_| copy_in_chunks(caller, from, output, output_offset, count))
}

/// For an input whose bytes are not in memory.
#[inline(never)]
fn copy_in_chunks(
    caller: &Caller,
    from: &Cursor,
    output: &OpenFile,
    output_offset: Option<u64>,
    count: usize,
) -> Result<usize> {
    let (mut buffer, mut done) = (Vec::new(), 0);
    buffer.try_reserve_exact(count.min(CHUNK))?;
    buffer.resize(count.min(CHUNK), 0);
    // Says whether to go on.
    let mut copy_chunk = || {
        let chunk = &mut buffer[..(count - done).min(CHUNK)];
        let after = |offset: u64| offset + done as u64;
        let read =
            from.file.read(caller, &mut Sink::own(chunk), Some(after(from.offset)), PLAIN)?;
        let mut source = Source::own(&chunk[..read]);
        let written = output.write(caller, &mut source, output_offset.map(after), PLAIN)?;
        done += written;
        caller.check_not_killed().map(|()| read != 0 && written == read && done < count)
    };
    let result = core::iter::repeat_with(&mut copy_chunk).find(|more| *more != Ok(true));
    match result {
        Some(Err(errno)) if done == 0 => Err(errno),
        _ => Ok(done),
    }
}

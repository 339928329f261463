//! Copying from one file to another, without passing through the program.

use bulkhead_base::{Errno, Result, UserPointer};
use bulkhead_vfs::{
    Caller, Fd, FileType, MAX_TRANSFER, OpenFile, OpenFlags, Seeking, Sink, Source, TransferFlags,
    Whence,
};
use linux_raw_sys::general::SEEK_SET;

use crate::io::not_negative;

const CHUNK: usize = 4096;

/// A file and where to start in it: at an offset that the program keeps, or at its own position.
struct Cursor<'a> {
    file: &'a OpenFile,
    kept_at: Option<UserPointer<i64>>,
    offset: u64,
}

impl<'a> Cursor<'a> {
    fn new(file: &'a OpenFile, pointer: UserPointer<i64>) -> Result<Self> {
        let offset = pointer.read_optional()?.map_or(Ok(file.position()), not_negative)?;
        Ok(Self { file, kept_at: pointer.optional(), offset })
    }

    fn advance(self, count: usize) -> Result<()> {
        let offset = (self.offset + count as u64) as i64;
        match self.kept_at {
            Some(pointer) => pointer.write(&offset),
            None => self.file.seek(offset, Whence(SEEK_SET)).map(drop),
        }
    }
}

pub fn sendfile(
    caller: &Caller,
    out_fd: Fd,
    in_fd: Fd,
    offset: UserPointer<i64>,
    count: usize,
) -> Result<usize> {
    let (input, output) = (caller.descriptors.get(in_fd)?, caller.descriptors.get(out_fd)?);
    if !input.is_readable() || !output.is_writable() {
        return Err(Errno::EBADF);
    }
    // What is read from a stream could not be put back if the write fell short.
    if input.seeking() == Seeking::Refused {
        return Err(if offset.optional().is_some() { Errno::ESPIPE } else { Errno::EINVAL });
    }
    let to_pipe = output.location().file_type() == Some(FileType::Fifo);
    let appends = output.flags().contains(OpenFlags::APPEND) && !to_pipe;
    if appends || input.location().file_type() == Some(FileType::Directory) {
        return Err(Errno::EINVAL);
    }
    let from = Cursor::new(&input, offset)?;
    let copied = copy(caller, &from, &output, None, not_negative(count as i64)? as usize)?;
    from.advance(copied).map(|()| copied)
}

// GAP: no file can be spliced. Go falls back on reading and writing for this error, not for `ENOSYS`.
pub fn splice(caller: &Caller, in_fd: Fd, _: UserPointer<i64>, out_fd: Fd) -> Result<usize> {
    caller.descriptors.get(in_fd).and(caller.descriptors.get(out_fd)).and(Err(Errno::EINVAL))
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
    let types = [&input, &output].map(|file| file.location().file_type());
    if types != [Some(FileType::Regular); 2] {
        let is_directory = types.contains(&Some(FileType::Directory));
        return Err(if is_directory { Errno::EISDIR } else { Errno::EINVAL });
    }
    if !input.is_readable() || !output.is_writable() || output.flags().contains(OpenFlags::APPEND) {
        return Err(Errno::EBADF);
    }
    let status = input.status();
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
        _ => output.write(caller, source, output_offset, TransferFlags::empty()),
    });
    lent.unwrap_or_else(|_| copy_in_chunks(caller, from, output, output_offset, count))
}

/// For an input whose bytes are not stored: a device, or a file in `/proc`.
#[inline(never)]
fn copy_in_chunks(
    caller: &Caller,
    from: &Cursor,
    output: &OpenFile,
    output_offset: Option<u64>,
    count: usize,
) -> Result<usize> {
    let (mut buffer, mut done, plain) = ([0; CHUNK], 0, TransferFlags::empty());
    // Says whether to go on.
    let mut copy_chunk = || {
        let chunk = &mut buffer[..(count - done).min(CHUNK)];
        let after = |offset: u64| offset + done as u64;
        let read =
            from.file.read(caller, &mut Sink::own(chunk), Some(after(from.offset)), plain)?;
        let mut source = Source::own(&chunk[..read]);
        let written = output.write(caller, &mut source, output_offset.map(after), plain)?;
        done += written;
        caller.check_not_killed().map(|()| read != 0 && written == read && done < count)
    };
    let result = core::iter::repeat_with(&mut copy_chunk).find(|more| *more != Ok(true));
    match result {
        Some(Err(errno)) if done == 0 => Err(errno),
        _ => Ok(done),
    }
}

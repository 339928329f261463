//! `splice`, `tee` and `vmsplice`. They copy, where Linux shares pages.

use bulkhead_base::{Errno, IoVector, Result, UserPointer};
use bulkhead_vfs::{
    Caller, Fd, MAX_TRANSFER, OpenFile, OpenFlags, Seeking, Sink, Source, Splice, flags,
};
use linux_raw_sys::general::{SPLICE_F_GIFT, SPLICE_F_MORE, SPLICE_F_MOVE, SPLICE_F_NONBLOCK};

use crate::ends::{Cursor, PLAIN, check_joinable, flags_for, is_pipe, open_ends};
use crate::relay::Relay;

flags! {
    /// All but one are hints.
    SpliceFlags {
        MOVE = SPLICE_F_MOVE, NONBLOCK = SPLICE_F_NONBLOCK, MORE = SPLICE_F_MORE,
        GIFT = SPLICE_F_GIFT,
    }
}

pub fn splice(
    caller: &Caller,
    in_fd: Fd,
    in_offset: UserPointer<i64>,
    out_fd: Fd,
    out_offset: UserPointer<i64>,
    count: usize,
    flags: SpliceFlags,
) -> Result<usize> {
    if count == 0 {
        return Ok(0);
    }
    flags.only(SpliceFlags::all())?;
    let [input, output] = open_ends(caller, in_fd, out_fd)?;
    let nonblocking = is_nonblocking([&input, &output], flags);
    for (file, offset) in [(&input, in_offset), (&output, out_offset)] {
        if offset.optional().is_some() && file.seeking() == Seeking::Refused {
            return Err(if is_pipe(file) { Errno::ESPIPE } else { Errno::EINVAL });
        }
    }
    let (from, to) = (Cursor::new(&input, in_offset)?, Cursor::new(&output, out_offset)?);
    check_joinable(&input, &output)?;
    let count = count.min(MAX_TRANSFER);
    let [source, target] = [&input, &output].map(|file| Splice::of(caller, file, nonblocking));
    let relay = Relay { caller, count, nonblocking };
    let moved = match (source, target) {
        _ if input.location().is_same_file(output.location()) => return Err(Errno::EINVAL),
        (Some(source), Some(target)) => between_pipes(&source, &target, count, true)?,
        (Some(source), None) => out_of_pipe(caller, &source, &to, count, nonblocking)?,
        (None, _) if is_pipe(&input) => relay.out_of(&input, &to, true)?,
        (None, Some(target)) => into_pipe(caller, &from, &target, count)?,
        (None, None) if is_pipe(&output) => relay.towards(&output, &from)?,
        (None, None) => return Err(Errno::EINVAL),
    };
    from.advance(moved)?;
    to.advance(moved).map(|()| moved)
}

pub fn tee(
    caller: &Caller,
    in_fd: Fd,
    out_fd: Fd,
    count: usize,
    flags: SpliceFlags,
) -> Result<usize> {
    if flags.only(SpliceFlags::all()).map(|_| count)? == 0 {
        return Ok(0);
    }
    let [input, output] = open_ends(caller, in_fd, out_fd)?;
    let nonblocking = is_nonblocking([&input, &output], flags);
    if !is_pipe(&input) || !is_pipe(&output) || input.location().is_same_file(output.location()) {
        return Err(Errno::EINVAL);
    }
    match [&input, &output].map(|file| Splice::of(caller, file, nonblocking)) {
        [Some(source), Some(target)] => between_pipes(&source, &target, count, false),
        _ => Relay { caller, count, nonblocking }.out_of(
            &input,
            &Cursor::at_position(&output),
            false,
        ),
    }
}

pub fn vmsplice(
    caller: &Caller,
    fd: Fd,
    vectors: UserPointer<IoVector>,
    count: usize,
    flags: SpliceFlags,
) -> Result<usize> {
    let nonblocking = flags.only(SpliceFlags::all())?.contains(SpliceFlags::NONBLOCK);
    let file = caller.descriptors.get(fd)?;
    let how = flags_for(&file, nonblocking);
    vectors.with_ranges(count.try_into().map_err(|_| Errno::EINVAL)?, |ranges| {
        let mut source = Source::scattered(ranges);
        match Splice::of(caller, &file, nonblocking) {
            _ if source.remaining() == 0 => Ok(0),
            _ if !is_pipe(&file) => Err(Errno::EBADF),
            _ if !file.is_writable() => file.read(caller, &mut Sink::scattered(ranges), None, how),
            Some(pipe) => pipe.append(&mut source, pipe.await_room()?),
            None => file.write(caller, &mut source, None, how),
        }
    })
}

/// Whether the pipes among the two files must not be waited for.
fn is_nonblocking(ends: [&OpenFile; 2], flags: SpliceFlags) -> bool {
    flags.contains(SpliceFlags::NONBLOCK)
        || ends.iter().any(|file| is_pipe(file) && file.flags().contains(OpenFlags::NONBLOCK))
}

fn between_pipes(source: &Splice, target: &Splice, count: usize, consumes: bool) -> Result<usize> {
    while source.await_input()? {
        let mut copied = 0;
        let lent = source.lend(count.min(target.await_room()?), &mut |bytes| {
            copied = target.append(&mut Source::own(bytes), bytes.len())?;
            Ok(if consumes { copied } else { 0 })
        })?;
        if lent.is_some() {
            return Ok(copied);
        }
    }
    Ok(0)
}

/// Waits only for the first bytes.
fn out_of_pipe(
    caller: &Caller,
    source: &Splice,
    to: &Cursor,
    count: usize,
    nonblocking: bool,
) -> Result<usize> {
    let (flags, mut done) = (flags_for(to.file, nonblocking), 0);
    while done < count && (done != 0 || source.await_input()?) {
        let mut is_short = false;
        let lent = source.lend(count - done, &mut |bytes| {
            let mut bytes = Source::own(bytes);
            let written = to.file.write(caller, &mut bytes, to.offset_after(done), flags);
            is_short = bytes.remaining() != 0;
            written
        });
        match lent {
            Ok(Some(written)) => done += written,
            Ok(None) if done == 0 => continue,
            Err(errno) if done == 0 => return Err(errno),
            _ => break,
        }
        if is_short || caller.sleeper.is_interrupted() {
            break;
        }
    }
    Ok(done)
}

/// Fills the room that there is. A stream is read once, since it could block the second time.
pub(crate) fn into_pipe(
    caller: &Caller,
    from: &Cursor,
    target: &Splice,
    count: usize,
) -> Result<usize> {
    let (count, mut done) = (count.min(target.await_room()?), 0);
    while done < count {
        let offset = from.offset_after(done);
        match target.fill(count - done, &mut |sink| from.file.read(caller, sink, offset, PLAIN)) {
            Err(errno) if done == 0 => return Err(errno),
            Ok(0) | Err(_) => break,
            Ok(read) if offset.is_none() => return Ok(read),
            Ok(read) => done += read,
        }
    }
    Ok(done)
}

//! Setting a file's times. Each call takes the time of access and then that of modification, or a
//! null pointer for now.

use bulkhead_base::clock::{SECOND, Time, Timespec, Timeval};
use bulkhead_base::{Errno, Result, UserPointer, UserString};
use bulkhead_vfs::{AtFlags, Caller, DirFd, Fd, NewTime, Timestamp};
use linux_raw_sys::general::{UTIME_NOW, UTIME_OMIT};

use crate::path::resolve;

pub fn utime(caller: &Caller, path: UserString, times: UserPointer<[i64; 2]>) -> Result<()> {
    let times = read_times(times, |seconds| exactly(Timespec { seconds, fraction: 0 }))?;
    set_times(caller, DirFd::CWD, path, times, AtFlags::empty())
}

pub fn utimes(caller: &Caller, path: UserString, times: UserPointer<[Timeval; 2]>) -> Result<()> {
    futimesat(caller, DirFd::CWD, path, times)
}

pub fn futimesat(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    times: UserPointer<[Timeval; 2]>,
) -> Result<()> {
    set_times(caller, from, path, read_times(times, exactly)?, AtFlags::empty())
}

pub fn utimensat(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    times: UserPointer<[Timespec; 2]>,
    flags: AtFlags,
) -> Result<()> {
    let flags = flags.only(AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH)?;
    let times = read_times(times, |time| match time.fraction.try_into() {
        Ok(UTIME_NOW) => Ok(NewTime::Now),
        Ok(UTIME_OMIT) => Ok(NewTime::Unchanged),
        _ => exactly(time),
    })?;
    // Linux does not even look for the file.
    if times == [NewTime::Unchanged; 2] {
        return Ok(());
    }
    set_times(caller, from, path, times, flags)
}

fn read_times<T: zerocopy::FromBytes>(
    times: UserPointer<[T; 2]>,
    decode: impl Fn(T) -> Result<NewTime>,
) -> Result<[NewTime; 2]> {
    let Some([accessed, modified]) = times.read_optional()? else { return Ok([NewTime::Now; 2]) };
    Ok([decode(accessed)?, decode(modified)?])
}

fn exactly<const PER_SECOND: u64>(time: Time<PER_SECOND>) -> Result<NewTime> {
    if time.fraction as u64 >= PER_SECOND {
        return Err(Errno::EINVAL);
    }
    let nanoseconds = (time.fraction as u64 * (SECOND / PER_SECOND)) as u32;
    Ok(NewTime::At(Timestamp { seconds: time.seconds, nanoseconds }))
}

/// A null path stands for the open file itself.
fn set_times(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    [accessed, modified]: [NewTime; 2],
    flags: AtFlags,
) -> Result<()> {
    let location = if path.0.is_null() && from != DirFd::CWD {
        flags.only(AtFlags::empty())?;
        caller.descriptors.get(Fd(from.0))?.location().clone()
    } else {
        resolve(caller, from, path, flags)?
    };
    location.set_times(&caller.credentials, accessed, modified)
}

//! Permissions, owners, times and extended attributes.

use bulkhead_vfs::Timestamp;
use linux_raw_sys::general::{UTIME_OMIT, stat as Stat, statfs as Statfs, statx as Statx};

use crate::process::*;

/// A field of a structure of Linux's that a call has written into `words`.
macro_rules! field {
    ($words:expr, $type:ty, $($field:tt)+) => {
        $words[std::mem::offset_of!($type, $($field)+) / 4]
    };
}

#[test]
fn results_have_the_layout_of_linux() {
    let (p, mut words) = (Process::start(), [0_u32; 64]);
    stat(&p, text("/dev/null"), output(&mut words)).unwrap();
    assert_eq!([field!(words, Stat, st_mode), field!(words, Stat, st_rdev)], [0o20666, 0x103]);
    utime(&p, text("/data/a"), input(&[5_i64, 6])).unwrap();
    lstat(&p, text("/data/a"), output(&mut words)).unwrap();
    assert_eq!([field!(words, Stat, st_blocks), field!(words, Stat, st_mtime)], [8, 6]);
    statx(&p, DirFd::CWD, text("/data/a"), arg(0), arg(0), output(&mut words)).unwrap();
    assert_eq!([field!(words, Statx, stx_size), field!(words, Statx, stx_mtime)], [14, 6]);
    statfs(&p, text("/"), output(&mut words)).unwrap();
    assert_eq!(
        [field!(words, Statfs, f_bavail), field!(words, Statfs, f_namelen)],
        [(510 << 20) / 4096, 255]
    );
}

#[test]
fn the_first_class_that_matches_decides_and_root_overrides_all_but_execution() {
    let (p, path) = (Process::start(), text("/data/b"));
    chown(&p, path, 7, 8).and_then(|()| chmod(&p, path, Mode(0o046))).unwrap();
    let may = |id, wanted| access(&p.fork_as(id), path, wanted).is_ok();
    assert_eq!([7, 8, 9, 0].map(|id| may(id, Access::READ)), [false, true, true, true]);
    assert_eq!([7, 8, 9, 0].map(|id| may(id, Access::WRITE)), [false, false, true, true]);
    assert!(!may(0, Access::EXECUTE));
    chmod(&p, text("/data"), Mode(0o766)).unwrap();
    assert_eq!(p.fork_as(9).status("/data/missing"), Err(Errno::EACCES));
}

#[test]
fn only_the_owner_changes_a_file_or_takes_it_from_a_sticky_directory() {
    let p = Process::start();
    let (owner, other) = (p.fork_as(7), p.fork_as(8));
    owner.write_file("file", "");
    assert_eq!(chmod(&other, text("file"), Mode(0o777)), Err(Errno::EPERM));
    assert_eq!(chown(&owner, text("file"), 8, u32::MAX), Err(Errno::EPERM));
    assert_eq!(utimes(&other, text("file"), arg(0)), Err(Errno::EACCES));
    assert_eq!(unlink(&other, text("file")), Err(Errno::EPERM));
    assert_eq!(other.mkdir("/data/new"), Err(Errno::EACCES));
    assert_eq!(mknod(&other, text("null"), Mode(0o20666), 0x103), Err(Errno::EPERM));
    assert_eq!(unlink(&owner, text("file")), Ok(()));
}

#[test]
fn a_set_group_id_directory_passes_on_its_group() {
    let p = Process::start();
    chown(&p, text("."), 0, 50).and_then(|()| chmod(&p, text("."), Mode(0o2777))).unwrap();
    let user = p.fork_as(7);
    user.mkdir("inner").and_then(|()| mknod(&user, text("file"), Mode(0o2777), 0)).unwrap();
    let made = ["inner", "file"].map(|path| p.status(path).map(|made| (made.mode, made.gid)));
    assert_eq!(made, [Ok((0o42755, 50)), Ok((0o100755, 50))]);
}

#[test]
fn writing_or_giving_away_a_file_drops_its_set_id_bits() {
    let (p, path) = (Process::start(), text("/data/b"));
    chmod(&p, path, Mode(0o6777)).unwrap();
    p.fork_as(7).write_file("/data/b", "x");
    assert_eq!(p.status("/data/b").unwrap().mode, 0o100777);
    chmod(&p, path, Mode(0o6777)).and_then(|()| chown(&p, path, 7, 7)).unwrap();
    assert_eq!(p.status("/data/b").unwrap().mode, 0o100777);
}

#[test]
fn times_can_be_set_before_the_epoch_and_a_write_advances_them() {
    let p = Process::start();
    let set = |times: [i64; 4]| utimensat(&p, DirFd::CWD, text("/data/b"), input(&times), arg(0));
    set([-5, 7, i64::MAX, 0]).and_then(|()| set([0, UTIME_OMIT.into(), 9, 0])).unwrap();
    assert_eq!(set([0, 1_000_000_000, 0, 0]), Err(Errno::EINVAL));
    let status = p.status("/data/b").unwrap();
    assert_eq!(status.accessed, Timestamp { seconds: -5, nanoseconds: 7 });
    assert_eq!(status.modified.seconds, 9);
    p.write_file("/data/b", "x");
    assert!(p.status("/data/b").unwrap().modified.seconds >= status.changed.seconds);
}

#[test]
fn extended_attributes_start_as_those_of_the_image() {
    let (p, path, mut bytes) = (Process::start(), text("/data/b"), [0_u8; 32]);
    let set = |p: &Process, name, flags| setxattr(p, path, text(name), input("new"), 3, flags);
    assert_eq!(getxattr(&p, path, text("user.label"), output(&mut bytes), 2), Err(Errno::ERANGE));
    assert_eq!(getxattr(&p, path, text("user.label"), output(&mut bytes), 32), Ok(3));
    assert_eq!(bytes[..3], *b"old");
    assert_eq!(set(&p, "user.label", XattrFlags::CREATE), Err(Errno::EEXIST));
    assert_eq!(set(&p, "user.x", XattrFlags::REPLACE), Err(Errno::ENODATA));
    assert_eq!(set(&p, "system.unknown", arg(0)), Err(Errno::EOPNOTSUPP));
    assert_eq!(set(&p, "trusted.x", arg(0)), Err(Errno::EPERM));
    assert_eq!(set(&p.fork_as(7), "user.x", arg(0)), Err(Errno::EACCES));
    set(&p, "user.x", arg(0)).and_then(|()| removexattr(&p, path, text("user.label"))).unwrap();
    assert_eq!(listxattr(&p, path, output(&mut bytes), 32), Ok(7));
    assert_eq!(bytes[..7], *b"user.x\0");
}

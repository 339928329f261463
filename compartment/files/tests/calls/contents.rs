//! Reading, writing, sizing and copying regular files.

use std::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::{SEEK_CUR, SEEK_DATA, SEEK_END, SEEK_HOLE, SIGXFSZ};

use crate::process::*;

#[test]
fn only_plain_reads_and_writes_move_the_position() {
    let p = Process::start();
    let fd = p.open("file", NEW).unwrap();
    p.write(fd, "abcdef").unwrap();
    assert_eq!(lseek(&p, fd, -4, Whence(SEEK_END)), Ok(2));
    assert_eq!(pwrite64(&p, fd, input("X"), 1, 7), Ok(1));
    assert_eq!(p.read(fd, 99).unwrap(), "cdef\0X");
    assert_eq!(lseek(&p, fd, -9, Whence(SEEK_CUR)), Err(Errno::EINVAL));
    assert_eq!(lseek(&p, fd, 0, Whence(SEEK_HOLE)), Ok(8));
    assert_eq!(lseek(&p, fd, 8, Whence(SEEK_DATA)), Err(Errno::ENXIO));
    assert_eq!(pwrite64(&p, fd, input("X"), 1, i64::MAX), Err(Errno::EINVAL));
    assert_eq!(pwrite64(&p, fd, input("X"), 1, 1 << 60), Err(Errno::EFBIG));
}

#[test]
fn many_vectors_of_megabytes_move_in_one_call() {
    let p = Process::start();
    let fd = p.open("file", NEW).unwrap();
    let sent: Vec<u8> = (0..3_000_000).map(|index| (index % 251) as u8).collect();
    let vector = |piece: &[u8]| [input::<u64>(piece), piece.len() as u64];
    let mut vectors: Vec<_> = sent.chunks(100_003).map(vector).collect();
    vectors.insert(3, [0, 0]);
    assert_eq!(writev(&p, fd, input(&vectors[..]), vectors.len() as u32), Ok(sent.len()));
    let mut got = vec![0_u8; sent.len() + 1];
    assert_eq!(pread64(&p, fd, output(&mut got[..]), sent.len() + 1, 0), Ok(sent.len()));
    assert!(got[..sent.len()] == sent);
    assert_eq!(readv(&p, fd, input(&vectors[..]), 1025), Err(Errno::EINVAL));
    assert_eq!(preadv2(&p, fd, arg(0), 0, 0, 0, arg(1 << 20)), Err(Errno::EOPNOTSUPP));

    p.sleeper.set_interrupted(true);
    assert_eq!(pread64(&p, fd, output(&mut got[..]), sent.len(), 0), Ok(1 << 20));
}

#[test]
fn appends_from_several_processes_never_overwrite() {
    let p = Process::start();
    std::thread::scope(|scope| {
        for p in [p.fork(), p.fork(), p.fork()] {
            let fd = p.open("file", NEW | OpenFlags::APPEND).unwrap();
            scope.spawn(move || (0..1000).for_each(|_| assert_eq!(p.write(fd, "abc"), Ok(3))));
        }
    });
    assert_eq!(p.read_file("file").unwrap(), "abc".repeat(3000));
}

#[test]
fn a_write_stops_at_the_size_limit_and_the_next_raises_a_signal() {
    let p = Process::start();
    let fd = p.open("file", NEW).unwrap();
    p.thread.file_size_limit.store(4, Relaxed);
    assert_eq!(p.write(fd, "abcdef"), Ok(4));
    assert_eq!(p.write(fd, "ef"), Err(Errno::EFBIG));
    assert_eq!(ftruncate(&p, fd, 5), Err(Errno::EFBIG));
    assert_eq!(*p.thread.signals.lock().unwrap(), [SIGXFSZ; 2]);
}

#[test]
fn fallocate_grows_a_file_and_punches_holes() {
    let p = Process::start();
    let fd = p.open("file", NEW).unwrap();
    p.write(fd, "x".repeat(9000)).unwrap();
    fallocate(&p, fd, AllocateMode::PUNCH_HOLE | AllocateMode::KEEP_SIZE, 2, 8997).unwrap();
    assert_eq!(p.status("file").unwrap().allocated, 8192);
    fallocate(&p, fd, AllocateMode::empty(), 0, 9002).unwrap();
    assert_eq!(p.read_file("file").unwrap(), format!("xx{}x\0\0", "\0".repeat(8997)));
    assert_eq!(fallocate(&p, fd, AllocateMode::PUNCH_HOLE, 0, 1), Err(Errno::EOPNOTSUPP));
    assert_eq!(fallocate(&p, fd, AllocateMode::empty(), i64::MAX, 1), Err(Errno::EFBIG));
}

#[test]
fn sendfile_and_copy_file_range_move_the_offsets_that_they_used() {
    let p = Process::start();
    let (from, to) = (p.open("/data/a", OpenFlags::RDONLY).unwrap(), p.open("to", NEW).unwrap());
    let mut offset = 9_i64;
    assert_eq!(sendfile(&p, to, from, output(&mut offset), 99), Ok(5));
    assert_eq!(copy_file_range(&p, from, arg(0), to, arg(0), 4, 0), Ok(4));
    assert_eq!((offset, p.read(from, 4).unwrap()), (14, " the".into()));
    assert_eq!(p.read_file("to").unwrap(), "imagefrom");
    let overlapping = copy_file_range(&p, to, output(&mut 0_i64), to, output(&mut 2_i64), 3, 0);
    assert_eq!(overlapping, Err(Errno::EINVAL));
    let elsewhere = p.open("/dev/shm/to", NEW).unwrap();
    assert_eq!(copy_file_range(&p, from, arg(0), elsewhere, arg(0), 4, 0), Err(Errno::EXDEV));
}

#[test]
fn an_unnamed_file_can_be_linked_unless_it_is_exclusive() {
    let (p, unnamed) = (Process::start(), OpenFlags::TMPFILE | OpenFlags::RDWR);
    let name = |fd: Fd| linkat(&p, arg(fd.0), text(""), DirFd::CWD, text("a"), AtFlags::EMPTY_PATH);
    assert_eq!(name(p.open(".", unnamed | OpenFlags::EXCL).unwrap()), Err(Errno::ENOENT));
    let fd = p.open(".", unnamed).unwrap();
    p.write(fd, "abc").and_then(|_| name(fd)).unwrap();
    assert_eq!((p.read_file("a").unwrap(), p.status("a").unwrap().links), ("abc".into(), 1));
}

//! The three kinds of file lock.

use std::thread::scope;

use linux_raw_sys::general::{F_GETLK, F_OFD_SETLK, F_RDLCK, F_SETLK, F_SETLKW, F_UNLCK, F_WRLCK};

use crate::process::*;

fn set(p: &Process, fd: Fd, command: u32, kind: u32, start: i64, length: i64) -> Result<(), Errno> {
    fcntl(p, fd, arg(command), input(&[kind.into(), start, length, 0])).map(drop)
}

/// The kind, start, length and process of the first lock from `start` on.
fn first_lock(p: &Process, fd: Fd, start: i64) -> Option<(u32, i64, i64, i32)> {
    let mut record = [F_WRLCK.into(), start, 0, 0];
    fcntl(p, fd, arg(F_GETLK), output(&mut record)).unwrap();
    let [kind, start, length, process] = record;
    (kind != F_UNLCK.into()).then_some((kind as u32, start, length, process as i32))
}

#[test]
fn a_holders_ranges_merge_and_split() {
    let p = Process::start();
    let (fd, id) = (p.open("file", NEW).unwrap(), p.owner.process_id() as i32);
    let other = p.fork();
    set(&p, fd, F_SETLK, F_WRLCK, 10, -10).unwrap();
    set(&p, fd, F_SETLK, F_WRLCK, 10, 0).unwrap();
    assert_eq!(first_lock(&other, fd, 0), Some((F_WRLCK, 0, 0, id)));
    set(&p, fd, F_SETLK, F_RDLCK, 4, 4).unwrap();
    set(&p, fd, F_SETLK, F_UNLCK, 6, 4).unwrap();
    assert_eq!(
        [0, 4, 6].map(|start| first_lock(&other, fd, start).unwrap()),
        [(F_WRLCK, 0, 4, id), (F_RDLCK, 4, 2, id), (F_WRLCK, 10, 0, id)]
    );
    assert_eq!(set(&other, fd, F_SETLK, F_RDLCK, 4, 6), Ok(()));
    assert_eq!(set(&other, fd, F_SETLK, F_RDLCK, 4, 7), Err(Errno::EAGAIN));
    assert_eq!(set(&p, fd, F_SETLK, F_RDLCK, 4, -5), Err(Errno::EINVAL));
    assert_eq!(set(&p, fd, F_SETLK, F_RDLCK, i64::MAX, 2), Err(Errno::EOVERFLOW));
}

#[test]
fn any_close_releases_a_posix_lock_and_only_the_last_an_open_files_lock() {
    let p = Process::start();
    let other = p.fork();
    let (fd, probe) = (p.open("file", NEW).unwrap(), other.open("file", NEW).unwrap());
    set(&p, fd, F_SETLK, F_WRLCK, 0, 1).unwrap();
    set(&p, fd, F_OFD_SETLK, F_WRLCK, 1, 1).unwrap();
    assert_eq!(set(&p, fd, F_OFD_SETLK, F_WRLCK, 0, 1), Err(Errno::EAGAIN));
    p.read_file("file").unwrap();
    assert_eq!(first_lock(&other, probe, 0), Some((F_WRLCK, 1, 1, -1)));
    drop(p);
    assert_eq!(first_lock(&other, probe, 0), None);
}

#[test]
fn of_two_processes_that_wait_for_each_other_one_is_refused() {
    let p = Process::start();
    let fd = p.open("file", NEW).unwrap();
    let both = [(0, p.fork()), (1, p.fork())];
    both.iter().for_each(|(byte, p)| set(p, fd, F_SETLK, F_WRLCK, *byte, 1).unwrap());
    let results = scope(|scope| {
        both.map(|(byte, p)| scope.spawn(move || set(&p, fd, F_SETLKW, F_WRLCK, 1 - byte, 1)))
            .map(|thread| thread.join().unwrap())
    });
    assert!(results.contains(&Ok(())) && results.contains(&Err(Errno::EDEADLK)), "{results:?}");
}

#[test]
fn flock_waits_for_other_open_files_and_ignores_record_locks() {
    let p = Process::start();
    let child = p.fork();
    let (mine, theirs) = (p.open("file", NEW).unwrap(), child.open("file", NEW).unwrap());
    set(&child, theirs, F_SETLK, F_WRLCK, 0, 0).unwrap();
    flock(&child, theirs, FlockOperation::SH).unwrap();
    assert_eq!(flock(&p, mine, FlockOperation::SH), Ok(()));
    assert_eq!(flock(&p, mine, FlockOperation::EX | FlockOperation::NB), Err(Errno::EAGAIN));
    scope(|scope| {
        scope.spawn(move || (nap(), drop(child)));
        assert_eq!(flock(&p, mine, FlockOperation::EX), Ok(()));
    });
}

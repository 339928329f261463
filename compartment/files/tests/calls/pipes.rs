//! Pipes and FIFOs, and waiting for them.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::scope;

use linux_raw_sys::general::{F_SETPIPE_SZ, POLLHUP, POLLIN, POLLNVAL, POLLOUT, S_IFIFO, SIGPIPE};
use linux_raw_sys::ioctl::FIONREAD;

use crate::process::*;

fn events(p: &Process, fd: Fd, timeout: i32) -> u32 {
    let mut entry = [fd.0 as u32, POLLIN | POLLOUT];
    let ready = poll(p, output(&mut entry), 1, timeout).unwrap();
    assert_eq!(ready != 0, entry[1] >> 16 != 0);
    entry[1] >> 16
}

#[test]
fn poll_follows_a_pipe_through_its_life() {
    let p = Process::start();
    let [reader, writer] = p.pipe(PipeFlags::empty());
    assert_eq!([events(&p, reader, 5), events(&p, writer, 0)], [0, POLLOUT]);
    let child = p.fork();
    scope(|scope| {
        scope.spawn(move || (nap(), child.write(writer, "x")));
        assert_eq!(events(&p, reader, -1), POLLIN);
    });
    close(&p, writer).unwrap();
    assert_eq!([events(&p, reader, 0), events(&p, writer, -1)], [POLLIN | POLLHUP, POLLNVAL]);
    assert_eq!([p.read(reader, 9).unwrap(), p.read(reader, 9).unwrap()], ["x", ""]);
}

#[test]
fn a_full_pipe_refuses_to_split_a_small_write() {
    let (p, mut unread) = (Process::start(), 0_i32);
    let [reader, writer] = p.pipe(PipeFlags::NONBLOCK);
    assert_eq!(p.read(reader, 1), Err(Errno::EAGAIN));
    assert_eq!(p.write(writer, vec![0; 100_000]), Ok(65536));
    p.read(reader, 10).unwrap();
    assert_eq!(p.write(writer, [0; 11]), Err(Errno::EAGAIN));
    ioctl(&p, reader, arg(FIONREAD), output(&mut unread)).unwrap();
    assert_eq!(unread, 65526);
    let resize = |size: i32| fcntl(&p, writer, arg(F_SETPIPE_SZ), arg(size));
    assert_eq!([resize(1), resize(1 << 21)], [Err(Errno::EBUSY), Err(Errno::EPERM)]);
    assert_eq!(resize(70_000), Ok(1 << 17));
    assert_eq!(p.write(writer, [0; 11]), Ok(11));
}

#[test]
fn small_writes_of_several_writers_never_interleave() {
    const RECORD: usize = 4000;
    let p = Process::start();
    let [reader, writer] = p.pipe(PipeFlags::empty());
    let mut all = String::new();
    scope(|scope| {
        for (letter, p) in [b'a', b'b', b'c'].map(|letter| (letter, p.fork())) {
            let write = move |_| assert_eq!(p.write(writer, [letter; RECORD]), Ok(RECORD));
            scope.spawn(move || (0..200).for_each(write));
        }
        close(&p, writer).unwrap();
        all.extend(
            std::iter::repeat_with(|| p.read(reader, 777).unwrap()).take_while(|s| !s.is_empty()),
        );
    });
    assert_eq!(all.len(), 600 * RECORD);
    assert!(all.as_bytes().chunks(RECORD).all(|record| record == [record[0]; RECORD]));
}

#[test]
fn closing_the_reader_ends_a_blocked_write_with_a_signal() {
    let p = Process::start();
    let [reader, writer] = p.pipe(PipeFlags::empty());
    let child = p.fork();
    close(&p, reader).unwrap();
    scope(|scope| {
        scope.spawn(move || (child.read(reader, 1), nap()));
        assert!(p.write(writer, vec![0; 100_000]).is_ok_and(|count| count < 100_000));
    });
    assert_eq!(p.write(writer, "x"), Err(Errno::EPIPE));
    assert_eq!(*p.thread.signals.lock().unwrap(), [SIGPIPE; 2]);
}

#[test]
fn a_signal_interrupts_each_kind_of_wait() {
    let p = Process::start();
    let [reader, writer] = p.pipe(PipeFlags::empty());
    mknod(&p, text("fifo"), Mode(S_IFIFO | 0o600), 0).unwrap();
    p.sleeper.set_interrupted(true);
    assert_eq!(p.read(reader, 1), Err(Errno::ERESTARTSYS));
    assert_eq!(p.write(writer, vec![0; 100_000]), Ok(65536));
    assert_eq!(p.open("fifo", OpenFlags::RDONLY), Err(Errno::ERESTARTSYS));
    assert_eq!(p.open("fifo", OpenFlags::WRONLY | OpenFlags::NONBLOCK), Err(Errno::ENXIO));
    assert_eq!(ppoll(&p, arg(0), 0, arg(0), input(&5_u64), 8), Err(Errno::ERESTARTNOHAND));
    assert_eq!(p.thread.mask.load(Relaxed), 5);
}

#[test]
fn opening_a_fifo_waits_for_the_other_end() {
    let p = Process::start();
    mknod(&p, text("fifo"), Mode(S_IFIFO | 0o600), 0).unwrap();
    let child = p.fork();
    scope(|scope| {
        scope.spawn(move || {
            (nap(), child.write(child.open("fifo", OpenFlags::WRONLY).unwrap(), "abc"))
        });
        assert_eq!(p.read_file("fifo").unwrap(), "abc");
    });
    let early = p.open("fifo", OpenFlags::NONBLOCK).unwrap();
    assert_eq!(events(&p, early, 0), 0);
    close(&p, p.open("fifo", OpenFlags::WRONLY).unwrap()).unwrap();
    assert_eq!(events(&p, early, 0), POLLHUP);
}

#[test]
fn select_keeps_the_ready_descriptors_and_counts_down_its_timeout() {
    let p = Process::start();
    let ([idle, _], [busy, writer]) = (p.pipe(PipeFlags::empty()), p.pipe(PipeFlags::empty()));
    dup2(&p, busy, Fd(70)).and_then(|_| p.write(writer, "x")).unwrap();
    let (mut reading, mut writing) = ([1_u64 << idle.0, 1 << 6], [1_u64 << writer.0, 0]);
    assert_eq!(select(&p, 71, output(&mut reading), output(&mut writing), arg(0), arg(0)), Ok(2));
    assert_eq!((reading, writing), ([0, 1 << 6], [1 << writer.0, 0]));
    let mut timeout = [0_i64, 2000];
    assert_eq!(select(&p, 1, output(&mut 1_u64), arg(0), arg(0), output(&mut timeout)), Ok(0));
    assert_eq!(timeout, [0, 0]);
    assert_eq!(select(&p, 9, output(&mut 256_u64), arg(0), arg(0), arg(0)), Err(Errno::EBADF));
}

//! Devices, event counters, files in memory, and streams from outside the file system.

use std::sync::{Arc, Mutex};

use bulkhead_vfs::{Backing, FileOperations, OpenFile, Request, Seals, Source};
use linux_raw_sys::general::{F_ADD_SEALS, F_GET_SEALS};

use crate::process::*;

#[test]
fn null_is_empty_zero_is_endless_and_full_is_full() {
    let p = Process::start();
    p.write_file("/dev/null", "lost");
    assert_eq!(p.read_file("/dev/null").unwrap(), "");
    assert_eq!(p.read_file("/dev/zero").unwrap(), "\0".repeat(1 << 16));
    assert_eq!(p.write(p.open("/dev/full", NEW).unwrap(), "x"), Err(Errno::ENOSPC));
    assert_eq!(p.open("/dev/tty", OpenFlags::RDWR), Err(Errno::ENXIO));
    let backing = |path| p.descriptors.get(p.open(path, NEW).unwrap()).unwrap().backing(false);
    assert!(matches!(backing("/dev/zero"), Ok(Backing::Zero)));
    assert!(matches!(backing("/dev/null"), Err(Errno::ENODEV)));
}

#[test]
fn an_event_counter_adds_up_and_a_semaphore_gives_one_at_a_time() {
    let p = Process::start();
    let take = |fd| {
        let mut count = 0_u64;
        read(&p, fd, output(&mut count), 8).map(|_| count)
    };
    let counter = Fd(eventfd2(&p, 2, EventFlags::NONBLOCK).unwrap() as i32);
    assert_eq!(p.write(counter, 3_u64.to_ne_bytes()), Ok(8));
    assert_eq!(p.write(counter, u64::MAX.to_ne_bytes()), Err(Errno::EINVAL));
    assert_eq!(p.write(counter, (u64::MAX - 5).to_ne_bytes()), Err(Errno::EAGAIN));
    assert_eq!([take(counter), take(counter)], [Ok(5), Err(Errno::EAGAIN)]);
    let semaphore = Fd(eventfd2(&p, 2, EventFlags::all()).unwrap() as i32);
    assert_eq!([(); 3].map(|()| take(semaphore)), [Ok(1), Ok(1), Err(Errno::EAGAIN)]);
    assert_eq!(p.link_text("/proc/0"), "anon_inode:[eventfd]");
}

#[test]
fn seals_forbid_changes_once_nothing_maps_the_file_for_writing() {
    let p = Process::start();
    let fd = Fd(memfd_create(&p, text("name"), MemfdFlags::ALLOW_SEALING).unwrap() as i32);
    let seal = |seals: Seals| fcntl(&p, fd, arg(F_ADD_SEALS), arg(seals.bits()));
    p.write(fd, "abc").and_then(|_| seal(Seals::GROW)).unwrap();
    assert_eq!(p.write(fd, "d"), Err(Errno::EPERM));
    let mapping = p.descriptors.get(fd).unwrap().backing(true);
    assert_eq!(seal(Seals::WRITE), Err(Errno::EBUSY));
    drop(mapping);
    seal(Seals::all()).unwrap();
    assert_eq!(pwrite64(&p, fd, input("x"), 1, 0), Err(Errno::EPERM));
    assert_eq!(ftruncate(&p, fd, 0), Err(Errno::EPERM));
    assert_eq!(fcntl(&p, fd, arg(F_GET_SEALS), arg(0)), Ok(Seals::all().bits() as usize));
    assert_eq!(p.link_text("/proc/0"), "/memfd:name (deleted)");
}

#[derive(Default)]
struct Recorder(Mutex<Vec<u8>>);

impl FileOperations for Recorder {
    fn write(&self, _: &mut Request, source: &mut Source) -> Result<(), Errno> {
        let mut bytes = vec![0; source.remaining()];
        source.take(&mut bytes)?;
        self.0.lock().unwrap().extend(bytes);
        Ok(())
    }
}

#[test]
fn any_user_can_reopen_a_stream_and_its_last_close_drops_it() {
    let (p, recorder) = (Process::start().fork_as(7), Arc::new(Recorder::default()));
    let stream = OpenFile::stream(recorder.clone(), OpenFlags::WRONLY);
    let number = stream.status().number;
    p.descriptors.replace(Fd(1), stream, false).unwrap();
    assert_eq!(p.link_text("/proc/1"), format!("pipe:[{number}]"));
    p.write_file("/dev/stdout", "abc");
    assert_eq!(lseek(&p, Fd(1), 0, Whence(0)), Err(Errno::ESPIPE));
    close(&p, Fd(1)).unwrap();
    assert_eq!(*Arc::into_inner(recorder).unwrap().0.lock().unwrap(), b"abc");
}

//! The descriptor table.

use linux_raw_sys::general::{F_DUPFD, F_DUPFD_CLOEXEC, F_GETFL, F_SETFL, O_LARGEFILE, O_NONBLOCK};

use crate::process::*;

#[test]
fn a_new_descriptor_is_the_lowest_free_one_below_the_limit() {
    let p = Process::start();
    let fd = p.open("/data/a", OpenFlags::RDONLY).unwrap();
    for expected in 1..DESCRIPTOR_LIMIT {
        assert_eq!(dup(&p, fd), Ok(expected as usize));
    }
    assert_eq!(p.open("new", NEW), Err(Errno::EMFILE));
    assert_eq!(p.status("new"), Err(Errno::ENOENT));
    [3, 64, 130].into_iter().for_each(|fd| close(&p, Fd(fd)).unwrap());
    assert_eq!(fcntl(&p, fd, arg(F_DUPFD), arg(65)), Ok(130));
    assert_eq!([dup(&p, fd), dup(&p, fd)], [Ok(3), Ok(64)]);
    assert_eq!(fcntl(&p, fd, arg(F_DUPFD), arg(DESCRIPTOR_LIMIT)), Err(Errno::EINVAL));
    assert_eq!(dup2(&p, fd, Fd(-1)), Err(Errno::EBADF));
}

#[test]
fn a_copied_table_shares_positions_and_flags_but_closes_alone() {
    let p = Process::start();
    let fd = p.open("/data/a", OpenFlags::CLOEXEC).unwrap();
    let child = p.fork();
    child.read(fd, 5).unwrap();
    fcntl(&child, fd, arg(F_SETFL), arg(O_NONBLOCK | 2)).unwrap();
    child.descriptors.close_on_exec();
    assert_eq!(child.read(fd, 1), Err(Errno::EBADF));
    assert_eq!(p.read(fd, 3).unwrap(), "the");
    assert_eq!(fcntl(&p, fd, arg(F_GETFL), arg(0)), Ok((O_NONBLOCK | O_LARGEFILE) as usize));
}

#[test]
fn close_range_closes_or_marks_only_its_range() {
    let p = Process::start();
    let fd = p.open("/", OpenFlags::PATH).unwrap();
    (1..6).for_each(|new| assert_eq!(dup2(&p, fd, Fd(new)), Ok(new as usize)));
    fcntl(&p, fd, arg(F_DUPFD_CLOEXEC), arg(100)).unwrap();
    p.descriptors.close_range(4..=u32::MAX);
    p.descriptors.set_range_close_on_exec(1..=2);
    assert_eq!(p.descriptors.numbers().unwrap(), [0, 1, 2, 3].map(Fd));
    p.descriptors.close_on_exec();
    assert_eq!(p.descriptors.numbers().unwrap(), [0, 3].map(Fd));
}

#[test]
fn a_path_descriptor_names_a_file_and_opens_nothing() {
    let p = Process::start();
    let fd = p.open("/bin", OpenFlags::PATH | OpenFlags::RDWR).unwrap();
    assert_eq!(p.read(fd, 1), Err(Errno::EBADF));
    assert_eq!(fchmod(&p, fd, Mode(0)), Err(Errno::EBADF));
    assert_eq!(faccessat(&p, DirFd(fd.0), text("tool"), Access::EXECUTE), Ok(()));
}

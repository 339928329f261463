//! Read-only mounts, and tmpfs with its options.

use bulkhead_abi::launch::Tmpfs;
use bulkhead_vfs::{Capacity, Device, MountFlags, NewNode, Setup};

use crate::process::*;

const PAGE: usize = 4096;

fn read_only() -> Process {
    Process::with(Setup { read_only: true, ..setup(image().leak()) }).unwrap()
}

fn with_tmpfs(paths: &[&str], size: usize, flags: MountFlags) -> Result<Process, Errno> {
    let options = Tmpfs { size: size as u64, mode: 0o1770, flags: flags.bits(), uid: 7, gid: 8 };
    let tmpfs: Vec<_> = paths.iter().map(|path| (path.as_bytes(), options)).collect();
    Process::with(Setup { tmpfs: &tmpfs, ..setup(image().leak()) })
}

fn capacity(p: &Process, path: &str) -> Capacity {
    let location = p.resolve(DirFd::CWD, path.as_bytes(), AtFlags::empty()).unwrap();
    location.file_system_status(&p.view).unwrap().capacity
}

#[test]
fn a_read_only_root_refuses_every_change() {
    let p = read_only();
    let results = [
        p.open("/tmp/new", NEW).map(drop),
        p.open("/tmp", OpenFlags::TMPFILE | OpenFlags::RDWR).map(drop),
        p.open("/data/a", OpenFlags::WRONLY).map(drop),
        p.open("/etc/hosts", OpenFlags::TRUNC).map(drop),
        p.mkdir("/new"),
        symlink(&p, text("a"), text("/new")),
        link(&p, text("/data/a"), text("/new")),
        unlink(&p, text("/missing")),
        rmdir(&p, text("/tmp")),
        rename(&p, text("/data"), text("/new")),
        chmod(&p, text("/data"), Mode(0)),
        chown(&p, text("/data"), 1, 1),
        utimes(&p, text("/data"), arg(0)),
        truncate(&p, text("/data/a"), 0),
        removexattr(&p, text("/data/b"), text("user.label")),
        access(&p, text("/data"), Access::WRITE),
    ];
    assert_eq!(results, [Err(Errno::EROFS); 16]);
    assert_eq!(p.mkdir("/data"), Err(Errno::EEXIST));
    assert!(p.open("/data/a", OpenFlags::CREAT).is_ok());
}

#[test]
fn a_read_only_root_leaves_dev_and_the_personality_free() {
    let p = read_only();
    p.write_file("/dev/new", "x");
    p.write_file("/dev/shm/new", "x");
    p.make_directories(b"/bin/work/here", Mode(0o755)).unwrap();
    assert_eq!(p.listing("/usr/bin/work"), "here");
    assert_eq!(p.mkdir("/bin/work/there"), Err(Errno::EROFS));
}

#[test]
fn mounts_are_listed_with_their_options() {
    let p = with_tmpfs(&["/a/b c", "/a"], 5000, MountFlags::RDONLY | MountFlags::NODEV).unwrap();
    let mounts = p.read_file("/proc/mounts").unwrap();
    for line in [
        "tmpfs /a tmpfs ro,nodev,relatime,size=8k 0 0",
        "tmpfs /a/b\\040c tmpfs ro,nodev,relatime,size=8k 0 0",
        "tmpfs /dev/shm tmpfs rw,nosuid,nodev,noexec,relatime,size=65536k 0 0",
    ] {
        assert!(mounts.lines().any(|listed| listed == line), "{mounts}");
    }
    let status = p.status("/a/b c").unwrap();
    assert_eq!((status.mode, status.uid, status.gid), (0o41770, 7, 8));
    assert!(read_only().read_file("/proc/mounts").unwrap().starts_with("overlay / overlay ro,"));
}

#[test]
fn a_mount_point_is_a_folder_other_than_the_root() {
    let error = |path| with_tmpfs(&[path], 0, MountFlags::empty()).err();
    assert_eq!(error("/data/a"), Some(Errno::ENOTDIR));
    assert_eq!(error("/data/.."), Some(Errno::EINVAL));
    let p = with_tmpfs(&["/bin", "/etc"], 0, MountFlags::empty()).unwrap();
    assert_eq!(p.listing("/usr/bin"), "");
    assert_eq!(p.listing("/etc"), "hostname hosts mtab resolv.conf");
}

#[test]
fn a_full_tmpfs_cuts_a_write_short_and_has_room_again_once_files_go() {
    let p = with_tmpfs(&["/t"], 4 * PAGE, MountFlags::empty()).unwrap();
    let fd = p.open("/t/file", NEW).unwrap();
    assert_eq!(p.write(fd, "x"), Ok(1));
    assert_eq!(p.write(fd, [1; 5 * PAGE]), Ok(4 * PAGE - 1));
    assert_eq!(p.write(fd, "x"), Err(Errno::ENOSPC));
    assert_eq!(pwrite64(&p, fd, input(&[2u8; 2 * PAGE]), 2 * PAGE, 5), Ok(2 * PAGE));
    assert_eq!(capacity(&p, "/t"), Capacity { total: 4 * PAGE as u64, free: 0 });
    ftruncate(&p, fd, PAGE as i64).unwrap();
    assert_eq!(capacity(&p, "/t").free, 3 * PAGE as u64);
    unlink(&p, text("/t/file")).unwrap();
    assert_eq!(capacity(&p, "/t").free, 3 * PAGE as u64);
    close(&p, fd).unwrap();
    assert_eq!(capacity(&p, "/t").free, 4 * PAGE as u64);
}

#[test]
fn holes_take_no_room_until_they_are_filled() {
    let p = with_tmpfs(&["/t"], 2 * PAGE, MountFlags::empty()).unwrap();
    let fd = p.open("/t/file", NEW).unwrap();
    assert_eq!(fallocate(&p, fd, arg(0), 0, 3 * PAGE as i64), Err(Errno::ENOSPC));
    ftruncate(&p, fd, 100 * PAGE as i64).unwrap();
    assert_eq!(pwrite64(&p, fd, input(b"x"), 1, PAGE as i64), Ok(1));
    assert_eq!(p.write(fd, [1; 3 * PAGE]), Ok(2 * PAGE));
}

#[test]
fn noexec_nosuid_and_nodev_are_obeyed() {
    for flags in [MountFlags::empty(), MountFlags::all() - MountFlags::RDONLY] {
        let p = with_tmpfs(&["/t"], 0, flags).unwrap();
        p.write_file("/t/tool", "#!");
        chmod(&p, text("/t/tool"), Mode(0o6755)).unwrap();
        let null = NewNode::CharacterDevice(Device { major: 1, minor: 3 });
        p.create(DirFd::CWD, b"/t/null", null, Mode(0o666)).unwrap();
        let refusal = (!flags.is_empty()).then_some(Errno::EACCES);
        assert_eq!(p.open_executable(DirFd::CWD, b"/t/tool", AtFlags::empty()).err(), refusal);
        assert_eq!(p.open("/t/null", OpenFlags::RDWR).err(), refusal);
        let tool = p.resolve(DirFd::CWD, b"/t/tool", AtFlags::empty()).unwrap();
        assert_eq!(tool.status_as_program().mode & 0o6000 == 0, refusal.is_some());
    }
}

#[test]
fn files_leave_the_last_memory_to_programs() {
    let capacity = || Capacity { total: 64 << 20, free: (2 << 20) + PAGE as u64 };
    let p = Process::with(Setup { capacity, ..setup(image().leak()) }).unwrap();
    let fd = p.open("/file", NEW).unwrap();
    assert_eq!(self::capacity(&p, "/").free, PAGE as u64);
    assert_eq!(fallocate(&p, fd, arg(0), 0, 2 * PAGE as i64), Err(Errno::ENOSPC));
    assert_eq!(p.write(fd, [1; 3 * PAGE]), Ok(PAGE));
}

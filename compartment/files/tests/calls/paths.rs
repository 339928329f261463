//! Path resolution.

use crate::process::*;

#[test]
fn a_bad_path_gives_its_reason() {
    let p = Process::start();
    for (path, flags, errno) in [
        ("", OpenFlags::RDONLY, Errno::ENOENT),
        ("missing/../../data/a", OpenFlags::RDONLY, Errno::ENOENT),
        ("/data/a/", OpenFlags::RDONLY, Errno::ENOTDIR),
        ("/data/a/..", OpenFlags::RDONLY, Errno::ENOTDIR),
        ("/data/a", OpenFlags::DIRECTORY, Errno::ENOTDIR),
        ("/data", OpenFlags::WRONLY, Errno::EISDIR),
        ("new/", NEW, Errno::EISDIR),
        ("/bin", OpenFlags::NOFOLLOW, Errno::ELOOP),
        ("/proc/new", NEW, Errno::ENOENT),
        ("/proc/mounts", OpenFlags::WRONLY, Errno::EACCES),
        (&"n".repeat(256), NEW, Errno::ENAMETOOLONG),
        (&"./".repeat(2048), OpenFlags::RDONLY, Errno::ENAMETOOLONG),
    ] {
        assert_eq!(p.open(path, flags), Err(errno), "{path}");
    }
    assert_eq!(open(&p, arg(-8), OpenFlags::RDONLY, Mode(0)), Err(Errno::EFAULT));
}

#[test]
fn dot_dot_crosses_mounts_and_stops_at_the_root() {
    let p = Process::start();
    assert_eq!(p.read_file("/../dev/shm/../..//proc/self/../.././data/a").unwrap(), ORIGINAL);
    chdir(&p, text("/dev/shm")).unwrap();
    assert_eq!(p.read_file("/proc/cwd").unwrap(), "/dev/shm");
}

#[test]
fn links_nest_forty_deep_and_no_deeper() {
    let p = Process::start();
    p.make_directories("d/".repeat(41).as_bytes(), Mode(0o755)).unwrap();
    symlink(&p, text("/tmp/d"), text("1")).unwrap();
    for depth in 2..=41 {
        symlink(&p, text(&format!("{}/d", depth - 1)), text(&depth.to_string())).unwrap();
    }
    assert_eq!(p.status("40/."), p.status(&"d/".repeat(40)));
    assert_eq!(p.status("41/."), Err(Errno::ELOOP));
}

#[test]
fn a_slash_at_the_end_of_a_target_demands_a_directory() {
    let p = Process::start();
    symlink(&p, text("/data/a/"), text("link")).unwrap();
    assert_eq!(p.read_file("link"), Err(Errno::ENOTDIR));
}

#[test]
fn creating_through_a_dangling_link_makes_its_target() {
    let p = Process::start();
    symlink(&p, text("second"), text("first")).unwrap();
    symlink(&p, text("/dev/shm/target"), text("second")).unwrap();
    assert_eq!(p.open("first", NEW | OpenFlags::EXCL), Err(Errno::EEXIST));
    p.write_file("first", "abc");
    assert_eq!(p.read_file("/dev/shm/target").unwrap(), "abc");
}

#[test]
fn chroot_confines_dot_dot_and_absolute_links() {
    let p = Process::start();
    symlink(&p, text("/a"), text("/data/link")).unwrap();
    assert_eq!(chroot(&p.fork_as(7), text("/data")), Err(Errno::EPERM));
    chroot(&p, text("/data")).unwrap();
    assert_eq!(p.view.working_directory_path().unwrap(), b"(unreachable)/tmp");
    assert_eq!(p.read_file("/../../link").unwrap(), ORIGINAL);
    assert_eq!(p.status("/../usr"), Err(Errno::ENOENT));
}

#[test]
fn a_magic_link_reaches_a_deleted_file() {
    let p = Process::start();
    p.write(p.open("file", NEW).unwrap(), "abc").unwrap();
    unlink(&p, text("file")).unwrap();
    assert_eq!(p.link_text("/dev/fd/0"), "/tmp/file (deleted)");
    assert_eq!(p.read_file("/dev/stdin").unwrap(), "abc");
    let revive = linkat(&p, arg(0), text(""), DirFd::CWD, text("again"), AtFlags::EMPTY_PATH);
    assert_eq!(revive, Err(Errno::ENOENT));
}

#[test]
fn synthetic_text_is_kept_between_reads_until_it_is_rewound() {
    let p = Process::start();
    let fd = p.open("/proc/cwd", OpenFlags::RDONLY).unwrap();
    assert_eq!(p.read(fd, 2).unwrap(), "/t");
    chdir(&p, text("/data")).unwrap();
    assert_eq!(p.read(fd, 9).unwrap(), "mp");
    lseek(&p, fd, 0, Whence(0)).unwrap();
    assert_eq!(p.read(fd, 9).unwrap(), "/data");
    assert!(
        p.read_file("/proc/mounts")
            .unwrap()
            .contains("\nproc /proc proc rw,nosuid,nodev,noexec,relatime 0 0\n")
    );
}

#[test]
fn long_chains_of_removed_directories_and_magic_links_are_dropped_on_a_small_stack() {
    const DEPTH: usize = 20_000;
    let run = || {
        let p = Process::start();
        for _ in 0..DEPTH {
            p.mkdir("d").and_then(|()| chdir(&p, text("d"))).unwrap();
        }
        let deepest = p.open(".", OpenFlags::PATH).unwrap();
        for _ in 0..DEPTH {
            chdir(&p, text("..")).and_then(|()| rmdir(&p, text("d"))).unwrap();
        }
        dup2(&p, p.open("/", OpenFlags::PATH).unwrap(), deepest).unwrap();
        for _ in 0..DEPTH {
            let link = p.open("/proc/0", OpenFlags::PATH | OpenFlags::NOFOLLOW).unwrap();
            dup2(&p, link, deepest).and_then(|_| close(&p, link)).unwrap();
        }
        close(&p, deepest).map(|()| p.listing("/tmp"))
    };
    let thread = std::thread::Builder::new().stack_size(128 * 1024).spawn(run).unwrap();
    assert_eq!(thread.join().unwrap().unwrap(), "");
}

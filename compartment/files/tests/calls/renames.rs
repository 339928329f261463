//! rename(2).

use crate::process::*;

fn rename_with(p: &Process, old: &str, new: &str, flags: RenameFlags) -> Result<(), Errno> {
    renameat2(p, DirFd::CWD, text(old), DirFd::CWD, text(new), flags)
}

#[test]
fn an_image_directory_takes_its_files_and_its_users_along() {
    let p = Process::start();
    chdir(&p, text("/data/inner")).unwrap();
    rename(&p, text("/data"), text("/tmp/moved")).unwrap();
    assert_eq!(p.status("/data"), Err(Errno::ENOENT));
    assert_eq!(p.read_file("/tmp/moved/inner/c").unwrap(), ORIGINAL);
    assert_eq!(p.read_file("/proc/cwd").unwrap(), "/tmp/moved/inner");
    assert_eq!(p.status("../..").map(|tmp| tmp.links), Ok(3));
}

#[test]
fn a_rename_that_would_break_the_tree_is_refused() {
    let (p, plain) = (Process::start(), RenameFlags::empty());
    for (old, new, flags, errno) in [
        ("/data", "/data/inner/deeper", plain, Errno::EINVAL),
        ("/data/inner/c", "/data", plain, Errno::ENOTEMPTY),
        ("/data/inner", "/data", RenameFlags::EXCHANGE, Errno::EINVAL),
        ("/data/a", "/tmp", plain, Errno::EISDIR),
        ("/tmp", "/data/a", plain, Errno::ENOTDIR),
        ("/data/a", "/new/", plain, Errno::ENOTDIR),
        ("/tmp", "/usr", plain, Errno::ENOTEMPTY),
        ("/dev", "/other", plain, Errno::EBUSY),
        ("/tmp", "/proc", plain, Errno::EBUSY),
        ("/data/.", "/other", plain, Errno::EBUSY),
        ("/data/a", "/dev/shm/a", plain, Errno::EXDEV),
        ("/data/a", "/data/b", RenameFlags::NOREPLACE, Errno::EEXIST),
        ("/data/a", "/new", RenameFlags::EXCHANGE, Errno::ENOENT),
        ("/data/a", "/data/b", RenameFlags::all(), Errno::EINVAL),
    ] {
        assert_eq!(rename_with(&p, old, new, flags), Err(errno), "{old} to {new}");
    }
}

#[test]
fn renaming_a_file_onto_its_other_name_does_nothing() {
    let p = Process::start();
    rename(&p, text("/data/a"), text("/usr/a-too")).unwrap();
    assert_eq!(p.status("/data/a").unwrap().links, 2);
}

#[test]
fn an_exchange_swaps_a_file_and_a_directory() {
    let p = Process::start();
    p.write_file("file", "abc");
    rename_with(&p, "file", "/data/inner", RenameFlags::EXCHANGE).unwrap();
    assert_eq!(p.read_file("/data/inner").unwrap(), "abc");
    assert_eq!(p.read_file("file/../file/c").unwrap(), ORIGINAL);
    assert_eq!(["/tmp", "/data"].map(|path| p.status(path).unwrap().links), [3, 2]);
}

#[test]
fn racing_renames_and_removals_neither_deadlock_nor_lose_a_directory() {
    let p = Process::start();
    p.make_directories(b"a/kept", Mode(0o755)).and_then(|()| p.mkdir("b")).unwrap();
    std::thread::scope(|scope| {
        for (home, away) in [("a", "b/a"), ("b", "a/b")] {
            let p = p.fork();
            scope.spawn(move || {
                for _ in 0..5000 {
                    assert!(rmdir(&p, text("a")).is_err());
                    if rename(&p, text(home), text(away)).is_ok() {
                        rename(&p, text(away), text(home)).unwrap();
                    }
                }
            });
        }
    });
    assert_eq!((p.listing("."), p.listing("a")), ("a b".into(), "kept".into()));
}

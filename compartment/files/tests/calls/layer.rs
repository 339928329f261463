//! The writable layer over the image, and the tree that a compartment starts with.

use bulkhead_vfs::Backing;

use crate::process::*;

#[test]
fn the_initial_tree_adds_what_a_container_expects() {
    let p = Process::start();
    assert_eq!(p.listing("/"), "bin data dev etc proc tmp usr");
    assert_eq!(p.status("/").unwrap().links, 8);
    assert_eq!(p.status("/tmp").unwrap().mode, 0o41777);
    assert_eq!(
        p.listing("/dev"),
        "fd full fuse null ptmx pts random shm stderr stdin stdout tty urandom zero"
    );
    assert_eq!(p.listing("/etc"), "hostname hosts mtab resolv.conf");
    assert_eq!(p.read_file("/etc/hostname").unwrap(), "box\n");
    assert!(p.read_file("/etc/hosts").unwrap().ends_with("\tbox\n"));
}

#[test]
fn a_change_reaches_earlier_readers_and_other_links_but_no_other_compartment() {
    let image = &*image().leak();
    let (p, other) = (Process::on(image).unwrap(), Process::on(image).unwrap());
    let before = p.status("/data/a").unwrap();
    let reader = p.open("/data/a", OpenFlags::RDONLY).unwrap();
    p.write(p.open("/data/a", OpenFlags::WRONLY).unwrap(), "FROM").unwrap();
    assert_eq!(p.read(reader, 99).unwrap(), "FROM the image");
    unlink(&p, text("/data/a")).unwrap();
    assert_eq!(p.read_file("/usr/a-too").unwrap(), "FROM the image");
    let after = p.status("/usr/a-too").unwrap();
    assert_eq!((before.links, after.links, after.number), (2, 1, before.number));
    assert_eq!(other.read_file("/data/a").unwrap(), ORIGINAL);
}

#[test]
fn only_a_change_of_contents_copies_a_file_up() {
    let image = &*image().leak();
    let p = Process::on(image).unwrap();
    let file = p.descriptors.get(p.open("/data/b", OpenFlags::RDWR).unwrap()).unwrap();
    chmod(&p, text("/data/b"), Mode(0o600)).unwrap();
    rename(&p, text("/data/b"), text("/b")).unwrap();
    let Ok(Backing::Image { offset, size, .. }) = file.backing(false) else { panic!("copied up") };
    assert_eq!(&image[offset as usize..][..size as usize], ORIGINAL.as_bytes());
    let Ok(Backing::Pages(pages)) = file.backing(true) else { panic!("not copied up") };
    pages.write(0, b"F").unwrap();
    assert_eq!(p.read_file("/b").unwrap(), "From the image");
}

#[test]
fn truncation_does_not_uncover_the_original() {
    let p = Process::start();
    truncate(&p, text("/data/b"), 4).unwrap();
    truncate(&p, text("/data/b"), 6).unwrap();
    assert_eq!(p.read_file("/data/b").unwrap(), "from\0\0");
}

#[test]
fn a_directory_made_again_does_not_show_the_image() {
    let p = Process::start();
    assert_eq!(rmdir(&p, text("/data/inner")), Err(Errno::ENOTEMPTY));
    unlink(&p, text("/data/inner/c")).unwrap();
    rmdir(&p, text("/data/inner")).unwrap();
    assert_eq!(p.status("/data").unwrap().links, 2);
    p.mkdir("/data/inner").unwrap();
    assert_eq!(p.listing("/data/inner"), "");
    assert_eq!(p.listing("/data"), "a b inner");
}

#[test]
fn a_program_needs_only_execute_permission_to_be_run() {
    let user = Process::start().fork_as(7);
    let run = |path: &str, flags| user.open_executable(DirFd::CWD, path.as_bytes(), flags);
    let mut start = [0; 8];
    assert_eq!(run("/bin/tool", AtFlags::empty()).unwrap().read_at(1, &mut start), Ok(1));
    assert_eq!(start[0], b'!');
    assert_eq!(user.read_file("/bin/tool"), Err(Errno::EACCES));
    assert_eq!(run("/data/a", AtFlags::empty()).err(), Some(Errno::EACCES));
    assert_eq!(run("/data", AtFlags::empty()).err(), Some(Errno::EACCES));
    assert_eq!(run("/bin", AtFlags::SYMLINK_NOFOLLOW).err(), Some(Errno::ELOOP));
}

#[test]
fn a_corrupt_image_gives_errors_and_no_panic() {
    let sound = image();
    let metadata_size = bulkhead_image::Image::open(&sound).unwrap().metadata_size() as usize;
    let used = sound[..metadata_size].iter().rposition(|&byte| byte != 0).unwrap();
    let mut failures = 0;
    for (index, value) in (0..=used).flat_map(|index| [(index, 0), (index, 1), (index, 0xff)]) {
        let mut bytes = sound.clone();
        bytes[index] = value;
        let Ok(p) = Process::on(bytes.leak()) else { continue };
        for path in ["/etc/hosts", "/bin/tool", "/usr/a-too", "/data/b", "/data/inner", "/data"] {
            let results = [
                p.open(path, OpenFlags::RDONLY).and_then(|fd| p.next_names(fd, 999)).map(drop),
                p.open(path, OpenFlags::RDWR).and_then(|fd| p.write(fd, "x")).map(drop),
                listxattr(&p, text(path), arg(0), 0).map(drop),
                p.status(path).map(drop),
                rename(&p, text(path), text("/data/a")),
                rmdir(&p, text(path)),
            ];
            failures += results.iter().filter(|result| **result == Err(Errno::EIO)).count();
        }
    }
    assert_ne!(failures, 0);
}

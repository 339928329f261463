//! Importing folders.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use bulkhead_image::Timestamp;
use bulkhead_images::{Error, Source, Stage, Store, StoredImage};
use rustix::fs::{CWD, FileType, Mode, XattrFlags};
use tempfile::TempDir;

use crate::support::{Home, Hook, assert_refused, inode, listing};

fn import(store: &Store, path: &Path) -> Result<StoredImage, Error> {
    store.import(Source::Path(path), &"a".parse().unwrap(), &mut ())
}

#[test]
fn a_folder_is_imported_as_it_is() {
    let root = TempDir::new().unwrap();
    let at = |path: &str| root.path().join(path);
    fs::create_dir(at("bin")).unwrap();
    fs::write(at("bin/su"), "1").unwrap();
    fs::write(at(".wh.bin"), "").unwrap();
    fs::hard_link(at("bin/su"), at("same")).unwrap();
    symlink("/etc", at("outside")).unwrap();
    rustix::fs::mknodat(CWD, at("fifo"), FileType::Fifo, Mode::RUSR, 0).unwrap();
    let has_xattrs = rustix::fs::setxattr(at("same"), "user.a", b"b", XattrFlags::empty()).is_ok();
    let file = File::open(at("bin/su")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::new(5, 6)).unwrap();
    file.set_permissions(Permissions::from_mode(0o4711)).unwrap();

    let image = import(&Home::new().store, root.path()).unwrap();
    assert_eq!(
        listing(&image),
        [".wh.bin=", "bin/", "bin/su=1", "fifo!", "outside->/etc", "same=1"]
    );
    let su = inode(&image, "bin/su");
    assert_eq!((su.mode(), su.number()), (0o104711, inode(&image, "same").number()));
    assert_eq!(su.mtime(), Timestamp { seconds: 5, nanoseconds: 6 });
    assert_eq!(su.xattr(b"user.a"), has_xattrs.then_some(&b"b"[..]));
}

#[test]
fn the_id_changes_only_with_the_files() {
    let (home, root) = (Home::new(), TempDir::new().unwrap());
    let first = import(&home.store, root.path()).unwrap().id();
    assert_eq!(import(&home.store, root.path()).unwrap().id(), first);
    fs::write(root.path().join("a"), "").unwrap();
    assert_ne!(import(&home.store, root.path()).unwrap().id(), first);
}

#[test]
fn a_home_inside_the_folder_is_left_empty() {
    let root = TempDir::new().unwrap();
    let store = Store::open(&root.path().join("home")).unwrap();
    assert_eq!(listing(&import(&store, root.path()).unwrap()), ["home/"]);
}

#[test]
fn a_missing_source_is_named() {
    let home = Home::new();
    assert_refused(import(&home.store, &home.path().join("absent")), "absent\": No such file");
}

#[test]
fn progress_counts_every_byte_read_and_written() {
    let root = TempDir::new().unwrap();
    fs::write(root.path().join("a"), vec![1; 700_000]).unwrap();
    let mut counts = [0, 0];
    let mut hook = Hook(None, |stage, bytes| counts[usize::from(stage == Stage::Writing)] += bytes);
    Home::new().store.import(Source::Path(root.path()), &"a".parse().unwrap(), &mut hook).unwrap();
    assert_eq!(counts, [700_000, 700_000]);
}

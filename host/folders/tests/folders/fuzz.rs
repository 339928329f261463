//! Any requests from two clients of one folder, of which one may only read.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use bulkhead_abi::fuse::Operation::{Synchronise, SynchroniseAll, SynchroniseDirectory};
use bulkhead_folders::Folder;
use bulkhead_fuzz::Case;
use bulkhead_fuzz::fuse::{Client, operations};

use crate::setting::{Place, chmod};

/// Whatever changes a file changes one of these.
fn stamp(path: &Path) -> impl PartialEq + use<> {
    let file = fs::symlink_metadata(path).unwrap();
    (file.ctime(), file.ctime_nsec(), file.mode(), file.nlink(), file.len())
}

fn tree(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    let beneath = entries.flat_map(|entry| match entry.file_type().unwrap().is_dir() {
        true => tree(&entry.path()),
        false => vec![entry.path()],
    });
    beneath.chain([folder.into()]).filter(|path| fs::symlink_metadata(path).is_ok()).collect()
}

fn play(case: &mut Case, operations: &[bulkhead_abi::fuse::Operation]) {
    let (place, writer) = Place::new();
    symlink("../outside", place.at("link")).unwrap();
    let reader = Folder::open(&place.at(""), true).unwrap();
    let mut clients = [writer.0, reader].map(|folder| (folder, Client::default()));
    let outside = || ["..", "", "file"].map(|path| stamp(&place.outside(path)));
    let inside = || tree(&place.at("")).iter().map(|path| stamp(path)).collect::<Vec<_>>();
    let untouched = outside();
    for _ in 0..case.usize(100..600) {
        let (is_reader, operation) = (case.one_in(6), case.pick(operations));
        let (folder, client) = &mut clients[usize::from(is_reader)];
        let (request, mut reply) = (client.request(case, operation), Vec::new());
        let before = is_reader.then(inside);
        folder.serve(&request, &mut reply);
        client.hear(case, &request, &reply);
        assert!(outside() == untouched, "{operation:?} reached outside");
        assert!(before == is_reader.then(inside), "a reader's {operation:?} changed something");
        assert!(!reply.ends_with(crate::setting::DECOY), "{operation:?} read outside");
    }
    place.assert_outside_untouched();
    for path in tree(&place.at("")) {
        let made = fs::symlink_metadata(&path).unwrap();
        assert!(made.is_file() || made.is_dir() || made.is_symlink(), "{path:?}");
        assert_eq!(made.mode() & 0o7000, 0, "{path:?}");
        if made.is_dir() {
            chmod(path, 0o700);
        }
    }
}

#[test]
fn nothing_outside_is_reached_and_a_reader_changes_nothing() {
    let mut operations = operations();
    // These would only wait for the disk.
    operations.retain(|it| ![Synchronise, SynchroniseDirectory, SynchroniseAll].contains(it));
    bulkhead_fuzz::run(8, |case| play(case, &operations)).assert_depth(25, 24);
}

//! Tars of any entries, mutated and compressed.

use std::collections::BTreeMap;
use std::io::{self, Read};

use bulkhead_fuzz::{Case, tar};
use bulkhead_image::{Image, InodeNumber};
use bulkhead_images::{Ending, Selection, Source, TarKind, TarReader};

use crate::support::{Home, gzip, zstd};

/// Files of more than this are all holes, and only slow to hash.
const LARGE: u64 = 1 << 20;

fn mutated(case: &mut Case) -> Vec<u8> {
    let mut bytes = tar::archive(case);
    (0..case.pick(&[0, 0, 1, 2, 6])).for_each(|_| tar::mutate(case, &mut bytes));
    bytes
}

/// Returns the size of the largest file so far, and whether the archive was whole.
fn read_all(bytes: &[u8], ending: Ending) -> (u64, bool) {
    let (mut reader, mut largest) = (TarReader::new(bytes, ending), 0);
    for _ in 0..=bytes.len() / 512 + 1 {
        let entry = match reader.next_entry() {
            Ok(Some(entry)) => entry,
            end => return (largest, end.is_ok()),
        };
        assert!(entry.attributes.mtime.nanoseconds < 1_000_000_000);
        let size = if let TarKind::File { size } = entry.kind { size } else { 0 };
        largest = largest.max(size);
        match io::copy(&mut reader.by_ref().take(LARGE), &mut io::sink()) {
            Ok(count) => assert_eq!(count, size.min(LARGE)),
            Err(_) => return (largest, false),
        }
    }
    panic!("more entries than blocks");
}

fn assert_is_a_tree(image: Image) {
    let (mut links, mut pending) = (BTreeMap::from([(InodeNumber::ROOT.0, 2)]), vec![image.root()]);
    while let Some(folder) = pending.pop() {
        for entry in folder.directory().unwrap().entries() {
            assert!(![&b""[..], b".", b".."].contains(&entry.name), "{entry:?}");
            assert!(!entry.name.contains(&b'/') && !entry.name.contains(&0), "{entry:?}");
            let inode = image.inode(entry.inode).unwrap();
            assert_eq!(
                (folder.lookup(entry.name), inode.file_type()),
                (Some(entry), entry.file_type)
            );
            *links.entry(entry.inode.0).or_default() += 1;
            if let Some(directory) = inode.directory() {
                assert_eq!(
                    (directory.parent(), links.insert(entry.inode.0, 2)),
                    (folder.number(), Some(1))
                );
                *links.entry(folder.number().0).or_default() += 1;
                pending.push(inode);
            }
        }
    }
    assert_eq!(links.len(), image.inode_count() as usize);
    for (number, count) in links {
        assert_eq!(image.inode(InodeNumber(number)).unwrap().nlink(), count);
    }
}

#[test]
fn the_reader_gives_each_file_its_size_or_an_error() {
    let tally = bulkhead_fuzz::run(600, |case| {
        let ending = case.pick(&[Ending::Marked, Ending::MayBeAbrupt]);
        let (_, is_whole) = read_all(&mutated(case), ending);
        case.count("read", is_whole);
    });
    tally.assert_depth(25, 1);
}

#[test]
fn an_import_leaves_nothing_or_a_tree_that_survives_saving() {
    let tally = bulkhead_fuzz::run(30, |case| {
        let (home, bytes) = (Home::new(), mutated(case));
        if read_all(&bytes, Ending::Marked).0 > LARGE {
            return;
        }
        let mut archive = case.pick(&[<[u8]>::to_vec, <[u8]>::to_vec, gzip, zstd])(&bytes);
        if archive != bytes && case.bool() {
            case.mutate(&mut archive);
        }
        let imported = home.import("a", &archive);
        case.count("import", imported.is_ok());
        let Ok(image) = imported else { return assert!(home.files().is_empty()) };
        assert_is_a_tree(image.files());

        let (mut saved, other) = (Vec::new(), Home::new());
        Selection::new(&home.store, &["a"]).unwrap().save(&mut saved, &mut ()).unwrap();
        let loaded = other.store.load(Source::Stream(&mut &saved[..]), &mut ()).unwrap();
        assert!(loaded[0].files().bytes() == image.files().bytes(), "saving changed it");
    });
    tally.assert_depth(5, 1);
}

//! Images of any shape, with their metadata changed field by field.

use bulkhead_fuzz::Case;

use super::*;

fn any_image(case: &mut Case) -> Vec<u8> {
    let builder = (0..case.usize(1..30)).fold(Builder::new(), |builder, number| {
        let folder = case.pick(&["", "", "A/", "A/B/", "C/"]);
        let path = format!("{folder}{number}{}", "n".repeat(case.pick(&[0, 3, 7, 8, 20, 250])));
        let xattrs = (0..case.u8(..3)).map(|it| (vec![b'a' + it], vec![it; 9])).collect();
        let attributes = Attributes { xattrs, ..0o644.into() };
        match case.u8(..5) {
            0 => builder.symlink(&path, "A/B"),
            1 => builder.directory(&path, attributes),
            2 => builder.node(&path, 0o666, Body::BlockDevice(Device { major: 1, minor: 3 })),
            _ => builder.file(&path, attributes, vec![7; case.pick(&[0, 1, 4096, 4097])]),
        }
    });
    builder.build().unwrap()
}

fn read_all(case: &mut Case, image: Image) {
    let whole = image.bytes().as_ptr_range();
    let is_inside =
        |part: &[u8]| whole.start <= part.as_ptr() && part.as_ptr_range().end <= whole.end;
    assert!(image.size().is_multiple_of(PAGE_SIZE) && image.metadata_size() <= image.size());
    assert_eq!(image.root().file_type(), FileType::Directory);
    for inode in (0..=image.inode_count()).filter_map(|number| image.inode(InodeNumber(number))) {
        assert_eq!(FileType::from_mode(inode.mode()), Some(inode.file_type()));
        assert!(inode.mtime().nanoseconds < 1_000_000_000);
        inode.rdev().encoded();
        for body in [inode.data(), inode.symlink_target()].into_iter().flatten() {
            assert!(is_inside(body) && body.len() as u64 == inode.size());
        }
        if let Some(offset) = inode.data_offset() {
            let end = (offset + inode.size()).next_multiple_of(PAGE_SIZE);
            assert!(offset.is_multiple_of(PAGE_SIZE) && end <= image.size());
        }
        for (count, xattr) in inode.xattrs().enumerate() {
            assert!(is_inside(xattr.name) && is_inside(xattr.value) && count < image.bytes().len());
        }
        for entry in inode.directory().into_iter().flat_map(|directory| directory.entries()) {
            let found = inode.lookup(entry.name);
            assert!(
                is_inside(entry.name) && found.is_none_or(|it| it.name.len() == entry.name.len())
            );
            case.count("lookup", found == Some(entry));
        }
    }
}

#[test]
fn a_mutated_image_gives_only_its_own_bytes() {
    let tally = bulkhead_fuzz::run(60, |case| {
        let sound = any_image(case);
        let metadata = Image::open(&sound).unwrap().metadata_size() as usize;
        for _ in 0..20 {
            // It may be followed by another's, in the window.
            let mut bytes = [&sound[..], &[0xee; 4096]].concat();
            for _ in 0..case.pick(&[1, 2, 8, 40]) {
                let end = case.pick(&[128, metadata / 2, metadata, metadata, metadata]);
                case.mutate(&mut bytes[..end]);
            }
            let image = Image::open(&bytes);
            case.count("open", image.is_ok());
            image.into_iter().for_each(|image| read_all(case, image));
        }
    });
    tally.assert_depth(50, 2);
}

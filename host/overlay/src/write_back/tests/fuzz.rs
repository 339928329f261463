//! Several layers of any entries, one after the other on the same root.

use std::os::unix::fs::FileTypeExt;

use super::*;

/// Returns the bytes that the files take.
fn inspect(path: &Path) -> u64 {
    let Ok(file) = fs::symlink_metadata(path) else { return 0 };
    assert!(!file.file_type().is_char_device() && !file.file_type().is_block_device(), "{path:?}");
    assert!(!path.file_name().unwrap().as_encoded_bytes().starts_with(b".bulkhead-"), "{path:?}");
    if !file.is_dir() {
        return file.blocks() * 512 / file.nlink();
    }
    let marks = File::open(path).and_then(|it| crate::xattrs::get(&it, "trusted.overlay.opaque"));
    assert_eq!(marks.unwrap_or_default(), None, "{path:?}");
    fs::read_dir(path).into_iter().flatten().map(|entry| inspect(&entry.unwrap().path())).sum()
}

#[test]
fn no_layer_reaches_outside_makes_a_device_or_fills_the_disk() {
    let tally = bulkhead_fuzz::run(60, |case| {
        let (setting, mut sent) = (Setting::new(), 0);
        for _ in 0..4 {
            let tar = bulkhead_fuzz::tar::archive(case);
            let result = setting.apply(&tar);
            case.count("written", result.map_or_else(|error| error.is::<Incomplete>(), |()| true));
            sent += tar.len() as u64;
            // A header of 512 bytes can cost a block, and so can each part between two holes.
            assert!(inspect(&setting.at("root")) <= 16 * sent + (64 << 10));
        }
    });
    tally.assert_depth(30, 1);
}

//! A function's code, which is a second image at `/var/task`.

use bulkhead_image::build::Builder;
use bulkhead_vfs::{Backing, Setup};

use crate::process::*;

fn code() -> &'static [u8] {
    Builder::new().file("lib/app", 0o755, "from the code").build().unwrap().leak()
}

fn with_code(code: &'static [u8]) -> Result<Process, Errno> {
    Process::with(Setup { code: Some(code), ..setup(image().leak()) })
}

#[test]
fn code_is_a_read_only_file_system_of_its_own() {
    let p = with_code(code()).unwrap();
    assert_eq!(p.read_file("/var/task/lib/app").unwrap(), "from the code");
    assert_eq!(p.read_file("/var/task/../../data/a").unwrap(), ORIGINAL);
    assert_eq!(p.open("/var/task/lib/app", OpenFlags::RDWR).err(), Some(Errno::EROFS));
    assert_eq!(p.mkdir("/var/task/new"), Err(Errno::EROFS));
    assert_ne!(p.status("/var/task").unwrap().device, p.status("/var").unwrap().device);
    let mounts = p.read_file("/proc/mounts").unwrap();
    assert!(
        mounts.contains("overlay /var/task overlay ro,nosuid,nodev,relatime 0 0\n"),
        "{mounts}"
    );
}

#[test]
fn code_is_mapped_from_its_own_image() {
    let code = code();
    let p = with_code(code).unwrap();
    let file = p.descriptors.get(p.open("/var/task/lib/app", OpenFlags::empty()).unwrap()).unwrap();
    let Ok(Backing::Image { image: bulkhead_vfs::ImageNumber::CODE, offset, size }) =
        file.backing(false)
    else {
        panic!("not shared")
    };
    assert_eq!(&code[offset as usize..][..size as usize], b"from the code");
}

#[test]
fn code_is_mounted_on_a_read_only_root_and_hides_what_the_image_has_there() {
    let occupied = Builder::new().file("var/task/old", 0o644, "").build().unwrap();
    for image in [image(), occupied] {
        let setup = Setup { code: Some(code()), read_only: true, ..setup(image.leak()) };
        assert_eq!(Process::with(setup).unwrap().listing("/var/task"), "lib");
    }
}

#[test]
fn corrupt_code_fails_the_start() {
    assert_eq!(with_code(&[0; 4096]).err(), Some(Errno::EIO));
}

//! A root that is made of an overlay's lower layers, as an image, and of what its upper one holds.

use std::cell::Cell;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bulkhead_abi::storage::MAX_MOUNTS;
use bulkhead_images::{Store, StoredImage};
use bulkhead_node::home::Home;
use bulkhead_node::state::{Overlay, Spec, Text};
use bulkhead_overlay::Layers;
use rustix::fs::FileType;

use crate::config::host_mount;
use crate::root;

/// What `bulkhead ps` shows for its image.
const NAME: &str = "bulkhead-runtime/layers";

const SUPPLIED: [&str; 3] = ["/proc", "/sys", "/dev"];

/// A compartment with an image has its own in their place, and never saves them. So the
/// root's are mounted there, unless the caller has mounted others.
const GENERATED: [&str; 3] = ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf"];

/// Gives `None` if the root must stay a host folder.
pub fn spec(home: &Home, rootfs: &Path, served: &Spec) -> Result<Option<Spec>> {
    let Some(layers) = Layers::of(rootfs) else { return Ok(None) };
    let image = Store::open_roots(home.path()).and_then(|store| store.convert(&layers.lowers));
    let Some(image) = image.context("cannot convert the root's layers")? else { return Ok(None) };

    let mut spec = served.clone();
    let bare = Spec { mounts: spec.mounts.drain(..1).collect(), ..Spec::default() };
    spec.read_only |= layers.read_only;
    let targets = (spec.mounts.iter().map(|mount| mount.target.as_path()))
        .chain(spec.tmpfs.iter().map(|mount| Path::new(&mount.path)))
        .chain(SUPPLIED.map(Path::new));
    let covered: Option<Vec<_>> = targets.map(|path| mount_point(&bare, &image, path)).collect();
    let Some(mut covered) = covered else { return Ok(None) };

    for path in GENERATED.map(Path::new) {
        if covered.iter().any(|top| path.starts_with(top)) {
            continue;
        }
        if kind_on_host(&bare, path) == Some(FileType::RegularFile) {
            if mount_point(&bare, &image, path).is_none() {
                return Ok(None);
            }
            spec.mounts.push(host_mount(
                &rootfs.join(path.strip_prefix("/")?),
                path,
                spec.read_only,
            )?);
        }
        covered.push(path.into());
    }
    (spec.image, spec.image_name) = (image.id().to_string(), NAME.into());
    spec.overlay = Some(Overlay {
        merged: Text::new(rootfs),
        device: layers.device,
        upper: layers.upper.map(Text::new),
        covered: covered.into_iter().map(Text::new).collect(),
    });
    Ok((spec.mounts.len() <= MAX_MOUNTS).then_some(spec))
}

/// Where a mount on `target` lands. A compartment mounts before it gets the upper layer, so this
/// gives `None` if that layer has changed the way there by more than making what was missing.
fn mount_point(bare: &Spec, image: &StoredImage, target: &Path) -> Option<PathBuf> {
    let differs = Cell::new(false);
    let found = root::follow(target, |path| {
        let (kind, link) = (kind_on_host(bare, path), root::link_text(bare, path)?);
        let mut names = path.iter().skip(1);
        let files = image.files();
        let original = names.try_fold(files.root(), |folder, name| {
            files.inode(folder.lookup(name.as_bytes())?.inode)
        });
        let agrees = match original {
            Some(original) => {
                kind == Some(FileType::from_raw_mode(original.mode()))
                    && link.as_ref().map(|it| it.as_os_str().as_bytes())
                        == original.symlink_target()
            }
            None => matches!(kind, None | Some(FileType::Directory | FileType::RegularFile)),
        };
        differs.set(differs.get() || !agrees);
        Ok(link)
    });
    found.ok().filter(|_| !differs.get())
}

fn kind_on_host(bare: &Spec, path: &Path) -> Option<FileType> {
    Some(FileType::from_raw_mode(root::open(bare, path).ok()?.metadata().ok()?.mode()))
}

//! Chooses what a compartment's root is made of.

mod converted;

use std::path::Path;

use anyhow::Result;
use bulkhead_images::{Error, Source, Store};
use bulkhead_node::home::Home;
use bulkhead_node::state::{Spec, Spill};

/// Every compartment has an image, and the bundle's root hides this one.
const EMPTY_IMAGE: &str = "bulkhead-runtime/empty:1";

/// Sets the image and the root of a spec from [`Config::spec`](crate::config::Config::spec), whose
/// first mount is `rootfs` as a host folder. [`root`](crate::root) reads that mount, so a caller
/// keeps the spec as it was before for further processes.
///
/// The first call for an overlay's layers takes as long as copying them.
pub fn choose(home: &Home, rootfs: &Path, spec: &mut Spec) -> Result<()> {
    if let Some(converted) = converted::spec(home, rootfs, spec)? {
        *spec = converted;
        return Ok(());
    }
    (spec.image, spec.image_name) = (empty_image(home)?, EMPTY_IMAGE.into());
    // Its changes go to the caller's folder.
    if spec.pod.is_none() {
        spec.spill = Spill { size: Some(0), bandwidth: None };
    }
    Ok(())
}

fn empty_image(home: &Home) -> Result<String> {
    let store = Store::open(home.path())?;
    let image = match store.resolve(EMPTY_IMAGE) {
        Err(Error::NotFound(_)) => {
            let empty_tar = [0; 1024];
            store.import(Source::Stream(&mut &empty_tar[..]), &EMPTY_IMAGE.parse()?, &mut ())?
        }
        found => found?,
    };
    Ok(image.id().to_string())
}

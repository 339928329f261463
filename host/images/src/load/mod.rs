//! `load` and `pull`: images from an OCI layout, from `docker save` or from a registry.
//!
//! Each layout's reader yields [`Plan`]s, which name files; only then are layers read.

mod docker;
mod download;
mod members;
mod oci;
mod parallel;
mod plan;
mod pull;

use std::io::Read;

pub use download::Download;
use members::Members;
use plan::{Blob, Plan};
pub use pull::{Origin, Pulled};

use crate::archive::{Compression, Ending, Hashed, Metered, Reading, decompress};
use crate::flatten::Flattener;
use crate::limits::MAX_IMAGES_PER_ARCHIVE;
use crate::store::NewImage;
use crate::{Digest, Error, Progress, Quoted, Source, Stage, Store, StoredImage};

impl Store {
    /// Adds every image in a layout or an archive, or on any error none of them.
    pub fn load(
        &self,
        source: Source<'_>,
        progress: &mut dyn Progress,
    ) -> Result<Vec<StoredImage>, Error> {
        self.add(|| {
            let stem = match &source {
                Source::Path(path) => oci::repository_for(path),
                Source::Stream(_) => None,
            };
            let members = Members::open(self, source, progress)?;
            let plans = merge(read_plans(&members, stem.as_deref())?);
            if plans.is_empty() {
                return Err(Error::NoImages(members.label.clone()));
            }
            plans.into_iter().map(|plan| self.flatten(&members, plan, progress)).collect()
        })
    }

    fn flatten(
        &self,
        members: &Members,
        plan: Plan,
        progress: &mut dyn Progress,
    ) -> Result<NewImage, Error> {
        let mut flattener = Flattener::new(self)?;
        for (index, (blob, diff_id)) in plan.layers.iter().enumerate() {
            let source = members.open_blob(blob)?;
            let stage = Stage::Layer { number: index + 1, count: plan.layers.len() };
            progress.begin(stage, Some(source.limit()));
            add_layer(&mut flattener, Metered { source, progress }, blob, *diff_id)?;
        }
        Ok(NewImage { contents: flattener.finish(progress)?, config: plan.config, tags: plan.tags })
    }
}

/// Docker 25 and later write both layouts. `manifest.json` has the better names, but lists only one
/// platform, where `index.json` may have more.
fn read_plans(members: &Members, repository: Option<&str>) -> Result<Vec<Plan>, Error> {
    match (members.has(docker::MANIFEST), members.has(oci::INDEX)) {
        (false, false) => Err(Error::NotAnImageArchive(members.label.clone())),
        (true, false) => docker::plans(members),
        (false, true) => oci::plans(members, repository),
        (true, true) => match docker::plans(members) {
            Ok(plans) if plans.is_empty() => oci::plans(members, repository),
            Err(foreign @ Error::ForeignPlatform(_)) => {
                oci::plans(members, repository).map_err(|error| match error {
                    Error::MissingMember(_) => foreign,
                    other => other,
                })
            }
            other => other,
        },
    }
}

/// An image with several names may be listed once for each.
fn merge(plans: Vec<Plan>) -> Vec<Plan> {
    let mut merged = Vec::<Plan>::new();
    for plan in plans {
        match merged.iter_mut().find(|earlier| earlier.config == plan.config) {
            Some(earlier) => earlier.tags.extend(plan.tags),
            None => merged.push(plan),
        }
    }
    merged
}

fn check_image_count(count: usize) -> Result<(), Error> {
    if count > MAX_IMAGES_PER_ARCHIVE {
        return Err(Error::TooLarge { what: "images", limit: MAX_IMAGES_PER_ARCHIVE as u64 });
    }
    Ok(())
}

fn add_layer(
    flattener: &mut Flattener,
    source: impl Read,
    blob: &Blob,
    diff_id: Digest,
) -> Result<(), Error> {
    let name = Quoted::new(&blob.path);
    let mut stored = Hashed::new(source);
    let unpacked = unpack(flattener, &mut stored, &name);
    // Damage usually trips the unpacking first, but a wrong digest is the better explanation.
    let stored = stored.finish().reading(&name)?;
    blob.check_digest(stored)?;
    let found = unpacked?.unwrap_or(stored);
    if found != diff_id {
        return Err(Error::WrongDigest { name, kind: "diff ID", expected: diff_id, found });
    }
    Ok(())
}

/// Gives the digest of the tar if it was compressed. A plain one needs no second digest.
fn unpack(
    flattener: &mut Flattener,
    stored: impl Read,
    name: &Quoted,
) -> Result<Option<Digest>, Error> {
    let (compression, tar) = decompress(stored).reading(name)?;
    if compression == Compression::None {
        return flattener.add_layer(tar, name, Ending::MayBeAbrupt).map(|()| None);
    }
    let mut tar = Hashed::new(tar);
    flattener.add_layer(&mut tar, name, Ending::MayBeAbrupt)?;
    tar.finish().map(Some).reading(name)
}

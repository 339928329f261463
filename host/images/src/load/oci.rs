//! OCI layouts (OCI image specification: `image-layout.md`, `image-index.md`, `manifest.md`).

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;

use super::members::Members;
use super::plan::{Blob, Documents, Plan};
use crate::config::{Platform, nullable};
use crate::limits::MAX_MANIFESTS;
use crate::{Error, Quoted, Reference};

pub(super) const INDEX: &str = "index.json";

/// An index or a manifest. Their fields tell them apart, since media types are optional.
#[derive(Deserialize)]
struct Document {
    #[serde(default, deserialize_with = "nullable")]
    manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    #[serde(default, deserialize_with = "nullable")]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default, deserialize_with = "nullable")]
    media_type: String,
    digest: String,
    size: u64,
    #[serde(default, deserialize_with = "nullable")]
    platform: Platform,
    #[serde(default, deserialize_with = "nullable")]
    annotations: HashMap<String, String>,
}

impl Descriptor {
    fn blob(&self) -> Result<Blob, Error> {
        let digest: crate::Digest = self.digest.parse()?;
        let path = format!("blobs/sha256/{}", digest.hex());
        Ok(Blob { path, digest: Some(digest), size: Some(self.size) })
    }

    /// A layout often gives only a tag, and its own file name is then the repository.
    fn name(&self, repository: Option<&str>) -> Result<Option<Reference>, Error> {
        if let Some(name) = self.annotations.get("io.containerd.image.name") {
            // An image that was pulled by its digest has no tag.
            return Ok(if name.contains('@') { None } else { Some(name.parse()?) });
        }
        // This annotation allows names that Docker does not. Such an image keeps only its ID.
        Ok(self.annotations.get("org.opencontainers.image.ref.name").and_then(|name| {
            match name.contains([':', '/']) {
                true => name.parse().ok(),
                false => format!("{}:{name}", repository?).parse().ok(),
            }
        }))
    }

    /// Signatures and other artifacts have manifests too, and differ in their configuration's type.
    fn is_image_config(&self) -> bool {
        matches!(
            self.media_type.as_str(),
            "" | "application/vnd.oci.image.config.v1+json"
                | "application/vnd.docker.container.image.v1+json"
        )
    }
}

pub(super) fn repository_for(layout: &Path) -> Option<String> {
    let layout = layout.canonicalize().ok().filter(|path| path.is_dir() || path.is_file())?;
    let name = layout.file_name()?.to_str()?.to_ascii_lowercase();
    let endings = [".gz", ".zst", ".tgz", ".tar", ".oci"];
    let stem = endings.iter().fold(&*name, |name, end| name.strip_suffix(end).unwrap_or(name));
    Some(stem.to_owned())
}

/// Entries of the top index that share a name are that image's platforms. Of those without a name,
/// each one that runs here is an image.
pub(super) fn plans(members: &Members, repository: Option<&str>) -> Result<Vec<Plan>, Error> {
    let index: Document = members.parse(&Blob::unchecked(INDEX))?;
    super::check_image_count(index.manifests.len())?;
    let mut groups = Vec::<(Option<Reference>, Vec<Descriptor>)>::new();
    for descriptor in index.manifests {
        let name = descriptor.name(repository)?;
        match groups.iter_mut().find(|(other, _)| name.is_some() && *other == name) {
            Some((_, group)) => group.push(descriptor),
            None => groups.push((name, vec![descriptor])),
        }
    }

    let mut plans = Vec::new();
    let mut passed_over = Vec::new();
    for (name, group) in groups {
        let mut search = Search::new(members);
        match search.first_match(group)? {
            Some(plan) => plans.push(Plan { tags: name.into_iter().collect(), ..plan }),
            None if name.is_some() && !search.foreign.is_empty() => Err(foreign(search.foreign))?,
            None => passed_over.extend(search.foreign),
        }
    }
    if plans.is_empty() && !passed_over.is_empty() {
        return Err(foreign(passed_over));
    }
    Ok(plans)
}

/// The image that runs here, from a registry's manifest or index.
pub(super) fn plan_from(source: &dyn Documents, top: &Blob, json: &[u8]) -> Result<Plan, Error> {
    let mut search = Search::new(source);
    match search.examine(top.parse(json)?)? {
        Some(plan) => Ok(plan),
        None if search.foreign.is_empty() => Err(Error::NotAnImage),
        None => Err(foreign(search.foreign)),
    }
}

fn foreign(mut platforms: Vec<String>) -> Error {
    platforms.sort();
    platforms.dedup();
    Error::ForeignPlatform(Quoted::new(platforms.join(", ")))
}

struct Search<'a> {
    source: &'a dyn Documents,
    documents_left: usize,
    /// The platforms that were seen and cannot run here.
    foreign: Vec<String>,
}

impl<'a> Search<'a> {
    fn new(source: &'a dyn Documents) -> Self {
        Self { source, documents_left: MAX_MANIFESTS, foreign: Vec::new() }
    }

    fn first_match(&mut self, mut candidates: Vec<Descriptor>) -> Result<Option<Plan>, Error> {
        candidates.sort_by_key(|candidate| candidate.platform.needs_extensions());
        for candidate in candidates {
            if !candidate.platform.runs_here() {
                self.pass_over(&candidate.platform);
            } else if let Some(plan) = self.descend(&candidate)? {
                return Ok(Some(plan));
            }
        }
        Ok(None)
    }

    fn descend(&mut self, descriptor: &Descriptor) -> Result<Option<Plan>, Error> {
        let too_many =
            Error::TooLarge { what: "manifests for an image", limit: MAX_MANIFESTS as u64 };
        self.documents_left = self.documents_left.checked_sub(1).ok_or(too_many)?;
        let blob = descriptor.blob()?;
        self.examine(blob.parse(&self.source.read_manifest(&blob)?)?)
    }

    fn examine(&mut self, document: Document) -> Result<Option<Plan>, Error> {
        let Some(config) = document.config else { return self.first_match(document.manifests) };
        if !config.is_image_config() {
            return Ok(None);
        }
        // An index need not state platforms, and the configuration has the last word anyway.
        let config = config.blob()?;
        let json = self.source.read_config(&config)?;
        let platform: Platform = config.parse(&json)?;
        if !platform.runs_here() {
            self.pass_over(&platform);
            return Ok(None);
        }
        let layers = document.layers.iter().map(Descriptor::blob).collect::<Result<_, _>>()?;
        Plan::new(&config, json, layers).map(Some)
    }

    fn pass_over(&mut self, platform: &Platform) {
        // BuildKit lists its attestations under this platform.
        if platform.os != "unknown" {
            self.foreign.push(platform.name());
        }
    }
}

//! `docker save`, whose two layouts differ only in the paths that `manifest.json` gives.

use serde::Deserialize;

use super::members::Members;
use super::plan::{Blob, Plan};
use crate::config::nullable;
use crate::{Digest, Error};

pub(super) const MANIFEST: &str = "manifest.json";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Item {
    config: String,
    #[serde(default, deserialize_with = "nullable")]
    repo_tags: Vec<String>,
    #[serde(default, deserialize_with = "nullable")]
    layers: Vec<String>,
}

pub(super) fn plans(members: &Members) -> Result<Vec<Plan>, Error> {
    let items: Option<Vec<Item>> = members.parse(&Blob::unchecked(MANIFEST))?;
    let items = items.unwrap_or_default();
    super::check_image_count(items.len())?;
    let plan = |item: &Item| {
        let layers = item.layers.iter().map(|path| blob(path)).collect();
        let config = blob(&item.config);
        let plan = Plan::new(&config, members.read_document(&config)?, layers)?;
        let tags = item.repo_tags.iter().map(|tag| tag.parse()).collect::<Result<_, _>>()?;
        Ok(Plan { tags, ..plan })
    };
    items.iter().map(plan).collect()
}

/// `blobs/sha256/HEX`, `sha256:HEX` and `HEX.json` state their digest. The `ID` of `ID/layer.tar` is
/// not one, so only its diff ID vouches for such a layer.
fn blob(path: &str) -> Blob {
    let name = path.trim_start_matches("./");
    let hex = name.strip_prefix("blobs/sha256/").or(name.strip_prefix("sha256:"));
    let digest = hex.or(name.strip_suffix(".json")).and_then(Digest::from_hex);
    Blob { digest, ..Blob::unchecked(path) }
}

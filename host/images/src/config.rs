//! An image's configuration (OCI image specification, `config.md`).

use serde::{Deserialize, Deserializer, Serialize};

use crate::Digest;

/// How to run an image. Whatever the image leaves out is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Config {
    #[serde(deserialize_with = "nullable")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub cmd: Vec<String>,
    /// Each is `NAME=value`.
    #[serde(deserialize_with = "nullable")]
    pub env: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub working_dir: String,
    /// For [`StoredImage::user`](crate::StoredImage::user).
    #[serde(deserialize_with = "nullable")]
    pub user: String,
    /// As the image spells it: `SIGQUIT`, `QUIT` or `3`.
    #[serde(deserialize_with = "nullable")]
    pub stop_signal: String,
}

/// The whole document, whose digest is the image's ID.
#[derive(Deserialize)]
pub(crate) struct ConfigFile {
    #[serde(flatten)]
    pub platform: Platform,
    pub created: Option<String>,
    #[serde(default, deserialize_with = "nullable")]
    pub config: Config,
    pub rootfs: Option<RootFs>,
}

#[derive(Deserialize)]
pub(crate) struct RootFs {
    #[serde(default, deserialize_with = "nullable")]
    pub diff_ids: Vec<Digest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Platform {
    #[serde(deserialize_with = "nullable")]
    pub os: String,
    #[serde(deserialize_with = "nullable")]
    pub architecture: String,
    #[serde(deserialize_with = "nullable")]
    pub variant: String,
}

impl Platform {
    /// As in Docker, a field that is left out matches anything.
    pub fn runs_here(&self) -> bool {
        matches!(self.os.as_str(), "linux" | "")
            && matches!(self.architecture.as_str(), "amd64" | "x86_64" | "")
    }

    /// Whether it asks for more than the first x86-64 CPUs had.
    pub fn needs_extensions(&self) -> bool {
        !matches!(self.variant.as_str(), "" | "v1")
    }

    pub fn name(&self) -> String {
        let name = format!("{}/{}/{}", self.os, self.architecture, self.variant);
        name.trim_end_matches('/').to_owned()
    }
}

/// Go writes an empty list or map as `null`.
pub(crate) fn nullable<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

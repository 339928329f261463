//! OCI layouts and `docker save` archives.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use bulkhead_images::Digest;
use serde_json::{Value, json};

use super::Tar;

#[derive(Clone, Default)]
pub struct Layout(pub BTreeMap<String, Vec<u8>>);

/// `layers` are uncompressed.
pub fn config(architecture: &str, layers: &[Vec<u8>]) -> Value {
    let diff_ids: Vec<_> = layers.iter().map(|layer| Digest::of(layer)).collect();
    json!({"architecture": architecture, "os": "linux", "rootfs": {"diff_ids": diff_ids}})
}

impl Layout {
    /// An OCI layout of one image, `app:1`.
    pub fn of(config: &Value, layers: &[Vec<u8>]) -> Self {
        let mut layout = Self::default();
        let mut manifest = layout.manifest(config, layers);
        manifest["annotations"] = json!({"org.opencontainers.image.ref.name": "app:1"});
        layout.with("index.json", json!({"manifests": [manifest]}))
    }

    pub fn path_of(blob: &[u8]) -> String {
        format!("blobs/sha256/{}", Digest::of(blob).hex())
    }

    pub fn with(mut self, path: &str, document: Value) -> Self {
        self.0.insert(path.to_owned(), document.to_string().into());
        self
    }

    /// Adds a blob, and gives its descriptor.
    pub fn blob(&mut self, bytes: impl AsRef<[u8]>) -> Value {
        let bytes = bytes.as_ref();
        self.0.insert(Self::path_of(bytes), bytes.to_vec());
        json!({"digest": Digest::of(bytes), "size": bytes.len()})
    }

    /// Every layer claims to be gzip, whatever it is.
    pub fn manifest(&mut self, config: &Value, layers: &[Vec<u8>]) -> Value {
        let mut layers: Vec<_> = layers.iter().map(|layer| self.blob(layer)).collect();
        for layer in &mut layers {
            layer["mediaType"] = json!("application/vnd.oci.image.layer.v1.tar+gzip");
        }
        let config = self.blob(config.to_string());
        self.blob(json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string())
    }

    /// Not finished, so that a test can add to it.
    pub fn tar(&self) -> Tar {
        self.0.iter().fold(Tar::new(), |tar, (path, bytes)| tar.file(&format!("./{path}"), bytes))
    }

    pub fn write(&self, folder: &Path) {
        for (path, bytes) in &self.0 {
            fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
            fs::write(folder.join(path), bytes).unwrap();
        }
    }
}

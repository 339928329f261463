//! `save`: images become an archive that is an OCI layout and has Docker's `manifest.json` too.
//!
//! A blob's name and size come before its bytes. So each layer is made twice, first only to measure
//! it, and none is ever stored.

mod layer;

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Write};

use bulkhead_pax::{Entry, EntryType, end_archive};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use self::layer::write_layer;
use crate::limits::MAX_IMAGES_PER_ARCHIVE;
use crate::{Digest, Error, Progress, Reference, Stage, Store, StoredImage};

const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";

/// Images, each with the names to save it under. They stay usable if they are removed meanwhile.
pub struct Selection(Vec<(StoredImage, Vec<Reference>)>);

impl Selection {
    /// A repository alone stands for all of its tags, and an ID for its image under no name.
    pub fn new(store: &Store, names: &[impl AsRef<str>]) -> Result<Self, Error> {
        let mut images = Vec::<(StoredImage, Vec<Reference>)>::new();
        for name in names {
            for (image, tag) in store.select(name.as_ref())? {
                match images.iter_mut().find(|(earlier, _)| earlier.id() == image.id()) {
                    Some((_, tags)) => tags.extend(tag.filter(|tag| !tags.contains(tag))),
                    None => images.push((image, tag.into_iter().collect())),
                }
            }
            if images.len() > MAX_IMAGES_PER_ARCHIVE {
                return Err(Error::TooManyImages);
            }
        }
        Ok(Self(images))
    }

    pub fn save(&self, out: impl Write, progress: &mut dyn Progress) -> Result<(), Error> {
        let out = BufWriter::with_capacity(256 << 10, out);
        let mut archive = Archive { out, documents: HashSet::new(), layers: HashMap::new() };
        archive.begin().map_err(Error::Output)?;
        let (mut index, mut items) = (Vec::new(), Vec::new());
        for (image, tags) in &self.0 {
            let layer = archive.add_layer(image, progress)?;
            let config = archive.add_document(&image.config_with_layer(layer.digest)?.into())?;
            let manifest = archive.add_document(&json!({
                "schemaVersion": 2,
                "mediaType": MANIFEST,
                "config": config.descriptor(CONFIG),
                "layers": [layer.descriptor(LAYER)],
            }))?;
            index.extend(tags.is_empty().then(|| manifest.descriptor(MANIFEST)));
            index.extend(tags.iter().map(|tag| named(manifest.descriptor(MANIFEST), tag)));
            items.push(
                json!({ "Config": config.path(), "RepoTags": tags, "Layers": [layer.path()] }),
            );
        }
        let index = json!({ "schemaVersion": 2, "mediaType": INDEX, "manifests": index });
        archive.finish(&index, &items.into()).map_err(Error::Output)
    }
}

fn named(mut descriptor: Value, tag: &Reference) -> Value {
    descriptor["annotations"] = json!({
        "io.containerd.image.name": tag.in_full(),
        "org.opencontainers.image.ref.name": tag.tag(),
    });
    descriptor
}

#[derive(Clone, Copy)]
struct Blob {
    digest: Digest,
    size: u64,
}

impl Blob {
    fn path(self) -> String {
        format!("blobs/sha256/{}", self.digest.hex())
    }

    fn descriptor(self, media_type: &str) -> Value {
        json!({ "mediaType": media_type, "digest": self.digest, "size": self.size })
    }
}

struct Archive<W> {
    out: W,
    documents: HashSet<Digest>,
    /// By the digest of the flattened contents.
    layers: HashMap<Digest, Blob>,
}

impl<W: Write> Archive<W> {
    fn begin(&mut self) -> io::Result<()> {
        self.add_file("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        Entry::new(EntryType::Directory, b"blobs/", 0).write_header(&mut self.out)?;
        Entry::new(EntryType::Directory, b"blobs/sha256/", 0).write_header(&mut self.out)
    }

    fn finish(mut self, index: &Value, items: &Value) -> io::Result<()> {
        self.add_file("index.json", index.to_string().as_bytes())?;
        self.add_file("manifest.json", items.to_string().as_bytes())?;
        end_archive(&mut self.out)?;
        self.out.flush()
    }

    fn add_file(&mut self, path: &str, data: &[u8]) -> io::Result<()> {
        Entry::new(EntryType::Regular, path.as_bytes(), data.len() as u64)
            .write(data, &mut self.out)
    }

    fn add_document(&mut self, document: &Value) -> Result<Blob, Error> {
        let json = document.to_string().into_bytes();
        let blob = Blob { digest: Digest::of(&json), size: json.len() as u64 };
        if self.documents.insert(blob.digest) {
            self.add_file(&blob.path(), &json).map_err(Error::Output)?;
        }
        Ok(blob)
    }

    fn add_layer(
        &mut self,
        image: &StoredImage,
        progress: &mut dyn Progress,
    ) -> Result<Blob, Error> {
        if let Some(&blob) = self.layers.get(&image.contents) {
            return Ok(blob);
        }
        let (mut hasher, mut size) = (Sha256::new(), 0);
        progress.begin(Stage::Reading, None);
        let measure = |bytes: &[u8]| {
            hasher.update(bytes);
            size += bytes.len() as u64;
            Ok(())
        };
        write_layer(image, &mut Metered { consume: measure, progress })?;
        let blob = Blob { digest: Digest::finish(hasher), size };

        progress.begin(Stage::Saving, Some(size));
        let entry = Entry::new(EntryType::Regular, blob.path().as_bytes(), size);
        entry.write_header(&mut self.out).map_err(Error::Output)?;
        let consume = |bytes: &[u8]| self.out.write_all(bytes);
        write_layer(image, &mut Metered { consume, progress })?;
        self.layers.insert(image.contents, blob);
        Ok(blob)
    }
}

struct Metered<'a, F> {
    consume: F,
    progress: &'a mut dyn Progress,
}

impl<F: FnMut(&[u8]) -> io::Result<()>> Write for Metered<'_, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(1 << 20)];
        (self.consume)(bytes)?;
        self.progress.advance(bytes.len() as u64);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

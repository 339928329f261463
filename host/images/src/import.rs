//! `import`: a root file system becomes an image.

use std::fs::File;
use std::io::{self, Read};

use crate::archive::{Ending, Metered, Reading, decompress};
use crate::disk::Doing;
use crate::flatten::Flattener;
use crate::store::NewImage;
use crate::{Digest, Error, Progress, Quoted, Reference, Source, Stage, Store, StoredImage};

impl Store {
    /// Adds a root file system, with an empty configuration. The same files give the same ID.
    pub fn import(
        &self,
        source: Source<'_>,
        name: &Reference,
        progress: &mut dyn Progress,
    ) -> Result<StoredImage, Error> {
        let mut added = self.add(|| {
            let mut flattener = Flattener::new(self)?;
            let label = source.label();
            match source {
                Source::Path(path) if path.is_dir() => {
                    progress.begin(Stage::Reading, None);
                    flattener.add_folder(path, progress)?;
                }
                Source::Path(path) => {
                    let file = File::open(path).doing("open", path)?;
                    let metadata = file.metadata().doing("open", path)?;
                    progress.begin(Stage::Reading, metadata.is_file().then_some(metadata.len()));
                    add_tar(&mut flattener, Metered { source: file, progress }, &label)?;
                }
                Source::Stream(source) => {
                    progress.begin(Stage::Reading, None);
                    add_tar(&mut flattener, Metered { source, progress }, &label)?;
                }
            }
            let contents = flattener.finish(progress)?;
            let config = empty_config(contents.digest);
            Ok(vec![NewImage { contents, config, tags: vec![name.clone()] }])
        })?;
        Ok(added.remove(0))
    }
}

fn add_tar(flattener: &mut Flattener, source: impl Read, label: &Quoted) -> Result<(), Error> {
    let (_, mut tar) = decompress(source).reading(label)?;
    flattener.add_layer(&mut tar, label, Ending::Marked)?;
    // Reaches the compression's checksum, and spares a pipe's writer a SIGPIPE.
    io::copy(&mut tar, &mut io::sink()).map(drop).reading(label)
}

/// The digest of the flattened contents stands in for a layer's, which makes the ID depend on them.
pub(crate) fn empty_config(contents: Digest) -> Vec<u8> {
    let rootfs = format!(r#"{{"type":"layers","diff_ids":["{contents}"]}}"#);
    format!(r#"{{"architecture":"amd64","os":"linux","config":{{}},"rootfs":{rootfs}}}"#).into()
}

//! `commit`: an image and a compartment's changes to it become a new image.

use std::io::{BufReader, Read};
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat};
use serde_json::{Map, Value, json};

use crate::archive::{Ending, Metered};
use crate::flatten::Flattener;
use crate::limits::MAX_JSON;
use crate::store::NewImage;
use crate::{Config, Digest, Error, Progress, Quoted, Reference, Stage, Store, StoredImage};

impl Store {
    /// `layer` is a plain tar, as untrusted as any and under the same [`limits`](crate::limits), or
    /// `None` if nothing has changed. What [`Config`] has no field for is kept from the base.
    pub fn commit(
        &self,
        base: &StoredImage,
        layer: Option<&mut dyn Read>,
        name: Option<&Reference>,
        config: &Config,
        progress: &mut dyn Progress,
    ) -> Result<StoredImage, Error> {
        let mut added = self.add(|| {
            let mut flattener = Flattener::new(self)?;
            flattener.add_base(base)?;
            if let Some(source) = layer {
                progress.begin(Stage::Reading, None);
                let tar = BufReader::new(Metered { source, progress });
                flattener.add_layer(tar, &Quoted::new("changed files"), Ending::Marked)?;
            }
            let contents = flattener.finish(progress)?;
            let config = document(base, config, contents.digest)?;
            Ok(vec![NewImage { contents, config, tags: name.into_iter().cloned().collect() }])
        })?;
        Ok(added.remove(0))
    }
}

/// As for `import`, the digest of the flattened contents stands in for a layer's.
fn document(base: &StoredImage, config: &Config, contents: Digest) -> Result<Vec<u8>, Error> {
    let mut document = base.config_with_layer(contents)?;
    let mut fields = into_map(document.remove("config").unwrap_or_default());
    fields.extend(into_map(json!(config)));
    fields.retain(|_, value| *value != json!("") && *value != json!([]));
    document.insert("config".into(), fields.into());
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let now = DateTime::from_timestamp_nanos(now.as_nanos() as i64);
    document.insert("created".into(), now.to_rfc3339_opts(SecondsFormat::Nanos, true).into());
    let json = Value::from(document).to_string();
    if json.len() as u64 > MAX_JSON {
        return Err(Error::TooLarge { what: "bytes of configuration", limit: MAX_JSON });
    }
    Ok(json.into())
}

fn into_map(value: Value) -> Map<String, Value> {
    if let Value::Object(map) = value { map } else { Map::new() }
}

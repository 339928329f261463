//! Deploying a function together with its code.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bulkhead_images::limits::MAX_ZIP;
use bulkhead_images::{self as images, Claim, CodeInput, Digest, Store, StoredImage, Window};

use super::Error;
use super::function::{deploy, find};
use crate::home::Home;
use crate::state::Id;
use crate::state::function::{Code, DenialKind, Function, Replacing};

#[derive(Clone, Copy)]
pub enum CodeSource<'a> {
    /// A folder or a zip.
    Path(&'a Path),
    Zip(&'a [u8]),
    /// That of the deployed revision, if it has any.
    OfRevision(&'a Id),
    None,
}

/// Stores the code under the function's revision, which must be new, and sets `function.code`.
pub fn deploy_with(
    home: &Home,
    function: &mut Function,
    code: CodeSource,
    replacing: Replacing,
) -> Result<(), Error> {
    function.check().map_err(|error| DenialKind::Invalid.because(error))?;
    let store = Store::open_code(home.path()).map_err(explain)?;
    let stored = store_code(home, &store, function, code)?;
    let outcome = check_runtime(home, function, stored.as_ref().map(|(code, _)| code))
        .and_then(|()| deploy(home, function, replacing));
    // A daemon that went away may have deployed it first. If not, the next one sweeps it up.
    let is_refused = matches!(outcome, Err(Error::Denied(_) | Error::Failed(_)));
    let is_deployed =
        || find(home, &function.name).is_ok_and(|it| it.revision == function.revision);
    if stored.is_some() && is_refused && !is_deployed() {
        let _ = store.remove_code(function.revision.as_str());
        let _ = Window::open(home.path()).and_then(|window| window.reclaim());
    }
    outcome
}

fn store_code(
    home: &Home,
    store: &Store,
    function: &mut Function,
    source: CodeSource,
) -> Result<Option<(StoredImage, Claim)>, Error> {
    let add = |input| store.add_code(function.revision.as_str(), input);
    let (stored, code) = match source {
        CodeSource::None => (None, None),
        CodeSource::Path(path) if path.is_dir() => {
            let stored = add(CodeInput::Folder(path)).map_err(explain)?;
            let code = describe(stored.0.files().bytes());
            (Some(stored), Some(code))
        }
        CodeSource::Path(path) => {
            return store_code(home, store, function, CodeSource::Zip(&read_zip(path)?));
        }
        CodeSource::Zip(zip) => {
            (Some(add(CodeInput::Zip(zip)).map_err(explain)?), Some(describe(zip)))
        }
        CodeSource::OfRevision(revision) => {
            let stored = add(CodeInput::Revision(revision.as_str()));
            // Asked afterwards, so that code which a rival has just retired is a conflict.
            match find(home, &function.name)? {
                deployed if deployed.revision != *revision => {
                    let _ = store.remove_code(function.revision.as_str());
                    let reason = "the function has been deployed again meanwhile";
                    return Err(DenialKind::Conflict.because(reason).into());
                }
                Function { code: None, .. } => (None, None),
                Function { code, .. } => (Some(stored.map_err(explain)?), code),
            }
        }
    };
    function.code = code;
    Ok(stored)
}

/// What cannot be run is refused before a node is started for it.
fn check_runtime(
    home: &Home,
    function: &Function,
    code: Option<&StoredImage>,
) -> Result<(), Error> {
    let image = Store::open(home.path()).and_then(|store| store.resolve(&function.image));
    let spec = function.spec(&image.map_err(explain)?, code);
    Ok(spec.map(drop).map_err(|error| DenialKind::Invalid.because(error))?)
}

/// One byte more than the limit is enough to have it refused.
fn read_zip(path: &Path) -> Result<Vec<u8>, Error> {
    let mut zip = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_ZIP + 1).read_to_end(&mut zip));
    read.map_err(|cause| DenialKind::Invalid.because(format!("cannot read {path:?}: {cause}")))?;
    Ok(zip)
}

fn describe(bytes: &[u8]) -> Code {
    Code { sha256: Digest::of(bytes).hex(), size: bytes.len() as u64 }
}

fn explain(error: images::Error) -> Error {
    match error {
        images::Error::TooLarge { what, limit } => {
            let reason = format!("the code has more than {limit} {what}, which is the limit");
            DenialKind::TooLarge.because(reason).into()
        }
        images::Error::Zip(_) | images::Error::Entry { .. } | images::Error::NotFound(_) => {
            DenialKind::Invalid.because(error).into()
        }
        _ => Error::Failed(error.to_string()),
    }
}

//! Manifests and blobs (OCI distribution specification, "Pull").

use std::io::{ErrorKind, Read};

use bulkhead_images::limits::MAX_JSON;
use bulkhead_images::{Digest, Download, Origin, RemoteName};

use crate::Error;
use crate::client::{Answer, Request};
use crate::limits::HEADWAY;
use crate::retry::Retries;
use crate::session::Session;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

const SCHEMA_ONE: &str = "application/vnd.docker.distribution.manifest.v1+";

pub struct Repository {
    session: Session,
    report: fn(&str),
}

impl Repository {
    /// Sends nothing yet. `report` is told of each failure that will be retried.
    pub fn new(name: &RemoteName, report: fn(&str)) -> Result<Self, Error> {
        Ok(Self { session: Session::new(name)?, report })
    }

    fn try_manifest(&self, tag_or_digest: &str) -> Result<Vec<u8>, Error> {
        let request = Request { header: Some(("accept", MANIFEST_TYPES)), ..Request::default() };
        let mut answer = self.session.get(&format!("manifests/{tag_or_digest}"), request)?;
        if answer.header("content-type").is_some_and(|kind| kind.starts_with(SCHEMA_ONE)) {
            return Err(Error::SchemaOne);
        }
        let json = answer.read(MAX_JSON)?;
        let stated = || answer.header("docker-content-digest")?.parse().ok();
        match (tag_or_digest.parse().ok().or_else(stated), Digest::of(&json)) {
            (Some(expected), found) if expected != found => {
                Err(Error::WrongDigest { expected, found })
            }
            _ => Ok(json),
        }
    }

    /// Goes on from where the last attempt stopped.
    fn try_blob(&self, download: &mut Download) -> Result<(), Error> {
        let (digest, start) = (download.digest, download.received());
        if start < download.size {
            let range = format!("bytes={start}-");
            let header = (start > 0).then_some(("range", range.as_str()));
            let request = Request { header, is_blob: true, ..Request::default() };
            let answer = self.session.get(&format!("blobs/{digest}"), request)?;
            let range = answer.header("content-range").unwrap_or_default();
            if answer.status() == 200 {
                download.restart();
            } else if !range.starts_with(&format!("bytes {start}-")) {
                download.restart();
                return Err(Error::WrongRange(digest));
            }
            receive(answer, download)?;
        }
        let found = download.received_digest();
        if found != digest {
            download.restart();
            return Err(Error::WrongDigest { expected: digest, found });
        }
        Ok(())
    }
}

fn receive(answer: Answer, download: &mut Download) -> Result<(), Error> {
    let (host, body) = (answer.url.authority(), answer.response.into_body());
    let wrong_size = Error::WrongSize { digest: download.digest, size: download.size };
    if body.content_length().is_some_and(|length| length != download.size - download.received()) {
        download.restart();
        return Err(wrong_size);
    }
    let (mut body, mut buffer) = (body.into_reader(), vec![0; 128 << 10]);
    while !download.is_abandoned() {
        let count = match body.read(&mut buffer) {
            Ok(0) if download.received() == download.size => return Ok(()),
            Ok(0) => return Err(Error::reading(host, ErrorKind::UnexpectedEof.into())),
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result.map_err(|cause| Error::reading(host, cause))?,
        };
        if !download.append(&buffer[..count])? {
            download.restart();
            return Err(wrong_size);
        }
    }
    Err(Error::Abandoned)
}

impl Origin for Repository {
    fn manifest(&self, tag_or_digest: &str) -> Result<Vec<u8>, bulkhead_images::Error> {
        let mut retries = Retries::new(self.report);
        loop {
            match self.try_manifest(tag_or_digest) {
                Ok(json) => return Ok(json),
                Err(error) => retries.after(error, || false)?,
            }
        }
    }

    fn blob(&self, download: &mut Download) -> Result<(), bulkhead_images::Error> {
        let mut retries = Retries::new(self.report);
        loop {
            let before = download.furthest();
            let Err(error) = self.try_blob(download) else { return Ok(()) };
            if download.furthest() - before >= HEADWAY {
                retries.forgive();
            }
            retries.after(error, || download.is_abandoned())?;
        }
    }
}

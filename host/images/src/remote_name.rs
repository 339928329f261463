//! The name of an image in a registry: `[registry/]path[:tag][@digest]`.

use std::fmt;
use std::str::FromStr;

use crate::{Digest, Error, Reference};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteName {
    reference: Reference,
    /// Of a manifest or an index. As in Docker, a tag beside it means nothing.
    digest: Option<Digest>,
}

impl RemoteName {
    /// A host and perhaps a port, or `docker.io`.
    pub fn registry(&self) -> &str {
        self.reference.registry()
    }

    /// The repository as its registry knows it, as in `library/debian`.
    pub fn path(&self) -> String {
        self.reference.path()
    }

    pub(crate) fn digest(&self) -> Option<Digest> {
        self.digest
    }

    pub(crate) fn tag(&self) -> Option<&Reference> {
        self.digest.is_none().then_some(&self.reference)
    }

    pub(crate) fn tag_or_digest(&self) -> String {
        self.digest.map_or_else(|| self.reference.tag().to_owned(), |digest| digest.to_string())
    }

    /// The name of that manifest in the same repository.
    pub(crate) fn pinned_to(&self, digest: Digest) -> String {
        format!("{}@{digest}", self.reference.repository())
    }
}

impl FromStr for RemoteName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(match text.split_once('@') {
            Some((name, digest)) => {
                Self { reference: name.parse()?, digest: Some(digest.parse()?) }
            }
            None => Self { reference: text.parse()?, digest: None },
        })
    }
}

impl fmt::Display for RemoteName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.digest {
            Some(digest) => f.write_str(&self.pinned_to(digest)),
            None => self.reference.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_a_registry_a_path_and_a_tag_or_digest() {
        let digest = Digest::of(b"").to_string();
        for (given, expected) in [
            ("debian", ["docker.io", "library/debian", "latest"]),
            ("index.docker.io/team/app:1", ["docker.io", "team/app", "1"]),
            ("localhost:5000/app", ["localhost:5000", "app", "latest"]),
            (&format!("a.test/b/c:ignored@{digest}"), ["a.test", "b/c", &digest]),
        ] {
            let name: RemoteName = given.parse().unwrap();
            assert_eq!([name.registry(), &name.path(), &name.tag_or_digest()], expected);
        }
    }
}

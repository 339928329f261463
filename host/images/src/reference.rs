//! Image names, by Docker's rules: `[registry/]path[:tag]`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Digest, Quoted};

const MAX_REPOSITORY: usize = 255;
const MAX_TAG: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error("{name} is not a valid image name: {rule}")]
pub struct ReferenceError {
    name: Quoted,
    rule: &'static str,
}

/// A name in its shortest form, so `debian` and `docker.io/library/debian:latest` are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Reference {
    repository: String,
    tag: String,
}

impl Reference {
    pub fn repository(&self) -> &str {
        &self.repository
    }

    pub fn tag(&self) -> &str {
        &self.tag
    }

    /// With its registry, as in `docker.io/library/debian:latest`.
    pub(crate) fn in_full(&self) -> String {
        format!("{}/{}:{}", self.registry(), self.path(), self.tag)
    }

    pub(crate) fn registry(&self) -> &str {
        split_registry(&self.repository).0
    }

    pub(crate) fn path(&self) -> String {
        let (registry, path) = split_registry(&self.repository);
        let is_official = registry == DEFAULT_REGISTRY && !path.contains('/');
        format!("{}{path}", if is_official { "library/" } else { "" })
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('@') {
            return Err("only a registry gives an image a digest; use a tag");
        }
        if Digest::from_hex(text.strip_prefix("sha256:").unwrap_or(text)).is_some() {
            return Err("it would be taken for an image ID");
        }
        let (name, tag) = match text.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, tag),
            _ => (text, "latest"),
        };
        if !is_tag(tag) {
            return Err(
                "a tag has 1 to 128 letters, digits, `_`, `.` or `-`, not led by `.` or `-`",
            );
        }
        if name.len() > MAX_REPOSITORY {
            return Err("a repository has at most 255 characters");
        }
        let (registry, path) = split_registry(name);
        if !is_registry(registry) {
            return Err("a registry is a host name and an optional port");
        }
        if !path.split('/').all(is_path_component) {
            return Err("use lower-case letters and digits, joined by `.`, `_`, `-` or `/`");
        }
        Ok(Self { repository: shortest(registry, path), tag: tag.to_owned() })
    }
}

const DEFAULT_REGISTRY: &str = "docker.io";

fn split_registry(name: &str) -> (&str, &str) {
    match name.split_once('/') {
        Some(("index.docker.io", path)) => (DEFAULT_REGISTRY, path),
        Some((first, path)) if first == "localhost" || first.contains(['.', ':']) => (first, path),
        _ => (DEFAULT_REGISTRY, name),
    }
}

fn shortest(registry: &str, path: &str) -> String {
    // The registry stays where the path alone would be read as having one.
    if registry != DEFAULT_REGISTRY || split_registry(path).1 != path {
        return format!("{registry}/{path}");
    }
    path.strip_prefix("library/").filter(|rest| !rest.contains('/')).unwrap_or(path).to_owned()
}

fn is_tag(tag: &str) -> bool {
    (1..=MAX_TAG).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn is_registry(registry: &str) -> bool {
    let (host, port) = registry.split_once(':').unwrap_or((registry, "0"));
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    host.split('.').all(is_label) && port.parse::<u16>().is_ok()
}

fn is_path_component(component: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let joins = |gap: &str| matches!(gap, "." | "_" | "__") || gap.chars().all(|c| c == '-');
    component.starts_with(plain) && component.ends_with(plain) && component.split(plain).all(joins)
}

impl FromStr for Reference {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, ReferenceError> {
        Self::parse(text).map_err(|rule| ReferenceError { name: Quoted::new(text), rule })
    }
}

impl TryFrom<String> for Reference {
    type Error = ReferenceError;

    fn try_from(text: String) -> Result<Self, ReferenceError> {
        text.parse()
    }
}

impl From<Reference> for String {
    fn from(reference: Reference) -> Self {
        reference.to_string()
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.repository, self.tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_take_their_shortest_form_and_keep_it() {
        for (given, expected) in [
            ("debian", "debian:latest"),
            ("library/debian:12", "debian:12"),
            ("docker.io/library/debian:12", "debian:12"),
            ("index.docker.io/debian", "debian:latest"),
            ("docker.io/team/a__b--c.d:V_1.0", "team/a__b--c.d:V_1.0"),
            ("docker.io/library/a/b", "library/a/b:latest"),
            ("docker.io/a.b/c", "docker.io/a.b/c:latest"),
            ("localhost:5000/app", "localhost:5000/app:latest"),
            ("example.org/library/app:1", "example.org/library/app:1"),
        ] {
            let reference: Reference = given.parse().unwrap();
            assert_eq!(reference.to_string(), expected);
            assert_eq!(expected.parse::<Reference>().unwrap(), reference);
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        let (id, long) = ("ab".repeat(32), "a".repeat(256));
        for name in
            ["", "Debian", "a b", "a:", "a:-b", "/a", "a//b", "a..b", "../a", "a@b", &id, &long]
        {
            assert!(name.parse::<Reference>().is_err(), "{name}");
        }
    }
}

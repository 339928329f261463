//! What `docker login` has left in `config.json`, or with a credential helper.

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_images::Quoted;
use serde::Deserialize;

use crate::{Error, HUB, docker_folder};

/// Docker files the default registry's credentials under this.
const HUB_KEY: &str = "https://index.docker.io/v1/";

#[derive(Clone, PartialEq)]
pub enum Credentials {
    Anonymous,
    /// The value of an `Authorization` header.
    Basic(String),
    /// An OAuth 2 refresh token.
    Identity(String),
    /// A token for the registry itself.
    Bearer(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    auths: Option<BTreeMap<String, Entry>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

impl Credentials {
    pub fn find(registry: &str) -> Result<Self, Error> {
        let Some(path) = docker_folder().map(|folder| folder.join("config.json")) else {
            return Ok(Self::Anonymous);
        };
        let unusable = |reason| Error::Configuration { path: path.clone(), reason };
        let json = match fs::read(&path) {
            Ok(json) if !json.trim_ascii().is_empty() => json,
            Err(error) if error.kind() != ErrorKind::NotFound => Err(unusable(error.to_string()))?,
            _ => return Ok(Self::Anonymous),
        };
        // The parser's own message may quote a secret.
        let file: File = serde_json::from_slice(&json).map_err(|error| {
            unusable(format!("it is malformed at line {}, column {}", error.line(), error.column()))
        })?;

        let key = if registry == HUB { HUB_KEY } else { registry };
        let helper = look_up(file.cred_helpers, key).or(file.creds_store);
        if let Some(helper) = helper.filter(|helper| !helper.is_empty())
            && let Some(found) = ask_helper(&helper, key)?
        {
            return Ok(found);
        }
        let found = look_up(file.auths, key).unwrap_or_default().credentials();
        found.ok_or_else(|| unusable(format!("the `auth` of {key} is not USER:PASSWORD in base64")))
    }

    fn basic(pair: impl AsRef<[u8]>) -> Self {
        Self::Basic(format!("Basic {}", BASE64_STANDARD.encode(pair)))
    }
}

impl Entry {
    fn credentials(self) -> Option<Credentials> {
        Some(if !self.registrytoken.is_empty() {
            Credentials::Bearer(self.registrytoken)
        } else if !self.identitytoken.is_empty() {
            Credentials::Identity(self.identitytoken)
        } else if !self.auth.is_empty() {
            let pair = BASE64_STANDARD.decode(self.auth.trim()).ok();
            Credentials::basic(pair.filter(|pair| pair.contains(&b':'))?)
        } else if !self.username.is_empty() {
            Credentials::basic(format!("{}:{}", self.username, self.password))
        } else {
            Credentials::Anonymous
        })
    }
}

/// A key may also be a URL of the registry.
fn look_up<T>(entries: Option<BTreeMap<String, T>>, key: &str) -> Option<T> {
    let mut entries = entries?;
    let exact = entries.remove(key);
    exact.or_else(|| Some(entries.into_iter().find(|(other, _)| host(other) == host(key))?.1))
}

fn host(key: &str) -> &str {
    let rest = key.split_once("://").map_or(key, |(_, rest)| rest);
    match rest.split('/').next().unwrap_or_default() {
        "index.docker.io" | "registry-1.docker.io" => HUB,
        host => host,
    }
}

/// It has no time limit, since it may be asking the user for a passphrase.
fn ask_helper(name: &str, key: &str) -> Result<Option<Credentials>, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }

    let program = format!("docker-credential-{name}");
    let failed = |reason: String| Error::Helper { program: Quoted::new(&program), reason };
    if name.contains('/') {
        return Err(failed("its name must not be a path".to_owned()));
    }
    let mut command = Command::new(&program);
    let child = command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.map_err(|error| failed(error.to_string()))?;
    // A helper that does not read says why in its status.
    let _ = child.stdin.take().map(|mut input| input.write_all(key.as_bytes()));
    let output = child.wait_with_output().map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        let said = output.stdout.trim_ascii();
        return match said.starts_with(b"credentials not found") {
            true => Ok(None),
            false => Err(failed(format!("{}: {}", output.status, Quoted::new(said)))),
        };
    }
    let Answer { username, secret } = serde_json::from_slice(&output.stdout)
        .map_err(|_| failed("its answer has no Username and Secret".to_owned()))?;
    Ok((!secret.is_empty()).then(|| match username.as_str() {
        "<token>" => Credentials::Identity(secret),
        _ => Credentials::basic(format!("{username}:{secret}")),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_serves_only_its_own_host_and_port() {
        let serves = |entry: &str, key| look_up(Some([(entry.into(), ())].into()), key).is_some();
        assert!(serves("docker.io", HUB_KEY) && serves("https://a.test:5000/v2/", "a.test:5000"));
        assert!(!serves("a.test", "a.test:5000") && !serves(HUB_KEY, "a.test"));
    }
}

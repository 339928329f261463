//! The gateway's secrets. No error message shows one.

use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hmac::Mac;

use super::signature::mac;

const MAX_FILE: u64 = 64 << 10;
/// Whoever overhears one request can try secrets against it at leisure.
const LEAST_SECRET: usize = 16;

/// The access key's ID, its secret, and the metrics token.
const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "metrics_token"];
const VARIABLES: [&str; 3] =
    ["BULKHEAD_ACCESS_KEY_ID", "BULKHEAD_SECRET_ACCESS_KEY", "BULKHEAD_METRICS_TOKEN"];

type Profile = [Option<String>; 3];

#[derive(Default)]
pub struct Credentials {
    secrets: BTreeMap<String, String>,
    metrics_tokens: Vec<String>,
}

impl Credentials {
    /// Returns `None` if none of the variables is set.
    pub fn from_environment() -> Result<Option<Self>> {
        let mut profile = Profile::default();
        for (name, value) in VARIABLES.iter().zip(&mut profile) {
            *value = match env::var(name) {
                Err(VarError::NotUnicode(_)) => bail!("{name} is not UTF-8"),
                result => result.ok(),
            };
        }
        profile.iter().any(Option::is_some).then(|| Self::new([profile], VARIABLES)).transpose()
    }

    /// The format is that of `~/.aws/credentials`, and each profile is let in.
    pub fn from_file(path: &Path) -> Result<Self> {
        let read = || {
            let mut text = String::new();
            File::open(path)?.take(MAX_FILE + 1).read_to_string(&mut text)?;
            ensure!(text.len() as u64 <= MAX_FILE, "it is larger than {MAX_FILE} bytes");
            Self::parse(&text)
        };
        read().with_context(|| format!("cannot read the credentials in {path:?}"))
    }

    fn parse(text: &str) -> Result<Self> {
        let (mut profiles, mut profile) = (Vec::new(), Profile::default());
        for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
            if line.starts_with('[') {
                profiles.push(std::mem::take(&mut profile));
            } else if !line.is_empty() && !line.starts_with(['#', ';']) {
                let (key, value) = line.split_once('=').unwrap_or_default();
                ensure!(!key.is_empty(), "line {number} is neither KEY = VALUE nor [PROFILE]");
                let is_key = |known: &&str| key.trim().eq_ignore_ascii_case(known);
                // Clients keep other things in such a file, such as their region.
                let Some(index) = KEYS.iter().position(is_key) else { continue };
                let earlier = profile[index].replace(value.trim().to_owned());
                ensure!(earlier.is_none(), "line {number} repeats a key; start a new [PROFILE]");
            }
        }
        Self::new(profiles.into_iter().chain([profile]), KEYS)
    }

    fn new(profiles: impl IntoIterator<Item = Profile>, names: [&str; 3]) -> Result<Self> {
        let [id_name, secret_name, token_name] = names;
        let mut credentials = Self::default();
        for [id, secret, token] in profiles {
            for (name, value) in [(secret_name, &secret), (token_name, &token)] {
                let is_long = value.as_ref().is_none_or(|value| value.len() >= LEAST_SECRET);
                ensure!(is_long, "{name} must have at least {LEAST_SECRET} characters");
            }
            ensure!(id.is_some() == secret.is_some(), "{id_name} and {secret_name} go together");
            credentials.metrics_tokens.extend(token);
            let Some((id, secret)) = id.zip(secret) else { continue };
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
            ensure!(
                !id.is_empty() && id.bytes().all(is_allowed),
                "{id_name} must consist of letters, digits, and any of _-."
            );
            let earlier = credentials.secrets.insert(id, secret.clone());
            ensure!(earlier.is_none_or(|it| it == secret), "one {id_name} has two secrets");
        }
        ensure!(!credentials.secrets.is_empty(), "{id_name} and {secret_name} are missing");
        Ok(credentials)
    }

    pub(super) fn secret(&self, id: &str) -> Option<&str> {
        self.secrets.get(id).map(String::as_str)
    }

    /// Comparing MACs takes the same time wherever the tokens differ.
    pub(super) fn is_metrics_token(&self, given: &str) -> bool {
        let given = mac(b"", given).finalize().into_bytes();
        self.metrics_tokens.iter().any(|token| mac(b"", token).verify(&given).is_ok())
    }

    #[cfg(test)]
    pub(super) fn example() -> Self {
        Self::parse("aws_access_key_id = ada\naws_secret_access_key = not/a+real=secret").unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_editors_save_it() {
        let text = "\u{feff}# keys\r\n[default]\r\naws_access_key_id=a\r\n\r\n region = x\r\n\
                    AWS_SECRET_ACCESS_KEY = 0123456789abcdef== \r\n[b]\n; b\n\
                    aws_secret_access_key = fedcba9876543210\naws_access_key_id = b\n\
                    [prometheus]\nmetrics_token = 0000000000000000";
        let credentials = Credentials::parse(text).unwrap();
        assert_eq!(credentials.secret("a"), Some("0123456789abcdef=="));
        assert_eq!(credentials.secret("b"), Some("fedcba9876543210"));
        assert!(credentials.is_metrics_token("0000000000000000"));
        assert!(!credentials.is_metrics_token("000000000000000"));
    }

    #[test]
    fn a_bad_file_is_refused_without_showing_its_secrets() {
        for (text, cause) in [
            ("", "are missing"),
            ("metrics_token = hidden-hidden-hidden", "are missing"),
            ("aws_secret_access_key = hidden-hidden-hidden", "go together"),
            ("aws_access_key_id = a\naws_secret_access_key = hidden", "at least 16"),
            ("aws_access_key_id =\naws_secret_access_key = hidden-hidden-hidden", "letters"),
            ("aws_access_key_id = a\naws_access_key_id = b", "line 2 repeats"),
            ("[a]\nhidden", "line 2 is neither"),
        ] {
            let error = Credentials::parse(text).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("hidden"), "{text}: {error}");
        }
    }
}

//! A process's variables.

use bulkhead_images::Config;
use serde::{Deserialize, Serialize};

use super::Text;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Each is `NAME=value`, in the order in which they were first set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment(Vec<Text>);

impl Environment {
    /// Docker's defaults, and the image's variables over them.
    pub fn of_image(config: &Config, host_name: &str) -> Self {
        let mut environment = Self::default();
        environment.set("PATH", Some(DEFAULT_PATH));
        environment.set("HOSTNAME", Some(host_name));
        for entry in &config.env {
            let (name, value) = Self::split(entry.as_bytes());
            environment.set(name, value);
        }
        environment
    }

    pub fn split(entry: &[u8]) -> (&[u8], Option<&[u8]>) {
        let mut parts = entry.splitn(2, |&byte| byte == b'=');
        (parts.next().unwrap_or_default(), parts.next())
    }

    pub fn entries(&self) -> &[Text] {
        &self.0
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        Self::split(&self.0[self.position(name.as_bytes())?].0).1
    }

    /// No value unsets it.
    pub fn set(&mut self, name: impl AsRef<[u8]>, value: Option<impl AsRef<[u8]>>) {
        let name = name.as_ref();
        let entry = value.map(|value| Text([name, b"=", value.as_ref()].concat()));
        match (self.position(name), entry) {
            (Some(index), Some(entry)) => self.0[index] = entry,
            (Some(index), None) => _ = self.0.remove(index),
            (None, entry) => self.0.extend(entry),
        }
    }

    fn position(&self, name: &[u8]) -> Option<usize> {
        self.0.iter().position(|entry| Self::split(&entry.0).0 == name)
    }
}

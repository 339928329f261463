//! Functions: what was deployed. How a function runs is worked out anew by each node.

mod calls;
mod catalog;
mod runtime;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::calls::{Activity, Answer, DURATION_BOUNDS, Denial, DenialKind, Report};
use super::Id;
use super::disk::Format;
use super::network::Access;

/// Lambda's limits.
pub const MAX_PAYLOAD: usize = 6 << 20;
pub const MAX_EVENT_PAYLOAD: usize = 1 << 20;
pub const MAX_TIMEOUT: Duration = Duration::from_secs(900);
const MAX_NAME: usize = 64;

pub const MAX_CONCURRENCY: u32 = 1000;
const MAX_VARIABLES_SIZE: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// New with each deploy. It is also the name of the code in the store of code.
    pub revision: Id,
    pub modified: u64,
    /// The image's ID, and what the user called it.
    pub image: String,
    pub image_name: String,
    /// Without any, the image holds all.
    pub code: Option<Code>,
    pub handler: String,
    /// If it is empty, the code and the image say what is to be run.
    pub command: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// Bytes, for each instance.
    pub memory: u64,
    pub timeout: Duration,
    /// How many calls may run at once. With zero, all are refused.
    pub concurrency: u32,
    pub mode: Mode,
    pub network: Option<Access>,
    pub budget: Option<String>,
    /// What Lambda's clients have said and expect back, such as `Role`, under Lambda's names.
    pub remarks: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    /// In hexadecimal, and bytes: of the zip, or of the image that a folder became.
    pub sha256: String,
    pub size: u64,
}

/// Where a call runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// In a clone of the initialised runtime, which is then destroyed.
    #[default]
    Template,
    /// In a compartment that starts from nothing, and is then destroyed.
    Cold,
    /// In a clone that may have served other calls.
    Reuse,
}

/// What a deploy may replace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Replacing {
    Anything,
    Nothing,
    Revision(Id),
}

impl Format for Function {}

impl Function {
    pub const DEFAULT_MEMORY: u64 = 128 << 20;
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
    pub const DEFAULT_CONCURRENCY: u32 = 32;

    /// With the defaults, and no code.
    pub fn new(name: String, image: String, image_name: String) -> Result<Self> {
        Ok(Self {
            name,
            revision: Id::random()?,
            modified: super::now(),
            image,
            image_name,
            code: None,
            handler: String::new(),
            command: Vec::new(),
            variables: BTreeMap::new(),
            memory: Self::DEFAULT_MEMORY,
            timeout: Self::DEFAULT_TIMEOUT,
            concurrency: Self::DEFAULT_CONCURRENCY,
            mode: Mode::default(),
            network: None,
            budget: None,
            remarks: BTreeMap::new(),
        })
    }

    pub fn arn(name: &str) -> String {
        format!("arn:aws:lambda:us-east-1:000000000000:function:{name}")
    }

    /// Lambda's rule. A name that passes is safe in a path, a URL, a header and on a terminal.
    pub fn check_name(name: &str) -> Result<()> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        ensure!(
            (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(is_allowed),
            "the name {name:?} is invalid: only [a-zA-Z0-9_-] is allowed, up to {MAX_NAME} \
             characters"
        );
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        Self::check_name(&self.name)?;
        ensure!(
            !self.timeout.is_zero() && self.timeout <= MAX_TIMEOUT,
            "the timeout must be more than zero, and at most {} seconds",
            MAX_TIMEOUT.as_secs()
        );
        ensure!(self.concurrency <= MAX_CONCURRENCY, "the most concurrency is {MAX_CONCURRENCY}");
        for name in self.variables.keys() {
            ensure!(!name.is_empty() && !name.contains('='), "{name:?} cannot name a variable");
        }
        let size: usize = self.variables.iter().map(|(name, value)| name.len() + value.len()).sum();
        ensure!(
            size <= MAX_VARIABLES_SIZE,
            "the variables take {size} bytes, and the limit is {MAX_VARIABLES_SIZE}"
        );
        if let Some(access) = &self.network {
            access.check_limits()?;
            ensure!(
                access.namespace.is_none(),
                "a function has many instances, so it cannot join a network namespace"
            );
            ensure!(
                access.address.is_none() && access.published.is_empty(),
                "a function has many instances, so it can have no fixed address or published port"
            );
        }
        Ok(())
    }
}

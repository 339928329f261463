//! What compartments and budgets are called.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::launch::random;

const MAX_NAME: usize = 128;

/// 64 hexadecimal digits, and so safe in a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Id(String);

impl Id {
    pub fn random() -> Result<Self> {
        Ok(Self(random::<32>()?.iter().map(|byte| format!("{byte:02x}")).collect()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The twelve digits that Docker shows.
    pub fn short(&self) -> &str {
        &self.0[..12]
    }

    /// Names for a compartment that was given none, from the most readable to the surely unique.
    pub(super) fn names(&self) -> [String; 3] {
        const FIRST: &str = "able bold brave brisk calm clever eager fair gentle hardy jolly keen \
                             lively merry nimble proud quiet ready snug steady stout swift trim wise";
        const SECOND: &str = "anchor barque beacon bosun capstan clipper compass cutter dinghy \
                              galley harbour helm jib keel ketch mast pilot rudder schooner sextant \
                              skiff sloop tiller yawl";
        let pick = |words: &'static str, digits: &str| {
            let words: Vec<_> = words.split(' ').collect();
            words[usize::from_str_radix(digits, 16).unwrap_or_default() % words.len()]
        };
        let name = format!("{}_{}", pick(FIRST, &self.0[56..60]), pick(SECOND, &self.0[60..]));
        [name.clone(), format!("{name}_{}", &self.0[..3]), format!("{name}_{}", self.short())]
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        (text.len() == 64 && is_hex(&text)).then_some(Self(text)).ok_or("not a compartment's ID")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

pub(super) fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A name that passes is safe in a path and on a terminal.
pub fn check_name(name: &str) -> Result<()> {
    ensure!(
        name.len() <= MAX_NAME
            && name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte)),
        "the name {name:?} is invalid: only [a-zA-Z0-9][a-zA-Z0-9_.-]* is allowed, up to \
         {MAX_NAME} characters"
    );
    Ok(())
}

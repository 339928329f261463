//! Programs that the caller has run on the host at steps of a container's life.

use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config::Rest;

const MAX_COMPLAINT: u64 = 4096;
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hooks {
    pub prestart: Vec<Hook>,
    pub create_runtime: Vec<Hook>,
    pub poststart: Vec<Hook>,
    pub poststop: Vec<Hook>,
    #[serde(flatten)]
    pub rest: Rest,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hook {
    path: PathBuf,
    args: Vec<String>,
    env: Vec<String>,
    /// In seconds.
    timeout: Option<u64>,
}

impl Hooks {
    pub fn at_creation(&self) -> impl Iterator<Item = &Hook> {
        self.prestart.iter().chain(&self.create_runtime)
    }
}

impl Hook {
    /// It reads `state`, and runs in `bundle`. `scratch` is a folder for files without names.
    pub fn run(&self, state: &Value, bundle: &Path, scratch: &Path) -> Result<()> {
        self.execute(state, bundle, scratch)
            .with_context(|| format!("error running hook {:?}", self.path))
    }

    /// Its streams are files, so that neither it nor a child that it leaves can hold us up.
    fn execute(&self, state: &Value, bundle: &Path, scratch: &Path) -> Result<()> {
        let scratch = || tempfile::tempfile_in(scratch);
        let (mut input, mut output) = (scratch()?, scratch()?);
        input.write_all(state.to_string().as_bytes())?;
        input.rewind()?;

        let mut command = Command::new(&self.path);
        if let Some((name, arguments)) = self.args.split_first() {
            command.arg0(name).args(arguments);
        }
        command.env_clear().envs(self.env.iter().filter_map(|entry| entry.split_once('=')));
        if bundle.is_dir() {
            command.current_dir(bundle);
        }
        command.stdin(input).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let (mut child, began) = (command.spawn()?, Instant::now());
        let ending = loop {
            match (child.try_wait()?, self.timeout) {
                (Some(ending), _) => break ending,
                (None, None) => break child.wait()?,
                (None, Some(limit)) if began.elapsed().as_secs() >= limit => {
                    child.kill().and_then(|()| child.wait())?;
                    bail!("it ran past its timeout of {limit} s");
                }
                _ => sleep(PAUSE),
            }
        };
        let mut complaint = Vec::new();
        output.rewind().and_then(|()| output.take(MAX_COMPLAINT).read_to_end(&mut complaint))?;
        ensure!(ending.success(), "{ending}: {}", String::from_utf8_lossy(&complaint).trim());
        Ok(())
    }
}

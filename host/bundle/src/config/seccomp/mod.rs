//! `linux.seccomp`, as a filter for the personality to apply. Where the specification leaves a choice,
//! it is runc's.

mod bpf;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use syscalls::x86_64::Sysno;

use self::bpf::{Condition, Decision};
use super::Rest;

const ERRNO: u32 = 0x0005_0000;
const LOG: u32 = 0x7ffc_0000;
const ALLOW: u32 = 0x7fff_0000;
const EPERM: u16 = 1;
const ENOSYS: u32 = 38;

/// A compartment takes only x86-64's calls, and the flags change no verdict.
const MOOT: [&str; 2] = ["architectures", "flags"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Seccomp {
    default_action: String,
    default_errno_ret: Option<u16>,
    syscalls: Vec<Rule>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    names: Vec<String>,
    action: String,
    errno_ret: Option<u16>,
    args: Vec<Argument>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Argument {
    index: u32,
    value: u64,
    value_two: u64,
    op: String,
}

impl Seccomp {
    /// It is empty if the profile is.
    pub fn filter(&self) -> Result<Vec<u64>> {
        self.rest.refuse("linux.seccomp.", &MOOT)?;
        if self.default_action.is_empty() && self.syscalls.is_empty() {
            return Ok(Vec::new());
        }
        let default = verdict(&self.default_action, self.default_errno_ret)?;
        let mut calls = BTreeMap::<u32, Decision>::new();
        for rule in &self.syscalls {
            let (verdict, ways) = (verdict(&rule.action, rule.errno_ret)?, rule.ways_to_match()?);
            // Profiles name the calls of every machine.
            for call in rule.names.iter().filter_map(|name| name.parse::<Sysno>().ok()) {
                let decision = calls.entry(call.id() as u32).or_insert(Decision::always(default));
                if verdict == default || decision.otherwise != default {
                    continue;
                }
                match rule.args.is_empty() {
                    true => *decision = Decision::always(verdict),
                    false => decision.cases.extend(ways.iter().map(|way| (way.clone(), verdict))),
                }
            }
        }

        // A call that is newer than the profile fails as on an old kernel, so that programs fall back.
        let newer = if [ALLOW, LOG].contains(&default) { default } else { ERRNO | ENOSYS };
        let end = calls.last_key_value().map_or(0, |(last, _)| last + 1);
        let known = (0..end).map(|call| calls.remove(&call).unwrap_or(Decision::always(default)));
        bpf::compile(known.chain([Decision::always(if end == 0 { default } else { newer })]))
    }
}

impl Rule {
    /// All of its conditions must hold, unless two are on one argument: then any will do.
    fn ways_to_match(&self) -> Result<Vec<Vec<Condition>>> {
        let all = self.args.iter().map(Argument::condition).collect::<Result<Vec<_>>>()?;
        let arguments: BTreeSet<_> = all.iter().map(|condition| condition.argument).collect();
        Ok(match arguments.len() == all.len() {
            true => vec![all],
            false => all.into_iter().map(|condition| vec![condition]).collect(),
        })
    }
}

impl Argument {
    fn condition(&self) -> Result<Condition> {
        let &Self { index: argument, value, value_two, ref op } = self;
        ensure!(argument < 6, "linux.seccomp: a system call has no argument {argument}");
        let comparing = |holds| Condition { argument, mask: u64::MAX, value, holds };
        Ok(match op.as_str() {
            "SCMP_CMP_LT" => comparing([true, false, false]),
            "SCMP_CMP_LE" => comparing([true, true, false]),
            "SCMP_CMP_EQ" => comparing([false, true, false]),
            "SCMP_CMP_NE" => comparing([true, false, true]),
            "SCMP_CMP_GE" => comparing([false, true, true]),
            "SCMP_CMP_GT" => comparing([false, false, true]),
            "SCMP_CMP_MASKED_EQ" => Condition {
                mask: value,
                value: value_two & value,
                ..comparing([false, true, false])
            },
            op => bail!("linux.seccomp: the operator {op:?} is not supported"),
        })
    }
}

/// A `SECCOMP_RET_`, with its data.
fn verdict(action: &str, errno: Option<u16>) -> Result<u32> {
    let data = u32::from(errno.unwrap_or(EPERM));
    Ok(match action {
        "SCMP_ACT_KILL_PROCESS" => 0x8000_0000,
        "SCMP_ACT_KILL" | "SCMP_ACT_KILL_THREAD" => 0,
        "SCMP_ACT_TRAP" => 0x0003_0000,
        "SCMP_ACT_ERRNO" => ERRNO | data,
        "SCMP_ACT_TRACE" => 0x7ff0_0000 | data,
        "SCMP_ACT_LOG" => LOG,
        "SCMP_ACT_ALLOW" => ALLOW,
        action => bail!("linux.seccomp: the action {action:?} is not supported"),
    })
}

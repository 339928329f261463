//! Turns a decision for each system call into classic BPF: a binary search by the call's number.

use anyhow::{Result, ensure};

const MOST_INSTRUCTIONS: usize = 4096;

const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const SKIP: u16 = 0x05;
const IF_EQUAL: u16 = 0x15;
const IF_GREATER: u16 = 0x25;
const IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;

/// Offsets in a `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARGUMENTS: u32 = 16;

#[derive(Clone, PartialEq, Eq)]
pub struct Condition {
    pub argument: u32,
    pub mask: u64,
    pub value: u64,
    /// When the masked argument is less than the value, equal to it, and greater.
    pub holds: [bool; 3],
}

#[derive(PartialEq, Eq)]
pub struct Decision {
    /// The first whose conditions all hold gives the verdict. None has more than six.
    pub cases: Vec<(Vec<Condition>, u32)>,
    pub otherwise: u32,
}

fn branch(code: u16, constant: u32, if_true: u8, if_false: u8) -> u64 {
    u64::from(code)
        | u64::from(if_true) << 16
        | u64::from(if_false) << 24
        | u64::from(constant) << 32
}

fn plain(code: u16, constant: u32) -> u64 {
    branch(code, constant, 0, 0)
}

/// The decisions come in the order of the calls' numbers, and the last is for all that are left.
pub fn compile(decisions: impl Iterator<Item = Decision>) -> Result<Vec<u64>> {
    let mut runs: Vec<_> = (0..).zip(decisions).collect();
    runs.dedup_by(|later, earlier| later.1 == earlier.1);
    let program = [vec![plain(LOAD, NUMBER)], search(&runs)].concat();
    ensure!(
        program.len() <= MOST_INSTRUCTIONS,
        "linux.seccomp takes {} instructions, and the limit is {MOST_INSTRUCTIONS}",
        program.len()
    );
    Ok(program)
}

fn search(runs: &[(u32, Decision)]) -> Vec<u64> {
    if let [(_, decision)] = runs {
        return decision.code();
    }
    let (low, high) = runs.split_at(runs.len() / 2);
    let (middle, low) = (high[0].0, search(low));
    // A branch reaches only 255 instructions.
    let fork = vec![branch(IF_AT_LEAST, middle, 0, 1), plain(SKIP, low.len() as u32)];
    [fork, low, search(high)].concat()
}

impl Decision {
    pub fn always(verdict: u32) -> Self {
        Self { cases: Vec::new(), otherwise: verdict }
    }

    fn code(&self) -> Vec<u64> {
        let cases = self.cases.iter().flat_map(|(conditions, verdict)| {
            conditions.iter().rfold(vec![plain(RETURN, *verdict)], |rest, condition| {
                [&condition.code(rest.len() as u8)[..], &rest].concat()
            })
        });
        cases.chain([plain(RETURN, self.otherwise)]).collect()
    }
}

impl Condition {
    /// Unless it holds, it skips that many instructions after its own.
    fn code(&self, skipped: u8) -> [u64; 8] {
        let [less, equal, greater] = self.holds.map(|holds| if holds { 0 } else { skipped });
        let (low, high) = (|word: u64| word as u32, |word: u64| (word >> 32) as u32);
        let place = ARGUMENTS + 8 * self.argument;
        [
            plain(LOAD, place + 4),
            plain(AND, high(self.mask)),
            branch(IF_GREATER, high(self.value), 5 + greater, 0),
            branch(IF_EQUAL, high(self.value), 0, 4 + less),
            plain(LOAD, place),
            plain(AND, low(self.mask)),
            branch(IF_GREATER, low(self.value), 1 + greater, 0),
            branch(IF_EQUAL, low(self.value), equal, less),
        ]
    }
}

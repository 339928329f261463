//! Runs a fuzzer's cases, each from a seed of its own. `docs/fuzzing.md` has the variables.

#![forbid(unsafe_code)]

mod case;
pub mod fuse;
mod tally;
pub mod tar;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{env, io, process, thread};

pub use case::Case;
pub use tally::Tally;

/// A case that takes longer has hung.
const PATIENCE: Duration = Duration::from_secs(120);

/// `short` is the number of cases in an ordinary run of the tests.
pub fn run(short: u64, mut fuzzer: impl FnMut(&mut Case)) -> Tally {
    let name = thread::current().name().unwrap_or("fuzzer").to_owned();
    let (seed, seconds) = (variable("FUZZ_SEED"), variable("FUZZ_SECONDS"));
    let first = seed.unwrap_or_else(|| seconds.map_or(0, |_| fastrand::u64(..1 << 62)));
    if seconds.is_some() {
        say(format!("{name}: starts at seed {first}"));
    }
    let (begun, seeds) = channel();
    let watched = name.clone();
    thread::spawn(move || watch(&watched, &seeds));

    let (start, mut tally, mut count) = (Instant::now(), Tally::default(), 0);
    while match seconds {
        Some(seconds) => start.elapsed().as_secs() < seconds,
        None => count < seed.map_or(short, |_| 1),
    } {
        let seed = first.wrapping_add(count);
        begun.send(seed).unwrap();
        let mut case = Case::new(seed, &mut tally);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| fuzzer(&mut case))) {
            say(format!("{name}: failed; replay it with FUZZ_SEED={seed}"));
            resume_unwind(panic);
        }
        count += 1;
    }
    if seconds.is_some() {
        say(format!("{name}: {count} cases; {tally}"));
    }
    tally.is_partial = count < short;
    tally
}

fn watch(name: &str, seeds: &Receiver<u64>) {
    let mut latest = 0;
    loop {
        match seeds.recv_timeout(PATIENCE) {
            Ok(seed) => latest = seed,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                say(format!("{name}: hangs; replay it with FUZZ_SEED={latest}"));
                process::exit(1);
            }
        }
    }
}

fn variable(name: &str) -> Option<u64> {
    let text = env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

/// The test runner would hold back what `eprintln!` prints.
fn say(line: String) {
    let _ = io::stderr().write_all((line + "\n").as_bytes());
}

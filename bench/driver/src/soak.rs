//! Compartments that end at every moment of their lives, and in every way.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bulkhead_images::StoredImage;
use bulkhead_node::client::Run;
use bulkhead_node::home::Home;
use bulkhead_node::state::{Exit, Spec};

const WORKERS: usize = 8;
const REPORT_EVERY: u64 = 10_000;
const HANG: Duration = Duration::from_secs(120);

/// The helpers of tests/tenants/churn.c.
const WORK: [&str; 7] = [
    "end_at_once",
    "fork_and_exec",
    "start_threads",
    "change_mappings",
    "change_files",
    "pass_signals",
    "flood_output",
];

pub fn soak(home: &Home, image: &StoredImage, count: u64) -> Result<()> {
    let specs = WORK.iter().map(|work| Spec::plain(image, &["/churn", "--helper", work]));
    let specs = specs.collect::<Result<Vec<_>>>()?;
    let (begun, start, tally) =
        (AtomicU64::new(0), Instant::now(), Mutex::new(BTreeMap::<_, u64>::new()));
    let work = || {
        while let number = begun.fetch_add(1, Relaxed)
            && number < count
        {
            let ending = one_life(home, specs[fastrand::usize(..specs.len())].clone())?;
            *tally.lock().expect("a worker panicked").entry(ending).or_default() += 1;
            if (number + 1).is_multiple_of(REPORT_EVERY) {
                println!("{} after {} s", number + 1, start.elapsed().as_secs());
            }
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        let mut workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(work)).collect();
        let mut progress = (0, Instant::now());
        while !workers.is_empty() {
            thread::sleep(Duration::from_millis(200));
            let mut results =
                workers.extract_if(.., |worker| worker.is_finished()).map(|worker| worker.join());
            if let Some(Ok(Err(error))) = results.find(|result| !matches!(result, Ok(Ok(())))) {
                give_up(&format!("{error:#}"));
            }
            if progress.0 != begun.load(Relaxed) {
                progress = (begun.load(Relaxed), Instant::now());
            } else if progress.1.elapsed() > HANG {
                give_up(&format!("a compartment has hung; {} were begun", progress.0));
            }
        }
    });
    let tally = tally.into_inner()?;
    tally.iter().for_each(|(ending, count)| println!("{count:>8} {ending}"));
    ensure!(tally.values().sum::<u64>() == count, "some compartments are not accounted for");
    Ok(())
}

/// The other workers may never return.
fn give_up(reason: &str) -> ! {
    eprintln!("the soak has failed: {reason}");
    std::process::exit(1)
}

/// Returns how it ended.
fn one_life(home: &Home, mut spec: Spec) -> Result<&'static str> {
    let one_in = |odds| fastrand::u8(..odds) == 0;
    spec.limits.memory = if one_in(8) { fastrand::u64(4..8) << 20 } else { 64 << 20 };
    spec.limits.quota = if one_in(16) { 200 } else { 0 };
    spec.limits.cpus = if one_in(8) { fastrand::u64(1..16) } else { 0 };
    if one_in(4) {
        spec.process.uid = 1000;
    }
    let run = Run::start(home, &spec)?;
    // Up to 65 ms, and most often early, where more different things happen.
    thread::sleep(Duration::from_micros(fastrand::u64(..1 << fastrand::u8(8..=16))));
    if one_in(2) {
        drop(run);
        return Ok("were killed by the kernel");
    }
    run.kill();
    let finished = run.wait()?;
    Ok(match finished.exit {
        Exit::Status(0) => "finished first",
        Exit::Signal(9) | Exit::Killed => "were sent SIGKILL",
        Exit::OutOfMemory => "ran out of memory",
        _ => anyhow::bail!(
            "{:?} ended wrongly: {:?} {}",
            spec.process.arguments,
            finished.exit,
            String::from_utf8_lossy(&finished.stderr)
        ),
    })
}

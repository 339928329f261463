//! Runs many compartments on the node of `$BULKHEAD_HOME`, which must be running.

#![forbid(unsafe_code)]

mod soak;

use std::sync::Barrier;
use std::thread;

use anyhow::{Result, ensure};
use bulkhead_images::Store;
use bulkhead_node::client::Run;
use bulkhead_node::home::Home;
use bulkhead_node::state::{Exit, Spec, Usage};
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Starts each when the last is free, and prints their mean life in nanoseconds
    InARow { count: u64, image: String, program: String },
    /// Prints the nanoseconds in the node from the first start to the last page freed
    AtOnce { count: usize, image: String, program: String },
    /// Runs the programs of tests/tenants, and kills them at random moments
    Soak { count: u64, image: String },
}

fn main() -> Result<()> {
    let (command, home) = (Command::parse(), Home::from_environment()?);
    let store = Store::open(home.path())?;
    match command {
        Command::InARow { count, image, program } => {
            let spec = Spec::plain(&store.resolve(&image)?, &[&program])?;
            let total: Result<u64> = (0..count).map(|_| Ok(run(&home, &spec)?.life)).sum();
            println!("{}", total? / count.max(1));
        }
        Command::AtOnce { count, image, program } => {
            println!(
                "{}",
                at_once(&home, &Spec::plain(&store.resolve(&image)?, &[&program])?, count)?
            );
        }
        Command::Soak { count, image } => soak::soak(&home, &store.resolve(&image)?, count)?,
    }
    Ok(())
}

fn run(home: &Home, spec: &Spec) -> Result<Usage> {
    let finished = Run::start(home, spec)?.wait()?;
    ensure!(finished.exit == Exit::Status(0), "a run failed: {finished:?}");
    Ok(finished.usage)
}

fn at_once(home: &Home, spec: &Spec, count: usize) -> Result<u64> {
    let gate = Barrier::new(count);
    let wait_and_run = || {
        gate.wait();
        run(home, spec)
    };
    let usages = thread::scope(|scope| {
        let runs: Vec<_> = (0..count).map(|_| scope.spawn(wait_and_run)).collect();
        runs.into_iter().map(|run| run.join().expect("a run panicked")).collect::<Result<Vec<_>>>()
    })?;
    let first = usages.iter().map(|usage| usage.freed_at - usage.life).min().unwrap_or(0);
    Ok(usages.iter().map(|usage| usage.freed_at - first).max().unwrap_or(0))
}

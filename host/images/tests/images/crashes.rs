//! Commands that are killed, and commands that overlap.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use bulkhead_images::{Progress, Source, Store, Window};

use crate::support::{Home, Hook, Tar, inode};
use crate::window::shows;

const VICTIM_HOME: &str = "BULKHEAD_TEST_VICTIM_HOME";
const VICTIM_STAGE: &str = "BULKHEAD_TEST_VICTIM_STAGE";
const READY: &str = "ready to be killed";

fn archive(byte: u8) -> Vec<u8> {
    Tar::new().file("f", vec![byte; 600_000]).finish()
}

fn import_and_place(home: &Path, name: &str, byte: u8, progress: &mut dyn Progress) {
    let (store, window) = (Store::open(home).unwrap(), Window::open(home).unwrap());
    let source = Source::Stream(&mut &archive(byte)[..]);
    let image = store.import(source, &name.parse().unwrap(), progress).unwrap();
    window.place(&image, progress).unwrap();
}

/// Runs the current test again in a process of its own, and kills that `delay` after it is ready.
fn kill_victim(home: &Home, stage: &str, delay: Duration) {
    let mut victim = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(VICTIM_HOME, home.path())
        .env(VICTIM_STAGE, stage)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
    let ready = lines.any(|line| line.unwrap().contains(READY));
    thread::sleep(delay);
    victim.kill().unwrap();
    assert!(victim.wait().unwrap().code().is_none() && ready, "the victim ended by itself");
}

fn victim_home() -> Option<PathBuf> {
    env::var_os(VICTIM_HOME).map(PathBuf::from)
}

/// Every listed image is complete, in the store and in the window, and a change leaves no others.
fn assert_whole(home: &Home) {
    let window = Window::open(home.path()).unwrap();
    import_and_place(home.path(), "survivor", 255, &mut ());
    let listed = home.store.list().unwrap();
    for summary in &listed {
        let image = home.store.resolve(&summary.id.hex()).unwrap();
        let data = inode(&image, "f").data().unwrap();
        assert!(data[0] != 0 && data == vec![data[0]; 600_000]);
        assert!(shows(&window, window.place(&image, &mut ()).unwrap(), &image));
    }
    assert_eq!(home.files().len(), 2 * listed.len());
}

#[test]
fn an_import_killed_in_any_stage_is_whole_or_absent() {
    if let Some(home) = victim_home() {
        let fatal = env::var(VICTIM_STAGE).unwrap();
        let mut hook = Hook(None, |stage: bulkhead_images::Stage, _| {
            if stage.to_string() == fatal {
                println!("{READY}");
                thread::sleep(Duration::from_secs(60));
            }
        });
        return import_and_place(&home, "victim", 1, &mut hook);
    }
    for (stage, stored) in [("Reading", false), ("Writing", false), ("Placing", true)] {
        let home = Home::new();
        kill_victim(&home, stage, Duration::ZERO);
        assert_eq!(home.store.resolve("victim").is_ok(), stored);
        assert_whole(&home);
    }
}

#[test]
fn the_store_stays_whole_whenever_its_commands_are_killed() {
    if let Some(home) = victim_home() {
        println!("{READY}");
        for byte in (1..=3).cycle().take(10_000) {
            import_and_place(&home, "victim", byte, &mut ());
            Store::open(&home).unwrap().remove("victim", false).unwrap();
            Window::open(&home).unwrap().reclaim().unwrap();
        }
        return;
    }
    let home = Home::new();
    for step in 0..30 {
        kill_victim(&home, "", Duration::from_micros(3700 * step));
        assert_whole(&home);
    }
}

#[test]
fn overlapping_commands_lose_nothing() {
    let home = Home::new();
    thread::scope(|scope| {
        for worker in 1..=4 {
            let home = &home;
            scope.spawn(move || {
                for round in 1..=4 {
                    import_and_place(
                        home.path(),
                        &format!("image{worker}:{round}"),
                        round,
                        &mut (),
                    );
                }
                home.store.remove(&format!("image{worker}:1"), false).unwrap();
            });
        }
    });
    let names: Vec<_> = home.store.list().unwrap().iter().map(|image| image.tags.len()).collect();
    assert_eq!(names, [4, 4, 4]);
    assert_whole(&home);
}

//! `doctor`: whether this host can run a node, and what to do if not. It changes nothing.

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use bulkhead_node::home::Home;
use bulkhead_node::{BUILD, client, hardware, qemu};
use indicatif::HumanBytes;
use rustix::fs::Access;

use crate::output;

const OLDEST_QEMU: (u32, u32) = (7, 2);
const LITTLE_DISK: u64 = 1 << 30;

/// An error in its place is something that blocks running.
enum Finding {
    Fine(String),
    Warning(String),
}

use Finding::{Fine, Warning};

pub fn examine(home: &Home) -> Result<ExitCode> {
    let mut findings = match qemu::find() {
        Ok(qemu) => vec![
            ("QEMU", version(&qemu)),
            ("Firmware", firmware(&qemu)),
            ("Devices", devices(&qemu)),
        ],
        Err(missing) => vec![("QEMU", Err(missing.into()))],
    };
    // The home folder is made on first use, inside the nearest one that exists.
    let nearest = home.path().ancestors().find(|path| path.exists()).unwrap_or(home.path());
    findings.extend([
        ("Acceleration", Ok(acceleration())),
        ("Meltdown", Ok(meltdown())),
        ("Home", home_folder(home, nearest)),
        ("Disk", disk(nearest)),
        ("Node", node(home)),
    ]);

    let blocked = findings.iter().any(|(_, finding)| finding.is_err());
    let rows = findings.into_iter().map(|(subject, finding)| match finding {
        Ok(Fine(text)) => ["ok".into(), subject.into(), text],
        Ok(Warning(text)) => ["warning".into(), subject.into(), text],
        Err(error) => ["problem".into(), subject.into(), format!("{error:#}")],
    });
    output::table(&rows.collect::<Vec<_>>())?;
    Ok(if blocked { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn ask(qemu: &Path, arguments: &[&str]) -> Result<String> {
    let command = || format!("`{} {}`", qemu.display(), arguments.join(" "));
    let output = Command::new(qemu).args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", command()))?;
    ensure!(output.status.success(), "{} failed ({}); reinstall QEMU", command(), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn version(qemu: &Path) -> Result<Finding> {
    let banner = ask(qemu, &["-version"])?;
    let path = qemu.display();
    let (major, minor) =
        parse_version(&banner).with_context(|| format!("{path} does not answer as QEMU does"))?;
    let (oldest_major, oldest_minor) = OLDEST_QEMU;
    ensure!(
        (major, minor) >= OLDEST_QEMU,
        "{path} is version {major}.{minor}; install {oldest_major}.{oldest_minor} or later"
    );
    Ok(Fine(format!("{path}, version {major}.{minor}")))
}

fn parse_version(banner: &str) -> Option<(u32, u32)> {
    let mut numbers = banner.strip_prefix("QEMU emulator version ")?.split(['.', ' ', '\n']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn firmware(qemu: &Path) -> Result<Finding> {
    let folders = ask(qemu, &["-L", "help"])?;
    let mut candidates = folders.lines().map(|folder| Path::new(folder).join(qemu::FIRMWARE));
    let path = candidates.find(|path| path.is_file()).with_context(|| {
        format!("QEMU has no {}; install the package qemu-system-data", qemu::FIRMWARE)
    })?;
    Ok(Fine(path.display().to_string()))
}

fn devices(qemu: &Path) -> Result<Finding> {
    let known = ask(qemu, &["-device", "help"])?;
    let mut missing = qemu::devices();
    missing.retain(|device| !known.contains(&format!("name \"{device}\"")));
    ensure!(
        missing.is_empty(),
        "this QEMU lacks {}; install the package qemu-system-x86",
        missing.join(", ")
    );
    Ok(Fine(qemu::devices().join(", ")))
}

fn acceleration() -> Finding {
    match hardware::check_kvm() {
        Ok(()) => Fine("KVM".to_owned()),
        Err(why) => Warning(format!(
            "emulation (TCG), because {why}. It is slower than KVM, and not safe against hostile \
             programs"
        )),
    }
}

fn meltdown() -> Finding {
    match hardware::has_meltdown() {
        Some(false) => Fine("this CPU is not affected".to_owned()),
        Some(true) => Warning(
            "this CPU is affected, and so unsupported: under KVM, one compartment could read \
             another's memory"
                .to_owned(),
        ),
        None => Warning("the host's kernel does not say whether this CPU is affected".to_owned()),
    }
}

fn home_folder(home: &Home, nearest: &Path) -> Result<Finding> {
    let usable = rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_ok();
    ensure!(
        usable && nearest.is_dir(),
        "{} is not a folder that you can write to; set BULKHEAD_HOME to one",
        nearest.display()
    );
    Ok(Fine(home.path().display().to_string()))
}

fn disk(folder: &Path) -> Result<Finding> {
    let disk = rustix::fs::statvfs(folder).context("cannot measure the free space")?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    Ok(match free {
        ..LITTLE_DISK => Warning(format!("only {} free; an import may fail", HumanBytes(free))),
        _ => Fine(format!("{} free", HumanBytes(free))),
    })
}

fn node(home: &Home) -> Result<Finding> {
    let status = client::status(home)?;
    if !status.running {
        return Ok(Fine("not running; the first command that needs one starts it".to_owned()));
    }
    let build = status.build.unwrap_or_default();
    ensure!(build == BUILD, client::Error::OtherBuild(build));
    ensure!(status.responding, "running, but not responding; run `bulkhead node stop`");
    Ok(Fine("running".to_owned()))
}

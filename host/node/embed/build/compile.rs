//! The nested Cargo run. Stable Cargo cannot depend on a binary for another target by itself.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::features::Feature;

const TARGET: &str = "x86_64-unknown-none";
const PROFILE: &str = if cfg!(feature = "speed") { "node" } else { "small-node" };

/// Prefixes of the variables that describe the outer build, and must not shape the node.
const OUTER_SETTINGS: [&str; 12] = [
    "CARGO_BUILD_",
    "CARGO_CFG_",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_FEATURE_",
    "CARGO_INCREMENTAL",
    "CARGO_PROFILE_",
    "CARGO_TARGET_",
    "CLIPPY_",
    "RUSTC_BOOTSTRAP",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTC_WRAPPER",
    "RUSTFLAGS",
];

/// Builds the named binaries, and returns the folder that holds them.
pub fn node(workspace: &Path, out: &Path, binaries: &[&str]) -> Result<PathBuf> {
    let (built, left_out): (Vec<_>, Vec<_>) =
        Feature::ALL.into_iter().partition(|it| it.is_built());
    let name: String = left_out.iter().map(|it| format!("-no-{}", it.name())).collect();
    let target_folder = top_folder(out).join(format!("embedded{name}"));
    let mut cargo = Command::new(env::var_os("CARGO").context("CARGO is not set")?);
    for (name, _) in env::vars_os() {
        if OUTER_SETTINGS.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(workspace).args(["build", "--profile", PROFILE, "--target", TARGET]);
    cargo.arg("--target-dir").arg(&target_folder);
    cargo.arg("--config").arg(format!("target.{TARGET}.rustflags={:?}", flags(workspace)));
    cargo.args(binaries.iter().map(|name| format!("--package=bulkhead-{name}")));
    cargo.arg("--no-default-features");
    cargo.args(built.iter().map(|it| format!("--features=bulkhead-abi/{}", it.name())));
    cargo.args(Feature::Snapshots.is_built().then_some("--features=bulkhead-kernel/cloning"));

    if !rustc_path(&["target-libdir", "--target", TARGET])?.is_dir() {
        ensure!(
            rustc_path(&["sysroot"])?.join("lib/rustlib/src/rust/library").is_dir(),
            "cannot build the node: Rust's {TARGET} target is not installed. \
             Run `rustup target add {TARGET}`, or install rust-src."
        );
        cargo.env("RUSTC_BOOTSTRAP", "1").arg("-Zbuild-std=core,alloc");
    }

    // The outer Cargo reads a build script's standard output as instructions.
    let status = cargo.stdout(std::io::stderr()).status().context("cannot run cargo")?;
    ensure!(status.success(), "the node did not compile; the errors are above");
    Ok(target_folder.join(TARGET).join(PROFILE))
}

/// The node has a folder of its own, since the outer Cargo has locked the usual one. It lies at the top of the
/// outer target folder, so that every outer profile shares one node. `out` has the form
/// `TOP/PROFILE/build/PACKAGE/out`.
fn top_folder(out: &Path) -> PathBuf {
    let build = out.ancestors().nth(2).filter(|build| build.ends_with("build"));
    build.and_then(|build| build.ancestors().nth(2)).unwrap_or(out).to_owned()
}

/// Backtraces follow frame pointers. Remapped paths keep the builder's folders out of the node.
fn flags(workspace: &Path) -> Vec<String> {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let mut flags = vec!["-Cforce-frame-pointers=yes".to_owned()];
    // The vector registers are the Linux programs', and nothing saves them for the personality.
    flags.push(r#"--cfg=chacha20_backend="soft""#.to_owned());
    if !cfg!(feature = "speed") {
        flags.extend(
            ["-Clink-arg=--icf=all", "-Cllvm-args=-enable-machine-outliner"].map(Into::into),
        );
    }
    flags.extend(cargo_home.map(|home| format!("--remap-path-prefix={}=cargo", home.display())));
    flags.push(format!("--remap-path-prefix={}=.", workspace.display()));
    flags
}

fn rustc_path(request: &[&str]) -> Result<PathBuf> {
    let rustc = env::var_os("RUSTC").context("RUSTC is not set")?;
    let output = Command::new(rustc).arg("--print").args(request).output();
    Ok(String::from_utf8(output.context("cannot run rustc")?.stdout)?.trim_end().into())
}

//! The build script of every native program.

use std::path::Path;

fn main() {
    let package = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets this");
    let mut scripts = Path::new(&package).ancestors().map(|folder| folder.join("lib/task/task.ld"));
    let script = scripts.find(|script| script.exists()).expect("task.ld lies beside this script");
    println!("cargo::rerun-if-changed={}", script.display());
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("none") {
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
        println!("cargo::rustc-link-arg-bins=--no-pie");
    }
}

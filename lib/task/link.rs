//! The build script of every native program.

fn main() {
    let folder = std::path::Path::new(file!()).parent().expect("a file has a folder");
    let workspace = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .find(|ancestor| ancestor.join(folder).join("task.ld").exists())
        .expect("task.ld lies beside this script");
    let script = workspace.join(folder).join("task.ld");
    println!("cargo::rerun-if-changed={}", script.display());
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("none") {
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
        println!("cargo::rustc-link-arg-bins=--no-pie");
    }
}

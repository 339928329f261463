//! A network of one test's own, which no packet can leave.

use std::process::Command;

const MARK: &str = "BULKHEAD_TEST_IN_NAMESPACE";

/// Runs the calling test again in a new namespace, where it goes on to call `test`.
pub fn inside(test: impl FnOnce()) {
    if std::env::var_os(MARK).is_some() {
        ip("link set lo up");
        return test();
    }
    let output = Command::new("unshare")
        .args(["--user", "--map-root-user", "--net"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(MARK, "1")
        .output()
        .unwrap();
    let [said, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(said.contains("1 passed"), "{said}{errors}");
}

pub fn ip(arguments: &str) {
    let mut command = Command::new("ip");
    command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").args(arguments.split(' '));
    assert!(command.status().unwrap().success(), "ip {arguments}");
}

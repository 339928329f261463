use clap::Parser;
use zerocopy::FromBytes;

use super::*;
use crate::{Cli, Command};

fn image() -> Config {
    Config {
        entrypoint: vec!["init".into()],
        cmd: vec!["serve".into()],
        env: vec!["PATH=/opt".into(), "KEPT=1".into(), "UNSET=1".into()],
        working_dir: "srv".into(),
        ..Config::default()
    }
}

fn process<S: AsRef<OsStr>>(config: &Config, line: &[S]) -> Result<Process> {
    let words = ["bulkhead", "run"].map(OsStr::new).into_iter().chain(line.iter().map(S::as_ref));
    let Command::Run(options) = Cli::try_parse_from(words)?.command else { unreachable!() };
    let user = User { uid: 5, gid: 6, groups: vec![6, 7], home: "/home/u".into() };
    Process::new(&options, config, user, |name| (name == "OURS").then(|| "x".into()))
}

fn arguments_of(line: &[&str]) -> Vec<OsString> {
    process(&image(), line).unwrap().arguments
}

#[test]
fn a_command_replaces_cmd_and_an_entrypoint_clears_it() {
    assert_eq!(arguments_of(&["image"]), ["init", "serve"]);
    assert_eq!(arguments_of(&["image", "check"]), ["init", "check"]);
    assert_eq!(arguments_of(&["--entrypoint", "sh", "image"]), ["sh"]);
    assert_eq!(arguments_of(&["--entrypoint", "", "image", "ls"]), ["ls"]);
    assert!(process(&image(), &["--entrypoint=", "image"]).is_err());
}

#[test]
fn options_end_at_the_image() {
    let line = ["-i", "-i", "--rm", "image", "--help", "-e", "--", "--trace"];
    assert_eq!(arguments_of(&line), ["init", "--help", "-e", "--", "--trace"]);
    assert_eq!(arguments_of(&["image", "--", "x"]), ["init", "--", "x"]);
    assert!(process(&image(), &["--unknown", "image"]).is_err());
}

#[test]
fn flags_override_the_images_variables_which_override_the_defaults() {
    let line = ["-e", "A=1", "-e", "OURS", "-e", "UNSET", "-e", "HOSTNAME=h", "-eA=2=3", "image"];
    let variables: Vec<_> = process(&image(), &line).unwrap().variables().collect();
    assert_eq!(variables, ["PATH=/opt", "HOSTNAME=h", "KEPT=1", "A=2=3", "OURS=x", "HOME=/home/u"]);
    assert!(process(&image(), &["-e", "=1", "image"]).is_err());
}

#[test]
fn the_working_directory_is_always_absolute() {
    assert_eq!(process(&image(), &["image"]).unwrap().working_directory, "/srv");
    assert_eq!(process(&Config::default(), &["image", "ls"]).unwrap().working_directory, "/");
    assert!(process(&image(), &["-w", "relative", "image"]).is_err());
}

#[test]
fn the_launch_carries_the_user_and_arguments_that_are_not_utf8() {
    let line = [&b"--trace"[..], b"image", b"\xff\xfe"].map(OsStr::from_bytes);
    let bytes = process(&Config::default(), &line).unwrap().encode().unwrap();
    let (launch, rest) = Launch::read_from_prefix(&bytes).unwrap();
    let (groups, rest) = <[u32; 2]>::read_from_prefix(rest).unwrap();
    let strings: Vec<_> = rest.split(|&byte| byte == 0).collect();

    assert_eq!((launch.uid, launch.gid, launch.group_count, groups), (5, 6, 2, [6, 7]));
    assert_eq!((launch.argument_count, launch.environment_count), (1, 3));
    assert_eq!(launch.flags, LaunchFlags::TRACE);
    assert_eq!(strings[0].len(), 12);
    assert_eq!(strings[1..3], [&b"/"[..], b"\xff\xfe"]);
    assert_eq!(strings[4], [b"HOSTNAME=", strings[0]].concat());
}

#[test]
fn an_image_cannot_smuggle_in_strings_with_a_nul() {
    let config = Config { env: vec!["A=1\0B=2".into()], ..image() };
    assert!(process(&config, &["image"]).unwrap().encode().is_err());
}

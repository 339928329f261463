use clap::Parser;

use super::*;
use crate::ps::words;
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

fn process(config: &Config, line: &[&str]) -> Result<Process> {
    let Command::Run(options) = Cli::try_parse_from([&["bulkhead", "run"], line].concat())?.command
    else {
        unreachable!()
    };
    let user = User { uid: 5, gid: 6, groups: vec![6, 7], home: "/home/u".into() };
    Ok(options
        .spec(&Id::random()?, Default::default(), String::new(), config, |_| Ok(user))?
        .process)
}

fn arguments_of(line: &[&str]) -> Vec<String> {
    words(&process(&image(), line).unwrap().arguments)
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
    let line = ["-e", "A=1", "-e", "UNSET", "-e", "HOSTNAME=h", "-eA=2=3", "image"];
    let variables = words(process(&image(), &line).unwrap().environment.entries());
    assert_eq!(variables, ["PATH=/opt", "HOSTNAME=h", "KEPT=1", "A=2=3", "HOME=/home/u"]);
    assert!(process(&image(), &["-e", "=1", "image"]).is_err());
}

#[test]
fn the_working_directory_is_always_absolute() {
    assert_eq!(process(&image(), &["image"]).unwrap().working_directory.0, b"/srv");
    assert_eq!(process(&Config::default(), &["image", "ls"]).unwrap().working_directory.0, b"/");
    assert!(process(&image(), &["-w", "relative", "image"]).is_err());
}

#[test]
fn the_flags_are_consistent() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}

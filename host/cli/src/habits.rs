//! What Docker's users type: its longer names for commands, and what Bulkhead does not have.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};

/// The commands of `docker container` and `docker image` that have another name on their own.
const RENAMED: [(&str, &[&str], &str); 4] = [
    ("container", &["ls", "list"], "ps"),
    ("container", &["remove"], "rm"),
    ("image", &["ls", "list"], "images"),
    ("image", &["rm", "remove"], "rmi"),
];
const KEPT: [(&str, &[&str]); 2] = [
    (
        "container",
        &[
            "commit", "cp", "exec", "inspect", "kill", "logs", "pause", "port", "ps", "restart",
            "rm", "run", "start", "stats", "stop", "unpause", "wait",
        ],
    ),
    ("image", &["import", "load", "pull", "save", "tag"]),
];

/// Each with what to do instead.
const ABSENT: [(&[&str], &str); 15] = [
    (&["build", "buildx"], "build the image with another tool, and `load` or `pull` it"),
    (&["compose"], "use `network create`, and `run -d --network` for each service"),
    (&["login", "logout"], "`pull` uses the credentials of `docker login` or `podman login`"),
    (&["push"], "`save` the image, and push that with another tool"),
    (&["create"], "use `run -d`"),
    (&["attach"], "use `logs -f`, or `exec -it`"),
    (&["top"], "use `stats`, or `exec COMPARTMENT ps`"),
    (&["export"], "use `cp COMPARTMENT:/ -`"),
    (&["info", "version"], "use `node status`, `doctor` or `--version`"),
    (&["--privileged", "--cap-add"], "a compartment has at most Docker's default capabilities"),
    (&["--device", "--gpus"], "a compartment gets none of the host's devices"),
    (&["--security-opt"], "the walls of a compartment have no options"),
    (&["--mount"], "use -v or --tmpfs"),
    (&["-P", "--publish-all", "--expose"], "use -p for each port"),
    (&["--link", "--add-host"], "the members of a named network find each other by name"),
];

/// `container ls` becomes `ps`, and so on.
pub fn shorten(mut words: Vec<OsString>) -> Vec<OsString> {
    let [_, group, verb, ..] = &words[..] else { return words };
    let is_among = |verbs: &[&str]| verbs.iter().any(|it| verb == it);
    let renamed = RENAMED.iter().find(|it| group == it.0 && is_among(it.1)).map(|it| it.2.into());
    let kept = KEPT.iter().any(|it| group == it.0 && is_among(it.1)).then(|| verb.clone());
    if let Some(command) = renamed.or(kept) {
        words.splice(1..3, [command]);
    }
    words
}

/// In place of the parser's guess at a similar name, which would mislead.
pub fn explain(error: &clap::Error, command: Option<&OsString>) -> Option<String> {
    let typed = match error.kind() {
        // Beneath another command, as in `fn create`, the word means something else.
        ErrorKind::InvalidSubcommand => command?.to_str()?.to_owned(),
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg)?.to_string(),
        _ => return None,
    };
    let (_, instead) = ABSENT.iter().find(|(names, _)| names.contains(&typed.as_str()))?;
    Some(format!("Bulkhead has no `{typed}`; {instead}"))
}

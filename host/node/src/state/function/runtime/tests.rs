use std::fs;
use std::os::unix::fs::PermissionsExt;

use bulkhead_images::{Config, Source, Store};

use super::*;

const BOTH: &str = "bin/python3 bin/python3.12 bin/node";

/// Each file is an executable script. A `!` after its name gives it Windows's line ends.
fn image_of(files: &str) -> StoredImage {
    let (home, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for file in files.split_whitespace() {
        let path = root.path().join(file.trim_end_matches('!'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, if file.ends_with('!') { "#!/bin/sh\r\n" } else { "#!/bin/sh\n" })
            .unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let store = Store::open(home.path()).unwrap();
    store.import(Source::Path(root.path()), &"test".parse().unwrap(), &mut ()).unwrap()
}

#[derive(Clone, Copy, Default)]
struct Case {
    image: &'static str,
    entrypoint: &'static str,
    cmd: &'static str,
    env: &'static str,
    code: Option<&'static str>,
    handler: &'static str,
    runtime: &'static str,
}

impl Case {
    /// The first two words of the command, or the refusal.
    fn outcome(self) -> String {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect();
        let (entrypoint, cmd, env) = (words(self.entrypoint), words(self.cmd), words(self.env));
        let config = &Config { entrypoint, cmd, env, ..Config::default() };
        let mut function = Function::new("f".into(), String::new(), String::new()).unwrap();
        function.handler = self.handler.into();
        function.remarks.insert("Runtime".into(), self.runtime.into());
        let (image, code) = (&image_of(self.image), self.code.map(image_of));
        let (function, code) = (&function, code.as_ref());
        match (Setting { function, image, config, code, folder: TASK_ROOT, path: "/bin" }).program()
        {
            Ok(words) => words[..words.len().min(2)].join(" "),
            Err(error) => error.to_string(),
        }
    }
}

fn with_code(code: &'static str, handler: &'static str) -> Case {
    Case { image: BOTH, code: Some(code), handler, ..Case::default() }
}

#[test]
fn the_handlers_file_chooses_the_language() {
    assert_eq!(with_code("a/b.py", "a.b.run").outcome(), "/bin/python3 -c");
    assert_eq!(with_code("a/b/__init__.py", "a/b.run").outcome(), "/bin/python3 -c");
    assert_eq!(with_code("v1.0/b.mjs", "v1.0/b.routes.get").outcome(), "/bin/node -e");
    let in_image = Case { image: "bin/python3 bin/node var/task/a.js", ..Case::default() };
    assert_eq!(Case { handler: "a.run", ..in_image }.outcome(), "/bin/node -e");
}

#[test]
fn a_program_in_the_code_wins_unless_a_language_is_stated() {
    let case = with_code("bootstrap a.py a.js", "a.run");
    assert_eq!(Case { runtime: "provided.al2023", ..case }.outcome(), "/var/task/bootstrap");
    assert_eq!(Case { runtime: "nodejs22.x", ..case }.outcome(), "/bin/node -e");
    assert_eq!(Case { runtime: "python3.12", ..case }.outcome(), "/bin/python3.12 -c");
    assert_eq!(Case { runtime: "python3.9", ..case }.outcome(), "/bin/python3 -c");
    assert_eq!(with_code("main", "main").outcome(), "/var/task/main");
}

#[test]
fn only_an_entrypoint_that_is_made_for_lambda_is_given_the_handler() {
    let case = Case { cmd: "other.run", ..with_code("a.js", "a.run") };
    assert_eq!(Case { entrypoint: "aws-lambda-ric", ..case }.outcome(), "aws-lambda-ric a.run");
    let based = Case { entrypoint: "/entry", env: "LAMBDA_RUNTIME_DIR=/var/runtime", ..case };
    assert_eq!(based.outcome(), "/entry a.run");
    assert_eq!(Case { handler: "", ..based }.outcome(), "/entry other.run");
    let official = Case { entrypoint: "docker-entrypoint.sh", cmd: "node", ..case };
    assert_eq!(official.outcome(), "/bin/node -e");
}

#[test]
fn an_image_alone_runs_its_own_command_unless_that_is_a_prompt() {
    assert_eq!(Case { entrypoint: "/main", ..Case::default() }.outcome(), "/main");
    for cmd in ["", "python3", "/bin/bash"] {
        assert!(Case { cmd, ..Case::default() }.outcome().starts_with("nothing says what to run"));
    }
}

#[test]
fn what_cannot_run_is_refused_with_its_cause() {
    for (case, cause) in [
        (with_code("a.py", "a"), "write FILE.FUNCTION"),
        (with_code("a.py", "b.run"), r#"/var/task has no "b.py" or "b.js""#),
        (Case { image: "bin/node", ..with_code("a.py", "a.run") }, "needs python3"),
        (with_code("bootstrap!", ""), "LF line ends"),
    ] {
        assert!(case.outcome().contains(cause), "{}", case.outcome());
    }
}

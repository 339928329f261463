//! Which program is a function's runtime. `docs/functions.md` lists the rules in this order.

use anyhow::{Context, Result, bail, ensure};
use bulkhead_images::{Config, StoredImage};

use crate::state::function::Function;

/// A language for which we supply the runtime.
struct Language {
    /// How Lambda's names of its runtimes start.
    family: &'static str,
    interpreters: [&'static str; 2],
    /// What may follow a module's path.
    endings: &'static [&'static str],
    /// The path of the module that a handler names.
    module: fn(&str) -> Option<String>,
    bootstrap: [&'static str; 2],
}

/// In a function, or its names would be global.
const NODE_BOOTSTRAP: &str = concat!(
    "(function (require) { 'use strict';\n",
    include_str!("reseed.js"),
    include_str!("bootstrap.js"),
    "})(require);"
);

static LANGUAGES: [Language; 2] = [
    Language {
        family: "python",
        interpreters: ["python3", "python"],
        endings: &[".py", "/__init__.py", ".pyc"],
        module: |handler| Some(handler.rsplit_once('.')?.0.replace('.', "/")),
        bootstrap: ["-c", include_str!("bootstrap.py")],
    },
    Language {
        family: "nodejs",
        interpreters: ["node", "nodejs"],
        endings: &[".js", ".mjs", ".cjs", "/index.js"],
        module: |handler| {
            let name = base_name(handler);
            Some(handler[..handler.len() - name.len() + name.find('.')?].to_owned())
        },
        bootstrap: ["-e", NODE_BOOTSTRAP],
    },
];

/// An image whose command is only one of these offers a prompt, and not a runtime.
const PROMPTS: [&str; 6] = ["sh", "bash", "python", "python3", "node", "nodejs"];

pub(super) struct Setting<'a> {
    pub function: &'a Function,
    pub image: &'a StoredImage,
    pub config: &'a Config,
    pub code: Option<&'a StoredImage>,
    /// Holds the function's files.
    pub folder: &'a str,
    /// The variable `PATH`.
    pub path: &'a str,
}

impl Setting<'_> {
    /// With its arguments.
    pub fn program(&self) -> Result<Vec<String>> {
        let (Function { command, handler, .. }, config) = (self.function, self.config);
        if !command.is_empty() {
            return Ok(command.clone());
        }
        let own_command = [&config.entrypoint[..], &config.cmd].concat();
        let has_own = own_command.last().is_some_and(|last| !PROMPTS.contains(&base_name(last)));
        if self.stated_language().is_none() && (self.code.is_some() || !has_own) {
            for name in ["bootstrap", handler] {
                if self.is_program(name)? {
                    return Ok(vec![format!("{}/{name}", self.folder.trim_end_matches('/'))]);
                }
            }
        }
        match (handler.is_empty(), self.is_made_for_lambda()) {
            (false, true) => Ok([&config.entrypoint[..], std::slice::from_ref(handler)].concat()),
            (false, false) => self.our_bootstrap(),
            (true, for_lambda) if has_own && (for_lambda || self.code.is_none()) => Ok(own_command),
            (true, _) => bail!(
                "nothing says what to run: give a handler, as in app.handler, or a command, or \
                 code with a program named bootstrap"
            ),
        }
    }

    /// Lambda's base images set this variable, and its runtime clients have "lambda" in their names.
    fn is_made_for_lambda(&self) -> bool {
        let config = self.config;
        let is_based_on_one = config.env.iter().any(|it| it.starts_with("LAMBDA_RUNTIME_DIR="));
        config.entrypoint.iter().any(|word| is_based_on_one || word.contains("lambda"))
    }

    fn stated_runtime(&self) -> &str {
        self.function.remarks.get("Runtime").map_or("", String::as_str)
    }

    fn stated_language(&self) -> Option<&'static Language> {
        LANGUAGES.iter().find(|language| self.stated_runtime().starts_with(language.family))
    }

    fn our_bootstrap(&self) -> Result<Vec<String>> {
        let handler = &self.function.handler;
        ensure!(
            base_name(handler).split_once('.').is_some_and(|(file, rest)| {
                !file.is_empty() && !rest.is_empty() && !rest.ends_with('.')
            }),
            "the handler {handler:?} is invalid: write FILE.FUNCTION, as in app.handler"
        );
        let files = |language: &'static Language| {
            let module = (language.module)(handler).unwrap_or_default();
            language.endings.iter().map(move |ending| format!("{module}{ending}"))
        };
        let mut candidates: Vec<_> = match self.stated_language() {
            Some(language) => vec![language],
            None => LANGUAGES.iter().filter(|it| files(it).any(|file| self.has(&file))).collect(),
        };
        if candidates.is_empty() {
            // The module may be installed in the image, which only its interpreter can tell.
            candidates.extend(LANGUAGES.iter().filter(|it| self.interpreter(it).is_some()));
            if candidates.len() != 1 {
                let files = LANGUAGES.iter().flat_map(|language| files(language).take(1));
                let files: Vec<_> = files.map(|file| format!("{file:?}")).collect();
                let (folder, files) = (self.folder.escape_debug(), files.join(" or "));
                bail!("the handler {handler:?} cannot be imported: {folder} has no {files}");
            }
        }
        let found = candidates.iter().find_map(|it| Some((self.interpreter(it)?, it.bootstrap)));
        let (interpreter, [flag, source]) = found.with_context(|| {
            let needed = candidates[0].interpreters[0];
            format!("the handler {handler:?} needs {needed}, and the image has none in its PATH")
        })?;
        Ok(vec![interpreter, flag.to_owned(), source.to_owned()])
    }

    /// A runtime such as `python3.12` is also the name of the best interpreter for it.
    fn interpreter(&self, language: &Language) -> Option<String> {
        let stated = Some(self.stated_runtime()).filter(|name| name.starts_with(language.family));
        let names = stated.into_iter().chain(language.interpreters);
        let folders = || self.path.split(':').filter(|folder| folder.starts_with('/'));
        let in_path = names.flat_map(|name| folders().map(move |it| format!("{it}/{name}")));
        // Images without a shell often name theirs only there.
        let entrypoint = self.config.entrypoint.first().cloned();
        let entrypoint = entrypoint.filter(|it| language.interpreters.contains(&base_name(it)));
        in_path.chain(entrypoint).find(|path| {
            self.image.find(path).is_some_and(|it| it.data().is_some() && it.mode() & 0o111 != 0)
        })
    }

    fn locate(&self, name: &str) -> (&StoredImage, String) {
        match self.code {
            Some(code) => (code, name.to_owned()),
            None => (self.image, format!("{}/{name}", self.folder)),
        }
    }

    fn has(&self, name: &str) -> bool {
        let (files, path) = self.locate(name);
        files.find(&path).is_some()
    }

    fn is_program(&self, name: &str) -> Result<bool> {
        let (files, path) = self.locate(name);
        let Some(file) = files.find(&path) else {
            // A link that leads out of the code can only be followed once that is mounted.
            let is_link =
                |code: &StoredImage| code.files().root().lookup(name.as_bytes()).is_some();
            return Ok(self.code.is_some_and(is_link));
        };
        let Some(data) = file.data().filter(|_| file.mode() & 0o111 != 0) else { return Ok(false) };
        let first_line = data.split(|&byte| byte == b'\n').next().unwrap_or_default();
        ensure!(
            !(first_line.starts_with(b"#!") && first_line.ends_with(b"\r")
                || data.starts_with(b"\xef\xbb\xbf#!")),
            "the script {name:?} cannot run on Linux; save it with LF line ends and without a BOM"
        );
        Ok(true)
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

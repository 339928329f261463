//! `import`, `load`, `save`, `tag`, `images` and `rmi`.

use std::fs::File;
use std::io::{ErrorKind, IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use bulkhead_images::{
    Error, Reference, Selection, Source, Store, StoredImage, Summary, Window, WindowError,
};
use bulkhead_node::client;
use bulkhead_node::home::Home;
use bulkhead_node::state::Record;
use indicatif::{HumanBytes, HumanDuration};

use crate::output::{self, Format};
use crate::{progress, whole_file};

#[derive(clap::Args)]
pub struct Import {
    /// A root file system: a folder, a tar file, or - for a tar on standard input
    #[arg(value_name = "DIR|TAR|-")]
    source: PathBuf,
    /// The image's name, as REPOSITORY[:TAG]
    name: Reference,
}

#[derive(clap::Args)]
pub struct Load {
    /// Read this file or folder instead of standard input
    #[arg(short, long, value_name = "ARCHIVE|LAYOUT")]
    input: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Save {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Names or IDs. A repository alone means all of its tags.
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<String>,
}

#[derive(clap::Args)]
pub struct Tag {
    /// A name or an ID
    source: String,
    /// The new name, as REPOSITORY[:TAG]
    target: Reference,
}

#[derive(clap::Args)]
pub struct List {
    /// Print only IDs
    #[arg(short, long, conflicts_with = "format")]
    quiet: bool,
    /// How to print the list
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Remove {
    /// Remove an image that is in use, or that has names in several repositories
    #[arg(short, long)]
    force: bool,
    /// Names or IDs
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<String>,
}

pub fn import(home: &Home, options: &Import) -> Result<()> {
    let store = Store::open(home.path())?;
    let image = with_source(&options.source, |source| {
        Ok(store.import(source, &options.name, &mut *progress::reporter())?)
    })?;
    let has = |name| image.find(name).is_some();
    if has("/oci-layout") || has("/manifest.json") && has("/repositories") {
        output::warn(
            "that looks like an archive of images, and not a root file system; use `load`",
        );
    }
    place_early(home, &image);
    output::line(image.id())
}

pub fn load(home: &Home, options: &Load) -> Result<()> {
    let store = Store::open(home.path())?;
    let path = options.input.as_deref().unwrap_or("-".as_ref());
    for image in with_source(path, |source| Ok(store.load(source, &mut *progress::reporter())?))? {
        place_early(home, &image);
        if image.tags().is_empty() {
            output::line(format_args!("Loaded image ID: {}", image.id()))?;
        }
        for tag in image.tags() {
            output::line(format_args!("Loaded image: {tag}"))?;
        }
    }
    Ok(())
}

pub fn save(home: &Home, options: &Save) -> Result<()> {
    let selection = Selection::new(&Store::open(home.path())?, &options.images)?;
    let save = |file: &File| match selection.save(file, &mut *progress::reporter()) {
        Err(Error::Output(cause)) if cause.kind() == ErrorKind::BrokenPipe => {
            Err(output::NobodyReads.into())
        }
        result => Ok(result?),
    };
    whole_file::write_archive(options.output.as_deref(), save)
}

pub fn tag(home: &Home, options: &Tag) -> Result<()> {
    Ok(Store::open(home.path())?.tag(&options.source, &options.target)?)
}

fn with_source<T>(path: &Path, read: impl FnOnce(Source) -> Result<T>) -> Result<T> {
    if path.as_os_str() != "-" {
        return read(Source::Path(path));
    }
    ensure!(
        !stdin().is_terminal(),
        "standard input is a terminal; pipe an archive in, or name one"
    );
    read(Source::Stream(&mut stdin().lock()))
}

/// Spares the image's first run a copy. That run makes room if there is none now.
pub fn place_early(home: &Home, image: &StoredImage) {
    let window = Window::open(home.path());
    let placed = window.and_then(|window| window.place(image, &mut *progress::reporter()));
    match placed {
        Ok(_) | Err(WindowError::Full | WindowError::NeedsNodeRestart) => {}
        Err(error) => output::warn(format_args!("the image is stored, but may not run: {error}")),
    }
}

pub fn list(home: &Home, options: &List) -> Result<()> {
    let images = Store::open(home.path())?.list()?;
    if options.quiet {
        return images.iter().try_for_each(|image| output::line(image.id.short()));
    }
    let mut rows = images.iter().flat_map(|image| {
        let nameless = image.tags.is_empty().then_some(None);
        image.tags.iter().map(Some).chain(nameless).map(move |name| (image, name))
    });
    match options.format {
        Format::Json => rows.try_for_each(|(image, name)| output::line(json_row(image, name))),
        Format::Table => {
            let mut table =
                vec![["REPOSITORY", "TAG", "IMAGE ID", "CREATED", "SIZE"].map(Into::into)];
            table.extend(rows.map(|(image, name)| table_row(image, name)));
            output::table(&table)
        }
    }
}

fn json_row(image: &Summary, name: Option<&Reference>) -> serde_json::Value {
    serde_json::json!({
        "id": image.id,
        "repository": name.map(Reference::repository),
        "tag": name.map(Reference::tag),
        "created": image.created.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        "size": image.size,
    })
}

fn table_row(image: &Summary, name: Option<&Reference>) -> [String; 5] {
    [
        name.map_or("<none>", Reference::repository).to_owned(),
        name.map_or("<none>", Reference::tag).to_owned(),
        image.id.short(),
        format!("{} ago", HumanDuration(image.created.elapsed().unwrap_or_default())),
        HumanBytes(image.size).to_string(),
    ]
}

/// Goes on after an image that cannot be removed, as Docker does.
pub fn remove(home: &Home, options: &Remove) -> Result<ExitCode> {
    let store = Store::open(home.path())?;
    let users = users(home).context("cannot tell which images are in use");
    let users = if options.force { users.unwrap_or_default() } else { users? };
    let mut code = ExitCode::SUCCESS;
    for name in &options.images {
        if let Err(error) = remove_one(&store, name, options.force, &users) {
            output::warn(format_args!("{error:#}"));
            code = ExitCode::FAILURE;
        }
    }
    Window::open(home.path())?.reclaim()?;
    Ok(code)
}

/// A compartment, a function or a snapshot.
struct User {
    title: String,
    image: String,
    /// Whether it may have to start from the image again.
    is_kept: bool,
}

fn users(home: &Home) -> Result<Vec<User>> {
    let compartments =
        crate::ps::records(home, true)?.into_iter().map(|Record { name, spec, .. }| User {
            title: format!("compartment {name}"),
            image: spec.image,
            is_kept: spec.keep,
        });
    let functions = client::function::list(home)?.0.into_iter().map(|(function, _)| User {
        title: format!("function {}", function.name),
        image: function.image,
        is_kept: true,
    });
    let snapshots = crate::snapshot::all(home)?.into_iter().map(|snapshot| User {
        title: format!("snapshot {}", snapshot.name),
        image: snapshot.spec.image,
        is_kept: true,
    });
    Ok(compartments.chain(functions).chain(snapshots).collect())
}

fn remove_one(store: &Store, name: &str, force: bool, users: &[User]) -> Result<()> {
    let is_pinned = name.contains('@');
    // An image that is too damaged to resolve can still be removed.
    if let Ok(image) = store.resolve(name) {
        let is_a_name = name.parse().is_ok_and(|name| image.tags().contains(&name));
        let keeps_a_name = image.tags().len() > usize::from(is_a_name) && (is_a_name || is_pinned);
        let id = image.id().to_string();
        let users = users.iter().filter(|user| user.image == id && !keeps_a_name);
        if let Some(User { title, is_kept, .. }) = users.max_by_key(|user| user.is_kept) {
            ensure!(force, "image {name} is in use by {title}; remove that, or use `rmi -f`");
            if *is_kept {
                let tags = store.untag(&id)?;
                tags.iter().try_for_each(|tag| output::line(format_args!("Untagged: {tag}")))?;
                let id = image.id().short();
                output::warn(format_args!("image {id} stays, since {title} needs it"));
                return Ok(());
            }
        }
    }
    let removal = store.remove(name, force)?;
    if is_pinned {
        output::line(format_args!("Untagged: {name}"))?;
    }
    for tag in &removal.untagged {
        output::line(format_args!("Untagged: {tag}"))?;
    }
    removal.deleted.map_or(Ok(()), |id| output::line(format_args!("Deleted: {id}")))
}

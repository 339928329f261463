//! Lambda's settings, applied to a function.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_images::{self as images, Store, StoredImage};
use bulkhead_node::client::function::CodeSource;
use bulkhead_node::home::Home;
use bulkhead_node::state::function::Function;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::fields::Fields;
use crate::Settings;
use crate::failure::{Failure, Kind};

/// In MiB.
const MEMORY_SIZES: RangeInclusive<u64> = 128..=32_768;
const MAX_LABEL: usize = 16 << 10;

pub enum Package {
    Zip(Vec<u8>),
    Image(String),
}

/// It is kept as a remark, since what it leaves to the image changes with the image.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ImageConfig {
    entry_point: Option<Vec<String>>,
    command: Option<Vec<String>>,
}

impl Package {
    pub fn take(fields: &mut Fields) -> Result<Self, Failure> {
        match (fields.take::<String>("ZipFile")?, fields.take("ImageUri")?) {
            (Some(zip), None) => (BASE64_STANDARD.decode(zip).map(Self::Zip))
                .map_err(|_| Kind::Invalid.because("ZipFile is not base64")),
            (None, Some(name)) => Ok(Self::Image(name)),
            _ => Err(Kind::Invalid
                .because("give either ZipFile or ImageUri; Bulkhead does not fetch code from S3")),
        }
    }

    pub fn code(&self) -> CodeSource<'_> {
        match self {
            Self::Zip(zip) => CodeSource::Zip(zip),
            Self::Image(_) => CodeSource::None,
        }
    }
}

pub fn package_type(is_zip: bool) -> &'static str {
    if is_zip { "Zip" } else { "Image" }
}

pub fn creation(
    settings: &Settings,
    function: &mut Function,
    package: &Package,
    mut fields: Fields,
) -> Result<(), Failure> {
    let is_zip = matches!(package, Package::Zip(_));
    let expected = package_type(is_zip);
    if fields.take::<String>("PackageType")?.is_some_and(|stated| stated != expected) {
        return Err(
            Kind::Invalid.because(format_args!("this Code needs the PackageType {expected}"))
        );
    }
    if let Some(tags) = fields.take::<BTreeMap<String, String>>("Tags")? {
        remark(function, "Tags", json!(tags).to_string())?;
    }
    if let Package::Image(name) = package {
        set_image(&settings.home, function, name)?;
    }
    configuration(settings, function, is_zip, fields)?;
    match function.image.is_empty() {
        true => Err(Kind::Invalid.because("a ZipFile needs a Runtime, which chooses its image")),
        false => Ok(()),
    }
}

pub fn package(home: &Home, function: &mut Function, package: &Package) -> Result<(), Failure> {
    match (package, function.code.is_some()) {
        (Package::Zip(_), true) => Ok(()),
        (Package::Image(name), false) => {
            set_image(home, function, name).and_then(|()| settle_command(home, function))
        }
        (Package::Zip(_), false) => Err(only_for("ZipFile", "Zip")),
        (Package::Image(_), true) => Err(only_for("ImageUri", "Image")),
    }
}

pub fn configuration(
    settings: &Settings,
    function: &mut Function,
    is_zip: bool,
    mut fields: Fields,
) -> Result<(), Failure> {
    for name in ["Role", "Description"] {
        fields.take(name)?.map_or(Ok(()), |text| remark(function, name, text))?;
    }
    if let Some(handler) = fields.take("Handler")? {
        function.handler = label("Handler", handler)?;
    }
    if let Some(seconds) = fields.take("Timeout")? {
        function.timeout = Duration::from_secs(seconds);
    }
    if let Some(size) = fields.take("MemorySize")? {
        if !MEMORY_SIZES.contains(&size) {
            let (least, most) = MEMORY_SIZES.into_inner();
            return Err(Kind::Invalid.because(format_args!("MemorySize is from {least} to {most}")));
        }
        function.memory = size << 20;
    }
    if let Some(mut environment) = fields.take::<Fields>("Environment")? {
        function.variables = environment.take("Variables")?.unwrap_or_default();
        environment.finish()?;
    }
    let (runtime, config) = (fields.take::<String>("Runtime")?, fields.take("ImageConfig")?);
    fields.finish()?;
    match (runtime, config, is_zip) {
        (Some(_), _, false) => Err(only_for("Runtime", "Zip")),
        (_, Some(_), true) => Err(only_for("ImageConfig", "Image")),
        (Some(runtime), ..) => set_runtime(settings, function, runtime),
        (_, Some(config), _) => set_image_config(&settings.home, function, config),
        _ => Ok(()),
    }
}

fn set_runtime(
    settings: &Settings,
    function: &mut Function,
    runtime: String,
) -> Result<(), Failure> {
    remark(function, "Runtime", runtime.clone())?;
    let image = settings.runtimes.get(&runtime).unwrap_or(&runtime);
    set_image(&settings.home, function, image).map_err(|failure| match failure.kind {
        Kind::Invalid => Kind::Invalid.because(format_args!(
            "the runtime {runtime:?} needs a stored image named {image:?}: name one so with \
             `bulkhead tag`, or choose another with `bulkhead fn serve --runtime RUNTIME=IMAGE`"
        )),
        _ => failure,
    })
}

fn set_image(home: &Home, function: &mut Function, name: &str) -> Result<(), Failure> {
    function.image_name = label("ImageUri", name.to_owned())?;
    function.image = find_image(home, name)?.id().to_string();
    Ok(())
}

fn set_image_config(
    home: &Home,
    function: &mut Function,
    mut given: Fields,
) -> Result<(), Failure> {
    let config =
        ImageConfig { entry_point: given.take("EntryPoint")?, command: given.take("Command")? };
    given.finish()?;
    remark(function, "ImageConfig", json!(config).to_string())?;
    settle_command(home, function)
}

fn settle_command(home: &Home, function: &mut Function) -> Result<(), Failure> {
    let kept = function.remarks.get("ImageConfig").and_then(|it| serde_json::from_str(it).ok());
    let Some(ImageConfig { entry_point, command }) = kept else { return Ok(()) };
    let image = find_image(home, &function.image)?;
    let (entry_point, command) =
        (entry_point.filter(|it| !it.is_empty()), command.filter(|it| !it.is_empty()));
    function.command = match (entry_point, command) {
        (None, None) => Vec::new(),
        (entry_point, command) => [
            entry_point.unwrap_or_else(|| image.config().entrypoint.clone()),
            command.unwrap_or_else(|| image.config().cmd.clone()),
        ]
        .concat(),
    };
    Ok(())
}

fn find_image(home: &Home, name: &str) -> Result<StoredImage, Failure> {
    use images::Error::{AmbiguousId, BadName, NotFound};
    Store::open(home.path()).and_then(|store| store.resolve(name)).map_err(|error| match error {
        NotFound(_) | BadName(_) | AmbiguousId(_) => Kind::Invalid.because(error),
        _ => Kind::Internal.because(error),
    })
}

fn remark(function: &mut Function, name: &str, text: String) -> Result<(), Failure> {
    function.remarks.insert(name.to_owned(), label(name, text)?);
    Ok(())
}

fn label(name: &str, text: String) -> Result<String, Failure> {
    match text.len() {
        ..=MAX_LABEL => Ok(text),
        _ => Err(Kind::Invalid.because(format_args!("{name} may have at most {MAX_LABEL} bytes"))),
    }
}

fn only_for(field: &str, package_type: &str) -> Failure {
    Kind::Invalid.because(format_args!("{field} is only for the PackageType {package_type}"))
}

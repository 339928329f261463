//! The compartment that a function's runtime starts in.

mod program;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use bulkhead_abi::launch::LaunchFlags;
use bulkhead_images::StoredImage;

use self::program::Setting;
use super::{Function, Mode};
use crate::state::{Environment, Limits, Process, Spec, Text};

/// Where the code is mounted.
const TASK_ROOT: &str = "/var/task";
const RUNTIME_API: &str = "127.0.0.1:9001";
/// As in [`Function::arn`].
const REGION: &str = "us-east-1";

impl Function {
    pub fn spec(&self, image: &StoredImage, code: Option<&StoredImage>) -> Result<Spec> {
        let config = image.config();
        ensure!(
            code.is_none() || image.find(TASK_ROOT).is_none_or(|it| it.directory().is_some()),
            "the image's {TASK_ROOT} is not a folder, so the code cannot be mounted there"
        );
        let mut environment = Environment::of_image(config, &self.name);
        let folder = match config.working_dir.trim_matches('/') {
            _ if code.is_some() => TASK_ROOT.to_owned(),
            "" if image.find(TASK_ROOT).is_some() => TASK_ROOT.to_owned(),
            folder => format!("/{folder}"),
        };
        self.set_variables(&mut environment, &folder)?;

        let path = String::from_utf8_lossy(environment.get("PATH").unwrap_or_default());
        let setting = Setting { function: self, image, config, code, folder: &folder, path: &path };
        let mut process = Process {
            arguments: setting.program()?.iter().map(Text::new).collect(),
            environment,
            working_directory: Text::new(&folder),
            ..Process::default()
        };
        process.run_as(&config.user, image.user(&config.user)?);
        let spec = Spec {
            image: self.image.clone(),
            image_name: self.image_name.clone(),
            process,
            host_name: self.name.clone(),
            limits: Limits { memory: self.memory, ..Limits::default() },
            budget: self.budget.clone(),
            network: self.network.clone(),
            ..Spec::default()
        };
        spec.launch(LaunchFlags::empty(), 0, Default::default())?;
        Ok(spec)
    }

    fn set_variables(&self, environment: &mut Environment, folder: &str) -> Result<()> {
        let defaults = [
            ("AWS_REGION", REGION),
            ("AWS_DEFAULT_REGION", REGION),
            ("AWS_LAMBDA_LOG_GROUP_NAME", &format!("/aws/lambda/{}", self.name)),
            ("AWS_LAMBDA_LOG_STREAM_NAME", &format!("[$LATEST]{}", self.revision.short())),
        ];
        for (name, value) in defaults {
            if environment.get(name).is_none() {
                environment.set(name, Some(value));
            }
        }
        for (name, value) in &self.variables {
            environment.set(name, Some(value));
        }
        let initialization = if self.mode == Mode::Cold { "on-demand" } else { "snap-start" };
        let reserved = [
            ("AWS_LAMBDA_RUNTIME_API", RUNTIME_API),
            ("AWS_LAMBDA_FUNCTION_NAME", &self.name),
            ("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", &self.memory.div_ceil(1 << 20).to_string()),
            ("AWS_LAMBDA_INITIALIZATION_TYPE", initialization),
            ("LAMBDA_TASK_ROOT", folder),
            ("_HANDLER", &self.handler),
        ];
        for (name, value) in reserved {
            ensure!(!self.variables.contains_key(name), "the variable {name} is reserved");
            environment.set(name, Some(value));
        }
        Ok(())
    }
}

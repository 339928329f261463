//! A function in Lambda's words. Its clients take a null for a field that is absent.

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_node::state::function::Function;
use chrono::DateTime;
use serde_json::{Value, json};

use super::RESERVED;
use super::apply::package_type;
use crate::message;
use crate::route::LATEST;

/// The answer to `GetFunction`. It has no `Location`, since the zip itself is not kept.
pub fn whole(function: &Function) -> Value {
    let code = match function.code {
        Some(_) => json!({}),
        None => json!({ "ImageUri": function.image_name, "ResolvedImageUri": function.image }),
    };
    json!({
        "Configuration": configuration(function),
        "Code": code,
        "Tags": json_remark(function, "Tags"),
        "Concurrency": concurrency(function),
    })
}

pub fn configuration(function: &Function) -> Value {
    let Function { code, remarks, variables, .. } = function;
    let image_digest = function.image.trim_start_matches("sha256:");
    let digest = match code {
        Some(code) => message::from_hex(&code.sha256).map(|it| BASE64_STANDARD.encode(it)),
        None => Some(image_digest.to_owned()),
    };
    let modified = DateTime::from_timestamp_nanos(function.modified as i64);
    let image_config = json_remark(function, "ImageConfig");
    json!({
        "FunctionName": function.name,
        "FunctionArn": Function::arn(&function.name),
        "Version": LATEST,
        "RevisionId": function.revision,
        "LastModified": modified.format("%Y-%m-%dT%H:%M:%S%.3f%z").to_string(),
        "State": "Active",
        "LastUpdateStatus": "Successful",
        "PackageType": package_type(code.is_some()),
        "CodeSha256": digest,
        "CodeSize": code.as_ref().map_or(0, |code| code.size),
        "Architectures": ["x86_64"],
        "Runtime": remarks.get("Runtime"),
        "Role": remarks.get("Role"),
        "Description": remarks.get("Description").map_or("", String::as_str),
        "Handler": Some(&function.handler).filter(|handler| !handler.is_empty()),
        "ImageConfigResponse": image_config.map(|config| json!({ "ImageConfig": config })),
        "Timeout": function.timeout.as_secs_f64().ceil() as u64,
        "MemorySize": function.memory.div_ceil(1 << 20),
        "Environment": (!variables.is_empty()).then(|| json!({ "Variables": variables })),
    })
}

/// `None` if nobody has chosen one.
pub fn concurrency(function: &Function) -> Option<Value> {
    (function.remarks.contains_key(RESERVED)
        || function.concurrency != Function::DEFAULT_CONCURRENCY)
        .then(|| json!({ RESERVED: function.concurrency }))
}

fn json_remark(function: &Function, name: &str) -> Option<Value> {
    serde_json::from_str(function.remarks.get(name)?).ok()
}

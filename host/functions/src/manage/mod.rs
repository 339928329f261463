//! Lambda's operations that create, show, change and delete functions.
//!
//! Each change is a deploy, and is answered once it is over: no function is ever `Pending`.

mod apply;
mod describe;
mod fields;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bulkhead_node::client::function::{self, CodeSource, deploy_with};
use bulkhead_node::home::Home;
use bulkhead_node::state::function::{Function, Replacing};
use bulkhead_node::state::{Id, now};
use hyper::StatusCode;
use serde_json::json;

use self::apply::Package;
use self::fields::Fields;
use crate::failure::{Failure, Kind};
use crate::message::{self, Request, Response};
use crate::{Settings, route};

/// Lambda's, whatever `MaxItems` says.
const MAX_PAGE: usize = 50;
/// Against other processes that deploy the same function.
const ATTEMPTS: usize = 5;
const RESERVED: &str = "ReservedConcurrentExecutions";

type Outcome = Result<Response, Failure>;

pub fn create(settings: &Settings, request: Request) -> Outcome {
    let mut fields = Fields::parse(request.body)?;
    let name = route::function_name(&fields.require::<String>("FunctionName")?, None)?;
    let mut code = fields.require::<Fields>("Code")?;
    let package = Package::take(&mut code)?;
    code.finish()?;
    let mut function = Function {
        network: settings.network.clone(),
        budget: settings.budget.clone(),
        ..Function::new(name, String::new(), String::new())?
    };
    apply::creation(settings, &mut function, &package, fields)?;
    let _turn = take_turn(&function.name);
    deploy_with(&settings.home, &mut function, package.code(), Replacing::Nothing)?;
    Ok(message::json(StatusCode::CREATED, &describe::configuration(&function)))
}

/// A page's marker is its last name, so paging is undisturbed by what is deployed meanwhile.
pub fn list(home: &Home, request: &Request) -> Outcome {
    if request.parameter("MasterRegion").is_some() {
        return Err(Failure::unsupported("MasterRegion"));
    }
    let size = match request.parameter("MaxItems").map(|text| text.parse()) {
        None => MAX_PAGE,
        Some(Ok(size @ 1..=10_000)) => MAX_PAGE.min(size),
        Some(_) => return Err(Kind::Invalid.because("MaxItems must be from 1 to 10000")),
    };
    let marker = request.parameter("Marker").unwrap_or_default();
    let (functions, _) = function::list(home)?;
    let mut rest = functions.iter().map(|(function, _)| function).filter(|it| it.name > marker);
    let page: Vec<_> = rest.by_ref().take(size).collect();
    let next = rest.next().and(page.last()).map(|last| &last.name);
    let page: Vec<_> = page.iter().copied().map(describe::configuration).collect();
    Ok(message::json(StatusCode::OK, &json!({ "Functions": page, "NextMarker": next })))
}

pub fn get(home: &Home, name: &str) -> Outcome {
    Ok(message::json(StatusCode::OK, &describe::whole(&function::find(home, name)?)))
}

pub fn get_configuration(home: &Home, name: &str) -> Outcome {
    Ok(message::json(StatusCode::OK, &describe::configuration(&function::find(home, name)?)))
}

pub fn update_code(home: &Home, name: &str, request: Request) -> Outcome {
    let mut fields = Fields::parse(request.body)?;
    let (package, expected) = (Package::take(&mut fields)?, fields.take("RevisionId")?);
    fields.finish()?;
    let change = |function: &mut _| apply::package(home, function, &package);
    let function = update(home, name, expected, Some(package.code()), change)?;
    Ok(message::json(StatusCode::OK, &describe::configuration(&function)))
}

pub fn update_configuration(settings: &Settings, name: &str, request: Request) -> Outcome {
    let mut fields = Fields::parse(request.body)?;
    let expected = fields.take("RevisionId")?;
    let function = update(&settings.home, name, expected, None, |function| {
        apply::configuration(settings, function, function.code.is_some(), fields.clone())
    })?;
    Ok(message::json(StatusCode::OK, &describe::configuration(&function)))
}

pub fn delete(home: &Home, name: &str) -> Outcome {
    function::remove(home, name)?;
    Ok(message::empty(StatusCode::NO_CONTENT))
}

pub fn get_concurrency(home: &Home, name: &str) -> Outcome {
    let concurrency = describe::concurrency(&function::find(home, name)?);
    Ok(message::json(StatusCode::OK, &concurrency.unwrap_or(json!({}))))
}

pub fn put_concurrency(home: &Home, name: &str, request: Request) -> Outcome {
    let mut fields = Fields::parse(request.body)?;
    let count: u32 = fields.require(RESERVED)?;
    fields.finish()?;
    update(home, name, None, None, |function| {
        function.concurrency = count;
        function.remarks.insert(RESERVED.to_owned(), count.to_string());
        Ok(())
    })?;
    Ok(message::json(StatusCode::OK, &json!({ RESERVED: count })))
}

pub fn delete_concurrency(home: &Home, name: &str) -> Outcome {
    update(home, name, None, None, |function| {
        function.concurrency = Function::DEFAULT_CONCURRENCY;
        function.remarks.remove(RESERVED);
        Ok(())
    })?;
    Ok(message::empty(StatusCode::NO_CONTENT))
}

/// Changes a copy of what is deployed, so all that Lambda has no word for stays as it was. Without
/// `code`, that stays too.
fn update(
    home: &Home,
    name: &str,
    expected_revision: Option<String>,
    code: Option<CodeSource>,
    change: impl Fn(&mut Function) -> Result<(), Failure>,
) -> Result<Function, Failure> {
    let _turn = take_turn(name);
    let attempt = || {
        let mut function = function::find(home, name)?;
        let base = std::mem::replace(&mut function.revision, Id::random()?);
        if expected_revision.as_ref().is_some_and(|expected| expected != base.as_str()) {
            let reason = "the function has changed since that RevisionId; get it again";
            return Err(Kind::OtherRevision.because(reason));
        }
        function.modified = now();
        change(&mut function)?;
        let code = code.unwrap_or(CodeSource::OfRevision(&base));
        deploy_with(home, &mut function, code, Replacing::Revision(base.clone()))?;
        Ok(function)
    };
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(Failure { kind: Kind::Conflict, .. }) => {}
            result => return result,
        }
    }
    attempt()
}

/// Deploys of one function take turns, since all rivals but one would start a runtime in vain. The
/// number of locks also bounds how many zips are unpacked at once.
fn take_turn(name: &str) -> MutexGuard<'static, ()> {
    static LOCKS: [Mutex<()>; 8] = [const { Mutex::new(()) }; 8];
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    LOCKS[hasher.finish() as usize % LOCKS.len()].lock().unwrap_or_else(PoisonError::into_inner)
}

//! A request as an event, in Lambda's payload format 2.0.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_node::state::{Id, now};
use chrono::DateTime;
use serde_json::{Value, json};

use crate::message::{self, Request};

pub fn describe(name: &str, path: &str, request: Request) -> Result<Value> {
    let Request { head, peer, .. } = &request;
    let headers = head.headers.iter();
    let mut headers = join(headers.map(|(name, it)| (name.to_string(), message::text(it).into())));
    headers.remove("cookie");
    // No proxy is known to be in front, so what the client says of itself is not passed on.
    headers.insert("x-forwarded-for".to_owned(), peer.to_string());
    headers.insert("x-forwarded-proto".to_owned(), "http".to_owned());

    let host = request.header("host").unwrap_or_default();
    let time = DateTime::from_timestamp_nanos(now() as i64);
    let mut event = json!({
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": head.uri.query().unwrap_or_default(),
        "headers": headers,
        "requestContext": {
            "accountId": "anonymous",
            "apiId": name,
            "domainName": host,
            "domainPrefix": host.split(['.', ':']).next(),
            "http": {
                "method": head.method.as_str(),
                "path": message::decode(path),
                "protocol": format!("{:?}", head.version),
                "sourceIp": peer,
                "userAgent": request.header("user-agent").unwrap_or_default(),
            },
            "requestId": uuid()?,
            "routeKey": "$default",
            "stage": "$default",
            "time": time.format("%d/%b/%Y:%H:%M:%S %z").to_string(),
            "timeEpoch": time.timestamp_millis(),
        },
        "isBase64Encoded": false,
    });

    let lines: Vec<_> = head.headers.get_all("cookie").iter().map(message::text).collect();
    let cookies = lines.iter().flat_map(|line| line.split(';')).map(str::trim);
    let cookies: Vec<_> = cookies.filter(|cookie| !cookie.is_empty()).collect();
    if !cookies.is_empty() {
        event["cookies"] = json!(cookies);
    }
    let parameters = join(request.parameters());
    if !parameters.is_empty() {
        event["queryStringParameters"] = json!(parameters);
    }
    if !request.body.is_empty() {
        let is_text = request.header("content-type").is_some_and(|it| is_text(&it));
        let text = str::from_utf8(&request.body).ok().filter(|_| is_text);
        event["isBase64Encoded"] = text.is_none().into();
        event["body"] =
            text.map_or_else(|| BASE64_STANDARD.encode(&request.body), str::to_owned).into();
    }
    Ok(event)
}

/// The values of a name that is repeated are joined by commas.
fn join(pairs: impl Iterator<Item = (String, String)>) -> BTreeMap<String, String> {
    let mut joined = BTreeMap::<_, String>::new();
    for (name, value) in pairs {
        joined.entry(name).and_modify(|all| all.extend([",", &value])).or_insert(value);
    }
    joined
}

fn is_text(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let format = essence.rsplit(['/', '+']).next().unwrap_or_default();
    essence.starts_with("text/") || ["json", "xml", "javascript"].contains(&format)
}

fn uuid() -> Result<String> {
    let id = Id::random()?;
    let [a, b, c, d, e] = [0..8, 8..12, 12..15, 15..18, 18..30].map(|part| &id.as_str()[part]);
    Ok(format!("{a}-{b}-4{c}-8{d}-{e}"))
}

//! A request's JSON object. Each field that is understood is taken out, and what is left is refused.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::failure::{Failure, Kind};

/// A small value takes many times its text once it is parsed.
const MAX_VALUES: usize = 100_000;

#[derive(Clone, Default, Deserialize)]
pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn parse(body: Vec<u8>) -> Result<Self, Failure> {
        if body.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() > MAX_VALUES {
            return Err(
                Kind::TooLarge.because(format_args!("the body has over {MAX_VALUES} values"))
            );
        }
        match serde_json::from_slice(&body) {
            _ if body.is_empty() => Ok(Self::default()),
            Ok(Value::Object(fields)) => Ok(Self(fields)),
            Ok(_) => Err(Kind::Malformed.because("the body is not a JSON object")),
            Err(error) => {
                Err(Kind::Malformed.because(format_args!("the body is not JSON: {error}")))
            }
        }
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Failure> {
        // The parser's own message would quote the value, which may be huge or secret.
        serde_json::from_value(self.0.remove(name).unwrap_or_default())
            .map_err(|_| Kind::Invalid.because(format_args!("{name} has the wrong type or range")))
    }

    pub fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, Failure> {
        self.take(name)?.ok_or_else(|| Kind::Invalid.because(format_args!("{name} is missing")))
    }

    pub fn finish(self) -> Result<(), Failure> {
        match self.0.iter().find(|(name, value)| !asks_for_nothing(name, value)) {
            Some((name, _)) => Err(Failure::unsupported(format_args!("{name:.64}; leave it out"))),
            None => Ok(()),
        }
    }
}

/// Tools spell out defaults, and a feature that is switched off is no reason to refuse.
fn asks_for_nothing(name: &str, value: &Value) -> bool {
    match (name, value) {
        (_, Value::Null | Value::Bool(false)) => true,
        (_, Value::String(text)) => text.is_empty(),
        ("Architectures", _) => *value == json!(["x86_64"]),
        ("TracingConfig", _) => *value == json!({ "Mode": "PassThrough" }),
        ("SnapStart", _) => *value == json!({ "ApplyOn": "None" }),
        ("LoggingConfig", _) => *value == json!({ "LogFormat": "Text" }),
        (_, Value::Array(items)) => items.is_empty(),
        (_, Value::Object(fields)) => fields.values().all(|value| asks_for_nothing("", value)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finish(body: &str) -> Result<(), Kind> {
        Fields::parse(body.into()).and_then(Fields::finish).map_err(|failure| failure.kind)
    }

    #[test]
    fn a_field_that_is_left_is_refused_unless_it_asks_for_nothing() {
        let defaults = r#"{"Publish": false, "Layers": [], "VpcConfig": {"SubnetIds": []},
            "KMSKeyArn": "", "Architectures": ["x86_64"], "TracingConfig": {"Mode": "PassThrough"}}"#;
        assert_eq!(finish(defaults), Ok(()));
        for field in [
            r#""Publish": true"#,
            r#""VpcConfig": {"SubnetIds": ["a"]}"#,
            r#""Architectures": ["arm64"]"#,
            r#""NotYetInvented": 0"#,
        ] {
            assert_eq!(finish(&format!("{{{field}}}")), Err(Kind::Invalid), "{field}");
        }
    }

    #[test]
    fn only_an_object_of_a_sane_size_is_parsed() {
        assert_eq!(finish("[]"), Err(Kind::Malformed));
        assert_eq!(finish("{"), Err(Kind::Malformed));
        assert_eq!(finish(&json!({ "a": vec![0; MAX_VALUES] }).to_string()), Err(Kind::TooLarge));
    }
}

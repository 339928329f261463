//! `WWW-Authenticate` (RFC 9110, section 11.6.1).

use std::collections::HashMap;

#[derive(Debug, PartialEq)]
pub enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String> },
}

impl Challenge {
    /// Prefers a token to a password.
    pub fn choose<'a>(headers: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut offers = Vec::<(String, HashMap<String, String>)>::new();
        for item in headers.flat_map(items) {
            let (words, value) = item.split_once('=').map_or((&*item, None), |(a, b)| (a, Some(b)));
            let mut words = words.split_whitespace().map(str::to_ascii_lowercase);
            let parameter = value.and_then(|value| Some((words.next_back()?, value.trim().into())));
            offers.extend(words.next().map(|scheme| (scheme, HashMap::new())));
            if let Some((_, parameters)) = offers.last_mut() {
                parameters.extend(parameter);
            }
        }
        let bearer = offers.iter_mut().find_map(|(scheme, parameters)| {
            let realm = parameters.remove("realm").filter(|_| scheme == "bearer")?;
            Some(Self::Bearer { realm, service: parameters.remove("service") })
        });
        bearer.or_else(|| offers.iter().any(|(scheme, _)| scheme == "basic").then_some(Self::Basic))
    }
}

/// Splits at the commas outside quotes, and removes the quoting.
fn items(header: &str) -> Vec<String> {
    let (mut items, mut item, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = header.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => item.extend(characters.next()),
            ',' if !is_quoted => items.push(std::mem::take(&mut item)),
            other => item.push(other),
        }
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_chosen_from_among_several_offers() {
        let header =
            r#"Basic realm="a, b", BEARER scope="x:pull,push", Realm = "c?d=\"",service=e"#;
        let bearer = Challenge::Bearer { realm: "c?d=\"".into(), service: Some("e".into()) };
        assert_eq!(Challenge::choose([header].into_iter()), Some(bearer));
        assert_eq!(Challenge::choose(["Other", "Basic"].into_iter()), Some(Challenge::Basic));
        assert_eq!(Challenge::choose(["Bearer", "=,\""].into_iter()), None);
    }
}

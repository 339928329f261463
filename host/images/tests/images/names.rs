//! Finding, naming and removing images.

use std::collections::HashSet;
use std::fs;

use bulkhead_images::{Store, StoredImage};
use serde_json::json;

use crate::support::{Home, Layout, Tar, assert_refused, config, listing, tags};

fn add(home: &Home, name: &str, contents: &str) -> StoredImage {
    home.import(name, &Tar::new().file("f", contents).finish()).unwrap()
}

#[test]
fn an_image_is_found_by_any_form_of_its_name_or_id() {
    let home = Home::new();
    let id = add(&home, "debian", "").id();
    for name in
        ["debian", "docker.io/library/debian:latest", &id.to_string(), &id.hex(), &id.short()]
    {
        assert_eq!(home.store.resolve(name).unwrap().id(), id);
    }
    assert_refused(home.store.resolve("debian:12"), "no such image: \"debian:12\"");
    assert_refused(home.store.resolve("Debian"), "not a valid image name");
    assert_refused(home.store.resolve(""), "not a valid image name");
}

#[test]
fn a_shared_id_prefix_is_ambiguous_unless_it_is_also_a_name() {
    let (home, mut seen) = (Home::new(), HashSet::new());
    let digit = (0..17)
        .map(|number| add(&home, "x", &number.to_string()).id().hex()[..1].to_owned())
        .find(|digit| !seen.insert(digit.clone()))
        .unwrap();
    assert_refused(home.store.resolve(&digit), "give more digits");
    let named = add(&home, &digit, "named").id();
    assert_eq!(home.store.resolve(&digit).unwrap().id(), named);
}

#[test]
fn an_image_that_loses_its_name_to_another_stays_under_its_id() {
    let home = Home::new();
    let (old, new) = (add(&home, "app", "old").id(), add(&home, "app", "new").id());
    assert_eq!(home.store.resolve("app").unwrap().id(), new);
    assert!(home.store.resolve(&old.short()).unwrap().tags().is_empty());
    assert_eq!(home.store.remove(&old.short(), false).unwrap().deleted, Some(old));
}

#[test]
fn an_image_goes_with_its_last_name_and_stays_readable_while_open() {
    let home = Home::new();
    let image = add(&home, "a", "1");
    home.store.tag("a", &"b".parse().unwrap()).unwrap();
    assert_eq!(home.store.remove("a", false).unwrap().deleted, None);
    assert_eq!(tags(&home.store.resolve("b").unwrap()), ["b:latest"]);
    assert_eq!(home.store.remove("b", false).unwrap().deleted, Some(image.id()));
    assert!(home.store.list().unwrap().is_empty() && home.files().is_empty());
    assert_eq!(listing(&image), ["f=1"]);
}

#[test]
fn removing_several_repositories_by_id_takes_force() {
    let home = Home::new();
    let id = [add(&home, "a", ""), add(&home, "b", "")][0].id().short();
    assert_refused(home.store.remove(&id, false), "several repositories");
    assert_eq!(home.store.remove(&id, true).unwrap().untagged.len(), 2);
}

#[test]
fn images_with_the_same_files_share_them_until_the_last_goes() {
    let (home, layers) = (Home::new(), [Tar::new().file("f", "1").finish()]);
    let mut document = config("amd64", &layers);
    document["config"] = json!({"Cmd": ["true"]});
    home.load(&Layout::of(&document, &layers)).unwrap();
    add(&home, "other", "1");
    assert_eq!(home.files().len(), 3);
    home.store.remove("other", false).unwrap();
    assert_eq!(listing(&home.store.resolve("app:1").unwrap()), ["f=1"]);
}

#[test]
fn a_newer_or_damaged_store_is_refused_and_left_alone() {
    let home = Home::new();
    add(&home, "a", "");
    for (index, reason) in [(r#"{"version":2,"images":7}"#, "upgrade Bulkhead"), ("{", "damaged")] {
        fs::write(home.path().join("images/index.json"), index).unwrap();
        assert_refused(Store::open(home.path()), reason);
        assert_refused(home.import("b", &Tar::new().finish()), reason);
        assert_eq!(home.files().len(), 2);
    }
}

#[test]
fn importing_again_mends_a_damaged_image() {
    let home = Home::new();
    add(&home, "a", "1");
    fs::write(&home.files()[0], "damage").unwrap();
    assert_refused(home.store.resolve("a"), "import or load it again");
    assert_eq!(listing(&add(&home, "a", "1")), ["f=1"]);
}

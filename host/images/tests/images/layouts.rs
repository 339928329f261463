//! OCI layouts and both `docker save` layouts.

use std::fs;
use std::time::{Duration, SystemTime};

use bulkhead_images::{Config, Digest, Source};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Home, Layout, Tar, assert_refused, config, gzip, listing, tags, zstd};

fn layer(name: &str) -> Vec<u8> {
    Tar::new().file(name, "").finish()
}

/// An image whose one file is named after its CPU.
fn platform(layout: &mut Layout, architecture: &str) -> Value {
    let layers = [layer(architecture)];
    let mut manifest = layout.manifest(&config(architecture, &layers), &layers);
    manifest["platform"] = json!({"os": "linux", "architecture": architecture});
    manifest
}

/// As before Docker 25. The caller adds the layers.
fn legacy(config: &Value, layers: &[&str]) -> Layout {
    let name = format!("{}.json", Digest::of(config.to_string().as_bytes()).hex());
    let tags = ["docker.io/library/app:1", "example.org/app:2"];
    let manifest = json!([{"Config": name, "RepoTags": tags, "Layers": layers}]);
    Layout::default().with(&name, config.clone()).with("manifest.json", manifest)
}

#[test]
fn a_layout_loads_from_a_folder_or_an_archive_and_lends_a_bare_tag_its_name() {
    let layers = ["a", "b", "c"].map(layer);
    let stored = [layers[0].clone(), gzip(&layers[1]), zstd(&layers[2])];
    let mut layout = Layout::default();
    let mut manifest = layout.manifest(&config("amd64", &layers), &stored);
    manifest["annotations"] = json!({"org.opencontainers.image.ref.name": "12"});
    let layout = layout.with("index.json", json!({"manifests": [manifest]}));

    let folder = TempDir::new().unwrap();
    layout.write(&folder.path().join("debian"));
    fs::write(folder.path().join("debian.tar"), layout.tar().finish()).unwrap();
    fs::write(folder.path().join("debian.tar.gz"), gzip(&layout.tar().finish())).unwrap();
    for name in ["debian", "debian.tar", "debian.tar.gz"] {
        let images = Home::new().store.load(Source::Path(&folder.path().join(name)), &mut ());
        let [image] = &images.unwrap()[..] else { panic!("{name} holds one image") };
        assert_eq!(listing(image), ["a=", "b=", "c="]);
        assert_eq!(tags(image), ["debian:12"]);
    }
    assert!(Home::new().load(&layout).unwrap()[0].tags().is_empty());
}

#[test]
fn the_configuration_is_parsed_and_kept() {
    let mut document = config("amd64", &[]);
    document["created"] = json!("1970-01-01T01:00:10.5+01:00");
    document["config"] = json!({
        "Entrypoint": ["/init"], "Cmd": null, "Env": ["A=1"], "WorkingDir": "/srv",
        "User": "app", "StopSignal": "SIGQUIT", "Labels": {"a": "b"},
    });
    let home = Home::new();
    home.load(&Layout::of(&document, &[])).unwrap();
    let image = home.store.resolve("app:1").unwrap();
    let expected = Config {
        entrypoint: vec!["/init".into()],
        cmd: Vec::new(),
        env: vec!["A=1".into()],
        working_dir: "/srv".into(),
        user: "app".into(),
        stop_signal: "SIGQUIT".into(),
    };
    assert_eq!(*image.config(), expected);
    assert_eq!(image.raw_config(), document.to_string().as_bytes());
    assert_eq!(image.id(), Digest::of(image.raw_config()));
    assert_eq!(image.summary().created, SystemTime::UNIX_EPOCH + Duration::from_secs(10));
}

#[test]
fn the_old_docker_layout_loads_through_links() {
    let layers = [layer("a"), layer(".wh.a"), layer("a")];
    let layout = legacy(&config("amd64", &layers), &["1/layer.tar", "2/layer.tar", "3/layer.tar"]);
    let tar = layout.tar().symlink("3/layer.tar", "../1/layer.tar");
    let tar = tar.file("1/layer.tar", &layers[0]).file("2/layer.tar", &layers[1]).finish();
    let images = Home::new().store.load(Source::Stream(&mut &tar[..]), &mut ()).unwrap();
    assert_eq!(listing(&images[0]), ["a="]);
    assert_eq!(tags(&images[0]), ["app:1", "example.org/app:2"]);
}

#[test]
fn the_new_docker_layout_takes_its_names_from_the_manifest() {
    let layers = [layer("a")];
    let document = config("amd64", &layers);
    let (config, layer) =
        (Layout::path_of(document.to_string().as_bytes()), Layout::path_of(&layers[0]));
    let manifest = json!([{"Config": config, "RepoTags": ["new:25"], "Layers": [layer]}]);
    let images = Home::new().load(&Layout::of(&document, &layers).with("manifest.json", manifest));
    assert_eq!(images.unwrap().iter().map(tags).collect::<Vec<_>>(), [["new:25"]]);
}

#[test]
fn a_layer_may_stop_at_its_last_files_last_byte() {
    let layers = [Tar::new().file("a", "123").0[..515].to_vec()];
    let images = Home::new().load(&Layout::of(&config("amd64", &layers), &layers)).unwrap();
    assert_eq!(listing(&images[0]), ["a=123"]);
}

#[test]
fn an_index_of_platforms_resolves_to_amd64_even_if_the_others_are_absent() {
    let mut layout = Layout::default();
    let absent = platform(&mut Layout::default(), "arm64");
    let mut demanding = platform(&mut Layout::default(), "x86_64");
    demanding["platform"]["variant"] = json!("v3");
    let manifests = [absent.clone(), demanding, platform(&mut layout, "amd64")];
    let mut index = layout.blob(json!({"manifests": manifests}).to_string());
    index["annotations"] = json!({"io.containerd.image.name": "docker.io/library/multi:1"});
    for (top, names) in [(json!([index]), &["multi:1"][..]), (json!([absent, manifests[2]]), &[])] {
        let layout = layout.clone().with("index.json", json!({"manifests": top}));
        let [image] = &Home::new().load(&layout).unwrap()[..] else { panic!("one image") };
        assert_eq!(listing(image), ["amd64="]);
        assert_eq!(tags(image), names);
    }
}

#[test]
fn an_image_for_another_cpu_or_system_is_refused_by_name() {
    let home = Home::new();
    let mut windows = config("amd64", &[]);
    windows["os"] = json!("windows");
    assert_refused(home.load(&Layout::of(&windows, &[])), "is for \"windows/amd64\"");
    assert_refused(home.load(&legacy(&config("arm64", &[]), &[])), "is for \"linux/arm64\"");
    let mut layout = Layout::default();
    let manifests = ["s390x", "arm64"].map(|cpu| platform(&mut layout, cpu));
    let layout = layout.with("index.json", json!({"manifests": manifests}));
    assert_refused(home.load(&layout), "\"linux/arm64, linux/s390x\"");
}

#[test]
fn every_blob_is_checked_against_its_digest_and_size() {
    let (home, layers) = (Home::new(), [layer("a"), layer("b")]);
    let whole = Layout::of(&config("amd64", &layers), &[layers[0].clone(), gzip(&layers[1])]);
    for path in whole.0.keys().filter(|path| path.starts_with("blobs/")) {
        let mut layout = whole.clone();
        layout.0.get_mut(path).unwrap()[20] ^= 1;
        assert_refused(home.load(&layout), &format!("\"{path}\" is corrupt: its digest is"));
        layout.0.get_mut(path).unwrap().pop();
        assert_refused(home.load(&layout), "bytes, not");
        layout.0.remove(path);
        assert_refused(home.load(&layout), "holds no such file");
    }
    assert!(home.files().is_empty());
}

#[test]
fn every_layer_is_checked_against_its_diff_id() {
    let document = config("amd64", &[layer("a")]);
    let mut docker = legacy(&document, &["1/layer.tar"]);
    docker.0.insert("1/layer.tar".into(), layer("b"));
    assert_refused(Home::new().load(&docker), "its diff ID is");
    assert_refused(
        Home::new().load(&Layout::of(&document, &[gzip(&layer("b"))])),
        "its diff ID is",
    );
    assert_refused(Home::new().load(&Layout::of(&document, &[])), "lists 1 layers");
}

#[test]
fn one_bad_image_keeps_the_whole_archive_out() {
    let (home, mut layout) = (Home::new(), Layout::default());
    let bad = layout.manifest(&config("amd64", &[layer("a")]), &[layer("b")]);
    let manifests = [platform(&mut layout, "amd64"), bad];
    assert_refused(
        home.load(&layout.with("index.json", json!({"manifests": manifests}))),
        "diff ID",
    );
    assert!(home.store.list().unwrap().is_empty() && home.files().is_empty());
}

#[test]
fn a_layout_cannot_name_files_outside_itself() {
    let (home, folder) = (Home::new(), TempDir::new().unwrap());
    let document = config("amd64", &[layer("a")]);
    let root = folder.path().join("layout");
    fs::write(folder.path().join("secret"), layer("a")).unwrap();
    fs::create_dir(&root).unwrap();
    std::os::unix::fs::symlink("../secret", root.join("link")).unwrap();
    for path in ["../secret", "link"] {
        let layout = legacy(&document, &[path]);
        layout.write(&root);
        assert_refused(home.store.load(Source::Path(&root), &mut ()), "leads outside");
        let tar = layout.tar().symlink("link", "../secret").finish();
        assert_refused(home.store.load(Source::Stream(&mut &tar[..]), &mut ()), "leads outside");
    }
}

#[test]
fn malformed_layouts_are_refused_with_a_reason() {
    let index = |document| Layout::default().with("index.json", document);
    let mut nested = Layout::default();
    let top = (0..100).fold(platform(&mut nested, "amd64"), |inner, _| {
        nested.blob(json!({"manifests": [inner]}).to_string())
    });
    for (layout, reason) in [
        (Layout::default().with("etc/passwd", json!(0)), "use `bulkhead import`"),
        (index(json!({"manifests": []})), "lists no image"),
        (index(json!({"manifests": 3})), "\"index.json\" is malformed"),
        (index(json!({"manifests": [{"digest": "sha256:../x", "size": 1}]})), "not a SHA-256"),
        (index(json!(" ".repeat(8 << 20))), "bytes in a JSON document"),
        (nested.with("index.json", json!({"manifests": [top]})), "more than 64 manifests"),
    ] {
        assert_refused(Home::new().load(&layout), reason);
    }
}

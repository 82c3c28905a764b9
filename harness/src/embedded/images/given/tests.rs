use std::io::Write;
use std::path::PathBuf;

use oci_spec::image::Arch;
use serde_json::{Value, json};

use super::super::store::digest_of;
use super::*;

const OCI: &str = "application/vnd.oci.image";

#[derive(Default)]
struct Tar(Vec<(String, Vec<u8>)>);

impl Tar {
    fn file(&mut self, name: &str, content: impl ToString) {
        self.0.push((name.into(), content.to_string().into()));
    }

    /// Returns its descriptor.
    fn blob(&mut self, kind: &str, content: impl ToString) -> Value {
        let content = content.to_string();
        let digest = digest_of(content.as_bytes());
        self.file(&format!("./blobs/sha256/{}", digest.digest()), &content);
        json!({"mediaType": format!("{OCI}.{kind}"), "digest": digest, "size": content.len()})
    }

    fn image(&mut self, os: &str, architecture: &str) -> Value {
        let config = self.blob("config.v1+json", json!({"os": os, "architecture": architecture}));
        let layer = self.blob("layer.v1.tar", format!("layer for {architecture}"));
        self.blob("manifest.v1+json", json!({"config": config, "layers": [layer]}))
    }

    fn index(&mut self, entries: impl IntoIterator<Item = (Value, Value)>) {
        let entries = entries.into_iter().map(|(mut entry, annotations)| {
            entry["annotations"] = annotations;
            entry
        });
        self.file("oci-layout", "{}");
        self.file("index.json", json!({"manifests": Vec::from_iter(entries)}));
    }

    /// A content that begins with `->` makes a link.
    fn bytes(&self) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (name, content) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            if let Some(target) = content.strip_prefix(b"->") {
                header.set_entry_type(tar::EntryType::Symlink);
                builder.append_link(&mut header, name, str::from_utf8(target).unwrap()).unwrap();
            } else {
                header.set_size(content.len() as u64);
                builder.append_data(&mut header, name, &content[..]).unwrap();
            }
        }
        builder.into_inner().unwrap()
    }
}

fn own() -> String {
    Arch::default().to_string()
}

fn named(name: &str) -> Value {
    json!({"org.opencontainers.image.ref.name": name})
}

/// Two images in Docker's format, which share their layer.
fn saved(layer: &str) -> Tar {
    let mut tar = Tar::default();
    for name in ["a", "b"] {
        let rootfs = json!({"diff_ids": [digest_of(b"layer")]});
        let config =
            json!({"os": "linux", "architecture": own(), "rootfs": rootfs, "author": name});
        tar.file(&format!("{name}.json"), config);
    }
    tar.file("b/layer.tar", "->../a/layer.tar");
    tar.file("a/layer.tar", layer);
    let images = json!([
        {"Config": "a.json", "RepoTags": ["r.test/a:1", "r.test/a:2"], "Layers": ["a/layer.tar"]},
        {"Config": "b.json", "RepoTags": ["localhost/b:1"], "Layers": ["b/layer.tar"]},
    ]);
    tar.file("manifest.json", images);
    tar
}

struct Bench(tempfile::TempDir, Store);

impl Bench {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::at(&dir.path().join("store")).unwrap();
        Self(dir, store)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, bytes).unwrap();
        path
    }

    async fn gather(&self, paths: &[&PathBuf]) -> Result<Given> {
        let images = Vec::from_iter(paths.iter().map(|path| Image::Archive(path.into())));
        let shell = Shell { folder: self.0.path().into(), env: Default::default() };
        Given::gather(&images, &self.1, &shell).await
    }

    fn count(&self, folder: &str) -> usize {
        fs::read_dir(self.0.path().join("store").join(folder)).unwrap().count()
    }
}

fn find(given: &Given, name: &str) -> Option<String> {
    given.get(&name.parse().unwrap()).map(Digest::to_string)
}

#[tokio::test]
async fn dockers_format_gives_every_image_under_each_of_its_names_however_it_is_compressed() {
    let plain = saved("layer").bytes();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&plain).unwrap();
    for bytes in [gzip.finish().unwrap(), zstd::encode_all(&plain[..], 1).unwrap(), plain] {
        let bench = Bench::new();
        let given = bench.gather(&[&bench.write("images", &bytes)]).await.unwrap();
        let [a, also_a, b, short] = ["r.test/a:1", "r.test/a:2", "localhost/b:1", "b:1"]
            .map(|it| find(&given, it).unwrap());
        assert!(a == also_a && b == short && a != b);
        assert_eq!(find(&given, "r.test/a"), None);
        assert_eq!((bench.count("blobs"), bench.count("partial")), (5, 0));
        assert!(given.names().iter().all(|names| names[0].contains("@sha256:")));
    }
}

#[tokio::test]
async fn an_index_gives_this_machines_image_under_its_tag_and_both_digests() {
    let (bench, mut tar) = (Bench::new(), Tar::default());
    let not_saved = Tar::default().image("linux", "mips");
    let (fitting, attestation) = (tar.image("linux", &own()), tar.image("unknown", "unknown"));
    let listed = json!([not_saved, tar.image("linux", "s390x"), attestation, fitting]);
    let index = tar.blob("index.v1+json", json!({"manifests": listed}));
    let mut annotations = named("1");
    annotations["io.containerd.image.name"] = "r.test/app:1".into();
    tar.index([(index.clone(), annotations), (attestation, json!({}))]);
    let given = bench.gather(&[&bench.write("oci", &tar.bytes())]).await.unwrap();
    let [index, fitting] = [&index, &fitting].map(|it| it["digest"].as_str().unwrap());
    for ending in [":1".into(), format!("@{index}"), format!("@{fitting}")] {
        assert_eq!(find(&given, &format!("r.test/app{ending}")).as_deref(), Some(fitting));
    }
    assert_eq!(bench.count("blobs"), 4);
}

#[tokio::test]
async fn an_archive_is_read_again_only_if_it_has_changed_or_the_cache_has_lost_a_part() {
    let bench = Bench::new();
    let path = bench.write("app", &saved("layer").bytes());
    let read = async || {
        let given = bench.gather(&[&path]).await.unwrap();
        let manifest = find(&given, "r.test/a:1").unwrap().parse().unwrap();
        (fs::metadata(bench.1.find(&manifest).unwrap()).unwrap().ino(), manifest)
    };
    let first = read().await;
    assert_eq!(read().await, first);
    fs::remove_file(bench.1.find(&digest_of(b"layer")).unwrap()).unwrap();
    assert_eq!(read().await.1, first.1);
    assert!(bench.1.find(&digest_of(b"layer")).is_some());

    let mut tar = Tar::default();
    let image = tar.image("linux", &own());
    tar.index([(image, named("r.test/a:1"))]);
    bench.write("app", &tar.bytes());
    assert_ne!(read().await.1, first.1);
    let later = bench.write("later", &saved("layer").bytes());
    let given = bench.gather(&[&path, &later]).await.unwrap();
    assert_eq!(find(&given, "r.test/a:1"), Some(first.1.to_string()));
}

#[tokio::test]
async fn bad_archives_are_refused_with_the_fix_and_leave_nothing_half_written() {
    let oci = |os: &str, name: &str, lost: usize| {
        let mut tar = Tar::default();
        let image = tar.image(os, &own());
        tar.index([(image, named(name))]);
        tar.0.drain(1..1 + lost);
        tar.bytes()
    };
    let whole = saved("layer").bytes();
    let (mut files, mut endless) = (Tar::default(), saved("->layer.tar"));
    files.file("manifest.json", "{}");
    endless.file("other", "");
    for (bytes, expected) in [
        (Vec::new(), "neither a Docker nor an OCI archive"),
        (b"FROM scratch\n".repeat(99), "neither a Docker nor an OCI archive"),
        (files.bytes(), "make one with `docker save`"),
        (b"\xfd7zXZ\0".to_vec(), "use gzip"),
        (whole[..520].to_vec(), "cut short"),
        (whole[..1100].to_vec(), "cut short"),
        (saved("changed").bytes(), "layer a/layer.tar is damaged"),
        (endless.bytes(), "it lacks a/layer.tar"),
        (oci("linux", "latest", 0), "has no name"),
        (oci("linux", "App:1", 0), "no valid name"),
        (oci("linux", "app:1", 1), "is missing or damaged"),
        (oci("windows", "app:1", 0), "app:1 is built for windows/"),
    ] {
        let bench = Bench::new();
        let error =
            format!("{:#}", bench.gather(&[&bench.write("bad", &bytes)]).await.err().unwrap());
        assert!(error.contains("/bad: ") && error.contains(expected), "{expected}: {error}");
        assert_eq!((bench.count("partial"), bench.count("records")), (0, 0));
    }
}

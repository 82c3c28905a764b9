//! Values that are learned after a file was written, or by an earlier command.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::*;

#[test]
fn a_value_learned_late_leaves_a_log_that_is_still_open() {
    let (dir, redactor) = (tempfile::tempdir().unwrap(), redactor());
    let path = dir.path().join("up.log");
    let mut log = LogFile::open(&path, &redactor).unwrap();
    log.write_all(b"before canary-value\nprompt").unwrap();
    log.flush().unwrap();
    redactor.learn(b"canary-value");
    assert!(redactor.scrub().log(&path, 0).unwrap());
    log.write_all(b" after\n").unwrap();
    assert_eq!(starred(fs::read(path).unwrap()), "before #\nprompt after\n");
}

#[test]
fn a_log_takes_writes_while_it_is_written_anew_and_a_correction_starts_that_over() {
    for (meanwhile, result, expected) in
        [("\nmore\n", Some(true), "CAN\nMORE\nlater\n"), ("ary-value\n", None, "#\nlater\n")]
    {
        let (dir, redactor) = (tempfile::tempdir().unwrap(), knowing("canary-value"));
        let path = dir.path().join("up.log");
        let mut log = LogFile::open(&path, &redactor).unwrap();
        log.write_all(b"can").and_then(|()| log.flush()).unwrap();
        let rewritten = redactor.rewrite(&path, |part, clean, is_last| {
            clean.write_all(std::io::read_to_string(part)?.to_uppercase().as_bytes())?;
            if !is_last {
                log.write_all(meanwhile.as_bytes())?;
            }
            Ok(true)
        });
        assert_eq!(rewritten.unwrap(), result);
        log.write_all(b"later\n").unwrap();
        assert_eq!(starred(fs::read(path).unwrap()), expected);
    }
}

#[test]
fn a_later_command_knows_what_was_saved_and_gets_the_same_snapshot() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [first, second] = folders.each_ref().map(tempfile::TempDir::path);
    let (run, long) = (redactor().saving_in([first, second]).unwrap(), base64(noise(1, 3000)));
    run.learn(b"canary-early");
    let snapshot = run.snapshot(second);
    let mut file = fs::OpenOptions::new().append(true).open(first.join(saved::FILE)).unwrap();
    file.write_all(b"\n{\"value\": {\"torn").unwrap();
    run.learn(long.as_bytes());
    run.set_scrubbed(1);
    fs::remove_dir_all(first).unwrap();

    let (later, text) = (redactor().saving_in([second]).unwrap(), format!("canary-early {long}"));
    assert_eq!((later.generation(), later.scrubbed()), (2, 1));
    assert_eq!(later.text(&text), run.text(&text));
    assert_eq!(starred(later.text(&text)), "# #");
    assert_eq!(starred(snapshot.text(&text)), format!("# {long}"));
    assert_eq!(later.snapshot(second).text(&text), snapshot.text(&text));
}

fn pack(path: &Path, files: &[(&str, String)]) {
    let packer = GzEncoder::new(fs::File::create(path).unwrap(), flate2::Compression::fast());
    let mut archive = tar::Builder::new(packer);
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, format!("top/{name}"), content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap();
}

fn unpack(path: &Path) -> Vec<String> {
    let mut archive = tar::Archive::new(GzDecoder::new(fs::File::open(path).unwrap()));
    let read = |entry: std::io::Result<tar::Entry<_>>| {
        let mut content = String::new();
        entry.unwrap().read_to_string(&mut content).unwrap();
        starred(content)
    };
    archive.entries().unwrap().map(read).collect()
}

#[test]
fn a_bundle_is_written_anew_only_for_a_newer_value_and_keeps_its_names() {
    let (dir, redactor) = (tempfile::tempdir().unwrap(), redactor());
    observed(&redactor, "Pod", &json!({}));
    let files = |it: &str| {
        let pod = json!({"data": it, "metadata": {"name": "orders-db"}});
        [
            ("difference.txt", format!("changed main: Pod a/orders-db data = \"{it}\"\n")),
            ("cluster-resources/pods/a.json", format!("{{\"items\": [{{}}, {pod:#}]}}")),
            ("history/iteration-1.jsonl", format!("{{}}\n{}\n", json!({"object": pod}))),
            ("artifacts/a.json", format!("{{ \"size\": 1.50, \"a\": \"{it}\" }}")),
            // The value lies across two of the blocks that are searched.
            ("logs/up.log", format!("{}{it}\n", "\n".repeat((256 << 10) - 4))),
        ]
    };
    let path = dir.path().join("a.tar.gz");
    pack(&path, &files("orders-db"));
    redactor.learn(b"orders-db");
    redactor.learn(b"never-printed");
    let mut scrub = redactor.scrub();
    assert!(!scrub.bundle(&path, 1).unwrap());
    assert!(scrub.bundle(&path, 0).unwrap());
    assert!(unpack(&path) == files("#").map(|(_, content)| content));
    assert!(!scrub.bundle(&path, 0).unwrap());
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
}

//! Assertions on the output and the run directory of a command.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// Absent if a signal ended it.
    pub code: Option<i32>,
    /// Its results.
    pub stdout: String,
    /// Its progress and errors.
    pub stderr: String,
    /// The run directory.
    pub out: PathBuf,
}

impl Ran {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "\n--- stdout\n{}\n--- stderr\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n--- stdout\n{}\n--- stderr\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts all findings, each as `ITERATION TYPE SUBJECT`: `3 leftover Job ns/name`, `1 failed up`.
    #[track_caller]
    pub fn finds(self, expected: &[&str]) -> Self {
        assert_eq!(
            self.findings(),
            expected,
            "\n--- stdout\n{}\n--- stderr\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that this many iterations passed with no finding, not even a warning. `drift` alone
    /// may show, because phases do slow down as other tests load the machine.
    #[track_caller]
    pub fn stays_green(self, iterations: usize) -> Self {
        let ran = self.exits(0);
        let findings = ran.findings();
        let drifts = findings.iter().map(String::as_str).filter(|found| found.contains(" drift "));
        let ran = ran.finds(&drifts.collect::<Vec<_>>());
        assert_eq!(ran.outcomes(), vec!["ok"; iterations], "\n--- stderr\n{}", ran.stderr);
        ran
    }

    /// `result.json` as it is now.
    pub fn result(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.out.join("result.json")).expect("result.json"))
            .expect("result.json is JSON")
    }

    /// The findings, in the form that [`Self::finds`] takes.
    pub fn findings(&self) -> Vec<String> {
        let short = |finding: &Value| {
            let word = |key: &str| finding[key].as_str().filter(|word| !word.is_empty());
            let name = word("name").map(|name| {
                word("namespace").map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"))
            });
            let subject = word("kind").or(word("group")).or(word("source")).or(word("phase"));
            let words = [word("type"), subject, name.as_deref(), word("field")];
            format!(
                "{} {}",
                finding["iteration"],
                words.into_iter().flatten().collect::<Vec<_>>().join(" ")
            )
        };
        self.result()["findings"].as_array().expect("findings").iter().map(short).collect()
    }

    /// The outcomes of the iterations.
    pub fn outcomes(&self) -> Vec<String> {
        let outcome =
            |iteration: &Value| iteration["outcome"].as_str().unwrap_or_default().to_owned();
        self.result()["iterations"].as_array().expect("iterations").iter().map(outcome).collect()
    }

    /// The files of the run's last bundle.
    pub fn bundle(&self) -> BTreeMap<String, String> {
        let result = self.result();
        let last = result["bundles"].as_array().and_then(|bundles| bundles.last()?.as_str());
        read_bundle(&self.out.join(last.expect("the run has a bundle")))
    }

    /// The files in the run directory that hold `text`, archives unpacked.
    pub fn files_holding(&self, text: &str) -> Vec<String> {
        let mut files = BTreeMap::new();
        for entry in walkdir::WalkDir::new(&self.out)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            let name = entry.path().display().to_string();
            if name.ends_with(".tar.gz") {
                files.extend(
                    read_bundle(entry.path())
                        .into_iter()
                        .map(|(inner, content)| (format!("{name}:{inner}"), content)),
                );
            } else {
                files.insert(
                    name,
                    String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).into_owned(),
                );
            }
        }
        files
            .into_iter()
            .filter(|(_, content)| content.contains(text))
            .map(|(name, _)| name)
            .collect()
    }
}

/// A bundle's files, by their paths below its top folder.
pub fn read_bundle(path: &Path) -> BTreeMap<String, String> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(
        std::fs::File::open(path).expect("the bundle"),
    ));
    let mut files = BTreeMap::new();
    for entry in archive.entries().unwrap() {
        let mut entry = entry.unwrap();
        let name = entry.path().unwrap().iter().skip(1).collect::<PathBuf>().display().to_string();
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        files.insert(name, String::from_utf8_lossy(&bytes).into_owned());
    }
    files
}

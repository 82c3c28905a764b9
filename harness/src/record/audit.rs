//! Follows an API server's audit log, across rotation.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use soakloop_reports::model::{Evidence, Writer};

use crate::judge::{BUILT_IN, spelled};

/// One write request. Serialised, it is the log's entry without the bodies.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    #[serde(rename = "auditID")]
    audit_id: String,
    stage: String,
    #[serde(rename = "requestURI")]
    request_uri: String,
    pub verb: String,
    user: User,
    #[serde(skip_serializing_if = "Option::is_none")]
    impersonated_user: Option<User>,
    user_agent: String,
    pub object_ref: Target,
    pub response_status: Status,
    pub request_received_timestamp: DateTime<Utc>,
    pub stage_timestamp: DateTime<Utc>,
    #[serde(skip_serializing)]
    response_object: Response,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct User {
    username: String,
    #[serde(skip_serializing)]
    extra: Extra,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Extra {
    #[serde(rename = "authentication.kubernetes.io/pod-name")]
    pods: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub api_group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Response {
    metadata: ResponseMetadata,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResponseMetadata {
    name: String,
    resource_version: Option<String>,
}

impl Request {
    /// Reads a line, if it is the completion of a real write.
    pub fn parse(line: &[u8]) -> serde_json::Result<Option<Self>> {
        let mut request: Self = serde_json::from_slice(line)?;
        let is_write = ["create", "update", "patch", "delete", "deletecollection"]
            .contains(&request.verb.as_str());
        if request.object_ref.name.is_empty() {
            request.object_ref.name = std::mem::take(&mut request.response_object.metadata.name);
        }
        // The log gives a Namespace's own name as its namespace.
        if request.object_ref.resource == "namespaces" {
            request.object_ref.namespace.clear();
        }
        let is_done = request.stage == "ResponseComplete" && request.parameter("dryRun").is_none();
        Ok((is_write && is_done).then_some(request))
    }

    /// The version that the write gave the object. Only the `RequestResponse` level has it.
    pub fn version(&self) -> Option<&str> {
        self.response_object.metadata.resource_version.as_deref()
    }

    /// The namespace and the name of the pod whose token it came with.
    pub fn pod(&self) -> Option<(&str, &str)> {
        let account = self.user.username.strip_prefix("system:serviceaccount:")?;
        Some((account.split_once(':')?.0, self.user.extra.pods.first()?))
    }

    /// The service account and the program that it came from. Each such pair is one writer.
    pub fn client(&self) -> Option<(String, String)> {
        let user = &self.impersonated_user.as_ref().unwrap_or(&self.user).username;
        user.starts_with("system:serviceaccount:").then(|| (user.clone(), self.user_agent.clone()))
    }

    /// Everything that a phase starts shares one user, so the most telling name is taken.
    pub fn writer(&self) -> Writer {
        let user = &self.impersonated_user.as_ref().unwrap_or(&self.user).username;
        let account =
            user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        let program =
            self.user_agent.split(['/', ' ']).next().filter(|program| !program.is_empty());
        let is_system = user.starts_with("system:kube-")
            || user.starts_with("system:node:")
            || user == "system:apiserver";
        let built_in = is_system || program.is_some_and(|program| BUILT_IN.contains(&program));
        // The controller manager ends its user agent with the controller: `... kubernetes/abc123/namespace-controller`.
        let controller = self
            .user_agent
            .split_once(" kubernetes/")
            .and_then(|(_, rest)| rest.split_once('/')?.1.rsplit(':').next())
            .filter(|_| built_in);
        let manager = controller.is_none().then(|| self.parameter("fieldManager")).flatten();
        let name = controller.or(manager.as_deref()).or(account.map(|(_, name)| name)).or(program);
        Writer {
            name: spelled(name.unwrap_or(user)).to_owned(),
            evidence: Evidence::Audit,
            built_in,
        }
    }

    fn parameter(&self, name: &str) -> Option<String> {
        let query = self.request_uri.split_once('?')?.1;
        url::form_urlencoded::parse(query.as_bytes())
            .find(|(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.into_owned())
    }
}

/// Reads what is appended to a file, and to the files that take its place.
pub struct AuditLogReader {
    path: PathBuf,
    file: BufReader<File>,
    unfinished: Vec<u8>,
}

impl AuditLogReader {
    /// Starts at the present end.
    pub fn open(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut file = BufReader::new(File::open(path)?);
        file.seek(SeekFrom::End(0))?;
        Ok(Self { path: path.to_owned(), file, unfinished: Vec::new() })
    }

    /// Visits each new whole line.
    pub fn read(&mut self, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        // The path is checked before reading, because a file that was rotated by then is complete.
        let named = self.path.metadata().ok();
        let open = self.file.get_ref().metadata()?;
        if open.len() < self.file.stream_position()? {
            self.file.rewind()?;
            self.unfinished.clear();
        }
        self.drain(&mut visit)?;
        if named.is_some_and(|named| named.ino() != open.ino()) {
            self.file = BufReader::new(File::open(&self.path)?);
            self.unfinished.clear();
            self.drain(&mut visit)?;
        }
        Ok(())
    }

    fn drain(&mut self, visit: &mut impl FnMut(&[u8])) -> io::Result<()> {
        while self.file.read_until(b'\n', &mut self.unfinished)? > 0
            && self.unfinished.ends_with(b"\n")
        {
            visit(&self.unfinished);
            self.unfinished.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn no_line_is_lost_to_a_half_write_a_rename_or_a_truncation() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("audit.log");
        let append = |text: &str| {
            let mut file = File::options().create(true).append(true).open(&path).unwrap();
            file.write_all(text.as_bytes()).unwrap();
        };
        append("old\n");
        let mut reader = AuditLogReader::open(&path).unwrap();
        let mut seen = Vec::new();
        let mut read = || reader.read(|line| seen.extend_from_slice(line)).unwrap();
        append("o");
        read();
        append("ne\n");
        std::fs::rename(&path, dir.path().join("audit.log.1")).unwrap();
        append("two and more\n");
        read();
        std::fs::write(&path, "three\n").unwrap();
        read();
        assert_eq!(seen, b"one\ntwo and more\nthree\n");
    }

    #[test]
    fn the_most_telling_name_is_the_writer() {
        let writer = |user: &str, agent: &str, uri: &str| {
            let request = Request {
                user: User { username: user.into(), ..User::default() },
                user_agent: agent.into(),
                request_uri: uri.into(),
                ..Request::default()
            };
            (request.writer().name, request.writer().built_in)
        };
        let manager = "kube-controller-manager/v1.34.3 (linux/amd64) kubernetes/abc/system:serviceaccount:kube-system:generic-garbage-collector";
        assert_eq!(writer("x", manager, "/api"), ("generic-garbage-collector".into(), true));
        let labelling = "/api?fieldManager=kubectl-label";
        assert_eq!(writer("admin", "kubectl/v1", labelling), ("kubectl".into(), false));
        let account = "system:serviceaccount:ns:operator";
        assert_eq!(writer(account, "manager/v0", "/api"), ("operator".into(), false));
        assert_eq!(writer("admin", "Helm/4", "/api"), ("helm".into(), false));
    }

    #[test]
    fn damaged_input_is_survived() {
        let line = r#"{"verb":"patch","stage":"ResponseComplete","requestURI":"/api/v1/x?fieldManager=a%20b","userAgent":"kubectl/v1 (linux)","user":{"username":"system:serviceaccount:a:b"},"objectRef":{"resource":"pods","name":"p"},"responseStatus":{"code":200},"requestReceivedTimestamp":"2026-01-01T00:00:00Z","stageTimestamp":"2026-01-01T00:00:00Z"}"#;
        crate::fuzz::fuzz(&[line], |text| {
            let _ =
                Request::parse(text.as_bytes()).map(|read| read.map(|request| request.writer()));
        });
    }
}

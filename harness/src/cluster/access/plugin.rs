//! Runs a kubeconfig's credential plugin, its `exec` entry.

use std::io::{self, IsTerminal};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use soakloop_reports::model::json::{items, non_empty, text, time, words};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::credentials::{Credentials, bearer};
use super::data_or_file;
use crate::cluster::yaml;
use crate::net::trust::Identity;
use crate::process::Process;

/// A token and a chain of certificates take a few kilobytes.
const LARGEST_ANSWER: u64 = 1 << 20;

/// How long its last words may take to pass on. A daemon that it started may keep the pipe open.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Dropping the future ends the plugin.
pub async fn run(exec: &Value, cluster: &Value) -> anyhow::Result<Credentials> {
    let program = non_empty(&exec["command"]).context("its `exec` entry has no `command`")?;
    let answer = async { read_answer(&output(program, exec, cluster).await?) };
    answer.await.map_err(|why| anyhow::anyhow!("the credential plugin {program} {why:#}"))
}

async fn output(program: &str, exec: &Value, cluster: &Value) -> anyhow::Result<Vec<u8>> {
    let mode = text(&exec["interactiveMode"]);
    let is_interactive = mode != "Never" && io::stdin().is_terminal();
    ensure!(
        is_interactive || mode != "Always",
        "has `interactiveMode: Always`, and standard input is not a terminal"
    );
    let mut request = json!({"apiVersion": exec["apiVersion"], "kind": "ExecCredential",
        "spec": {"interactive": is_interactive}});
    if exec["provideClusterInfo"] == true {
        request["spec"]["cluster"] = describe(cluster)?;
    }
    let mut command = Command::new(program);
    command.args(words(&exec["args"])).stdout(Stdio::piped()).kill_on_drop(true);
    command.envs(items(&exec["env"]).iter().map(|it| (text(&it["name"]), text(&it["value"]))));
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    if !is_interactive {
        // What it leaves running must hold none of soakloop's streams, or a CI job would not end.
        command.stdin(Stdio::null()).stderr(Stdio::piped());
    }
    let mut plugin = match command.spawn() {
        Ok(child) => Running(child),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("was not found; {}", non_empty(&exec["installHint"]).unwrap_or("install it"))
        }
        Err(error) => bail!("cannot start: {error}"),
    };
    let passing_on = plugin.0.stderr.take().map(|mut said| {
        tokio::spawn(async move { tokio::io::copy(&mut said, &mut tokio::io::stderr()).await })
    });
    let mut answer = Vec::new();
    let stdout = plugin.0.stdout.take().context("has no output")?;
    let length = stdout.take(LARGEST_ANSWER).read_to_end(&mut answer).await?;
    ensure!((length as u64) < LARGEST_ANSWER, "printed more than {} MiB", LARGEST_ANSWER >> 20);
    let status = plugin.0.wait().await?;
    if let Some(task) = passing_on {
        let _ = tokio::time::timeout(LAST_WORDS, task).await;
    }
    ensure!(status.success(), "failed ({status}); log in with kubectl first");
    Ok(answer)
}

/// The cluster as `provideClusterInfo` promises it.
fn describe(cluster: &Value) -> anyhow::Result<Value> {
    let keys = [
        "server",
        "tls-server-name",
        "insecure-skip-tls-verify",
        "proxy-url",
        "disable-compression",
    ];
    let is_set = |key: &&str| cluster[*key] == true || non_empty(&cluster[*key]).is_some();
    let mut told =
        Value::from_iter(keys.into_iter().filter(is_set).map(|it| (it, cluster[it].clone())));
    if let Some(authority) = data_or_file(cluster, "certificate-authority")? {
        told["certificate-authority-data"] = BASE64_STANDARD.encode(authority).into();
    }
    let mut extensions = items(&cluster["extensions"]).iter();
    let own = extensions.find(|it| it["name"] == "client.authentication.k8s.io/exec");
    told["config"] = own.map_or(Value::Null, |it| it["extension"].clone());
    Ok(told)
}

fn read_answer(answer: &[u8]) -> anyhow::Result<Credentials> {
    let answer = yaml::first_value(&String::from_utf8_lossy(answer)).unwrap_or_default();
    let status = &answer["status"];
    let pair = non_empty(&status["clientCertificateData"]).zip(non_empty(&status["clientKeyData"]));
    let credentials = Credentials {
        authorization: non_empty(&status["token"]).map(bearer).transpose()?,
        identity: pair.map(|(chain, key)| Identity { chain: chain.into(), key: key.into() }),
        expires: time(&status["expirationTimestamp"]),
    };
    ensure!(
        !credentials.are_empty(),
        "printed no ExecCredential with a token, or with a certificate and its key"
    );
    Ok(credentials)
}

/// It stays in soakloop's process group, where it may ask on the terminal, so it is ended by pid.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let Some(root) = self.0.id().and_then(|id| Process::find(id.cast_signed())) else { return };
        let below = Process::descendants(&[root]);
        for pid in below.iter().filter_map(|seen| Pid::from_raw(seen.process.pid)) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

//! What only a command can tell: tool versions, the container engine, and the scenario's `[[collect]]`.

use std::io;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::archive::{Archive, FILE_LIMIT};
use super::files;
use crate::process::{Failure, Shell};
use crate::scenario::Scenario;
use crate::settings::{Collect, Engine, What};

/// The time for each built-in command.
const TIME_LIMIT: Duration = Duration::from_secs(15);

const PARALLEL: usize = 4;

/// The most containers whose state and log are taken. An engine lists the newest first.
const MOST_CONTAINERS: usize = 50;

/// A command whose output becomes a file of the bundle.
struct Job {
    path: String,
    argv: Vec<String>,
    timeout: Duration,
    limit: u64,
}

impl Job {
    fn built_in(path: String, argv: &[&str]) -> Self {
        Self {
            path,
            argv: argv.iter().map(|word| (*word).to_owned()).collect(),
            timeout: TIME_LIMIT,
            limit: FILE_LIMIT,
        }
    }
}

pub async fn collect(
    archive: &mut Archive<'_>,
    shell: &Shell,
    scenario: Option<&Scenario>,
) -> io::Result<()> {
    let mut jobs = Vec::new();
    if let Some(engine) = scenario.and_then(|scenario| scenario.host.containers) {
        jobs.extend(engine_jobs(shell, engine).await);
    }
    for Collect { name, what, timeout, limit } in
        scenario.iter().flat_map(|scenario| &scenario.collect)
    {
        match what {
            What::Run(argv) => jobs.push(Job {
                path: format!("collected/{name}.txt"),
                argv: argv.clone(),
                timeout: *timeout,
                limit: *limit,
            }),
            What::Files(paths) => {
                files::collect(archive, &format!("collected/{name}"), paths, *limit, *timeout)
                    .await?
            }
        }
    }
    let mut outputs = stream::iter(jobs)
        .map(|job| async move { (shell.transcript(&job.argv, job.timeout).await, job) })
        .buffer_unordered(PARALLEL);
    while let Some(((output, failure), job)) = outputs.next().await {
        if let Some(failure) = &failure {
            archive.problem(&job.path, &failure.to_string());
        }
        if failure.is_none() || !output.is_empty() {
            archive.end_of(&job.path, &output, job.limit)?;
        }
    }
    Ok(())
}

/// soakloop's version, the kernel's, and those of the tools that the phases would find.
pub async fn versions(shell: &Shell) -> String {
    let system = rustix::system::uname();
    let [name, release, machine] =
        [system.sysname(), system.release(), system.machine()].map(|part| part.to_string_lossy());
    let mut text = format!("soakloop {}\n{name} {release} {machine}\n", env!("CARGO_PKG_VERSION"));
    let ask = |line: &'static str| async move {
        (
            line,
            shell
                .transcript(
                    &Job::built_in(String::new(), &Vec::from_iter(line.split(' '))).argv,
                    TIME_LIMIT,
                )
                .await,
        )
    };
    for (line, (output, failure)) in
        futures::future::join_all(["kubectl version --client", "helm version --short"].map(ask))
            .await
    {
        if !matches!(failure, Some(Failure::Missing(_))) {
            text += &format!("\n$ {line}\n{}", String::from_utf8_lossy(&output));
        }
    }
    text
}

async fn engine_jobs(shell: &Shell, engine: Engine) -> Vec<Job> {
    let tool = engine.name();
    let job = |file: &str, arguments: &[&str]| {
        Job::built_in(format!("{tool}/{file}"), &[&[tool], arguments].concat())
    };
    let names = job("", &["ps", "--all", "--format", "{{.Names}}"]);
    // If the engine does not answer, the jobs below say so.
    let names = shell.run(tool, &names.argv, TIME_LIMIT).await.unwrap_or_default();
    let mut jobs = Vec::new();
    for name in String::from_utf8_lossy(&names).lines().take(MOST_CONTAINERS) {
        jobs.push(job(
            &format!("containers/{name}.log"),
            &["logs", "--timestamps", "--tail=10000", "--", name],
        ));
        jobs.push(job(&format!("containers/{name}.json"), &["container", "inspect", "--", name]));
    }
    jobs.extend([
        job("containers.txt", &["ps", "--all", "--no-trunc"]),
        job("volumes.txt", &["volume", "ls"]),
        job("networks.txt", &["network", "ls"]),
        job("images.txt", &["images"]),
        job("info.txt", &["info"]),
    ]);
    jobs
}

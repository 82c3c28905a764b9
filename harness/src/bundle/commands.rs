//! What only a command can tell: tool versions, the container engine, and the scenario's `[[collect]]`.

use std::io;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::archive::{Archive, FILE_LIMIT};
use super::files;
use crate::logs::end_of;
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

pub async fn collect(
    archive: &mut Archive<'_>,
    shell: &Shell,
    scenario: Option<&Scenario>,
) -> io::Result<()> {
    let mut jobs = Vec::new();
    if let Some(engine) = scenario.and_then(|scenario| scenario.host.containers) {
        jobs.extend(engine_jobs(shell, engine).await);
    }
    for Collect { name, what, timeout, limit } in scenario.iter().flat_map(|it| &it.collect) {
        let (path, timeout, limit) = (format!("collected/{name}"), *timeout, *limit);
        match what {
            What::Run(argv) => {
                jobs.push(Job { path: path + ".txt", argv: argv.clone(), timeout, limit })
            }
            What::Files(paths) => files::collect(archive, &path, paths, limit, timeout).await?,
        }
    }
    let mut outputs = stream::iter(jobs)
        .map(|job| async move { (shell.transcript(&job.argv, job.timeout).await, job) })
        .buffer_unordered(PARALLEL);
    while let Some(((output, failure), job)) = outputs.next().await {
        if let Some(failure) = &failure {
            archive.problem(&job.path, failure);
        }
        if failure.is_none() || !output.is_empty() {
            let end = end_of(io::Cursor::new(&output), output.len() as u64, job.limit)?;
            archive.add_tail(&job.path, end)?;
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
    let ask = |line| async move { (line, shell.transcript(&words(line), TIME_LIMIT).await) };
    let answers = join_all(["kubectl version --client", "helm version --short"].map(ask)).await;
    for (line, (output, failure)) in answers {
        if !matches!(failure, Some(Failure::Missing(_))) {
            text += &format!("\n$ {line}\n{}", String::from_utf8_lossy(&output));
        }
    }
    text
}

async fn engine_jobs(shell: &Shell, engine: Engine) -> Vec<Job> {
    let tool = engine.name();
    let job = |file: &str, arguments: &str| Job {
        path: format!("{tool}/{file}"),
        argv: words(&format!("{tool} {arguments}")),
        timeout: TIME_LIMIT,
        limit: FILE_LIMIT,
    };
    let list = job("", "ps --all --format {{.Names}}").argv;
    // If the engine does not answer, the jobs below say so.
    let names = shell.run(tool, &list, TIME_LIMIT).await.unwrap_or_default();
    let mut jobs = Vec::new();
    for name in String::from_utf8_lossy(&names).lines().take(MOST_CONTAINERS) {
        let file = format!("containers/{name}");
        jobs.push(job(
            &format!("{file}.log"),
            &format!("logs --timestamps --tail=10000 -- {name}"),
        ));
        jobs.push(job(&format!("{file}.json"), &format!("container inspect -- {name}")));
    }
    jobs.extend([
        job("containers.txt", "ps --all --no-trunc"),
        job("volumes.txt", "volume ls"),
        job("networks.txt", "network ls"),
        job("images.txt", "images --all"),
        job("info.txt", "info"),
    ]);
    jobs
}

/// No word of a built-in command holds a space, and neither can a container's name.
fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

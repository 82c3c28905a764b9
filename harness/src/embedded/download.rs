//! Fills the cache. A package's folder appears only when it is checked and whole.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use rattler_conda_types::ChannelConfig;
use ring::digest;
use url::Url;

use super::packages::Package;
use crate::net::Fetcher;
use crate::net::trust::Trust;

const MIRROR: &str = "SOAKLOOP_CONDA_CHANNEL";
const ATTEMPTS: u32 = 3;

/// Downloads and unpacks those of `packages` that `cache` lacks. It blocks, so call it
/// through `spawn_blocking`.
pub fn fill(cache: &Path, mut packages: Vec<Package>) -> Result<()> {
    // A full cache needs no lock, so it may be read-only.
    if packages.iter().all(|package| is_cached(cache, package)) {
        return Ok(());
    }
    let channel = channel()?;
    let _lock = lock(cache).with_context(|| {
        format!("cannot write to the cache {}; set SOAKLOOP_CACHE_DIR", cache.display())
    })?;
    packages.retain(|package| !is_cached(cache, package));
    if packages.is_empty() {
        return Ok(());
    }
    // Under the lock, whatever is here was left by a run that was interrupted.
    let partial = cache.join("partial");
    remove(&partial)?;
    let bar = progress(cache, packages.iter().map(|package| package.bytes).sum())?;
    let outcome = packages.iter().try_for_each(|package| {
        fs::create_dir(&partial)?;
        bar.set_message(package.file);
        let archive = download(&channel, package, &partial, &bar)?;
        install(archive, package, &partial, &cache.join(package.folder()))
            .with_context(|| format!("cannot unpack {} in {}", package.file, cache.display()))
    });
    outcome.and(remove(&partial))
}

fn is_cached(cache: &Path, package: &Package) -> bool {
    package.programs().all(|program| cache.join(package.folder()).join(program).is_file())
}

fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other.with_context(|| format!("cannot remove {}", folder.display())),
    }
}

fn lock(cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("lock"))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            say(&format!("waiting for another soakloop to fill {}", cache.display()));
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}

fn say(line: &str) {
    // A closed stderr is no reason to give up the download.
    let _ = writeln!(io::stderr(), "{line}");
}

fn progress(cache: &Path, bytes: u64) -> Result<ProgressBar> {
    let size = HumanBytes(bytes);
    say(&format!("downloading the embedded cluster ({size}) to {}", cache.display()));
    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {wide_msg}")?;
    Ok(ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear))
}

fn channel() -> Result<Url> {
    let Some(mirror) = std::env::var_os(MIRROR).filter(|value| !value.is_empty()) else {
        let alias = ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias;
        return Ok(alias.join("conda-forge/")?);
    };
    Url::parse(&format!("{}/", mirror.to_string_lossy().trim_end_matches('/')))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .with_context(|| format!("{MIRROR} must be the http(s) URL of a mirror of conda-forge"))
}

fn download(channel: &Url, package: &Package, scratch: &Path, bar: &ProgressBar) -> Result<File> {
    let url = channel.join(&format!("{}/{}", package.platform, package.file))?;
    let start = bar.position();
    let mut attempt = 1;
    loop {
        bar.set_position(start);
        match fetch(&url, package, scratch, bar) {
            Ok(archive) => return Ok(archive),
            Err(_) if attempt < ATTEMPTS => std::thread::sleep(Duration::from_secs(1) * attempt),
            // The rest of a mirror's URL may hold a password or a token.
            Err(error) => anyhow::bail!(
                "cannot download {} from {}: {error:#}; name a mirror of conda-forge in {MIRROR}, \
                 or a folder with the programs in KUBEBUILDER_ASSETS",
                package.file,
                url.origin().ascii_serialization(),
            ),
        }
        attempt += 1;
    }
}

/// Gives the archive as a nameless file, once its checksum is right.
fn fetch(url: &Url, package: &Package, scratch: &Path, bar: &ProgressBar) -> Result<File> {
    // The run's own runtime may shut down while this thread goes on.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut answer = runtime.block_on(Fetcher(Trust::System).get(url, "*/*"))?;
    let mut archive = tempfile::tempfile_in(scratch)?;
    let (mut hash, mut length) = (digest::Context::new(&digest::SHA256), 0);
    // One byte too many spoils the checksum, so an endless response need not fill the disk.
    while length <= package.bytes
        && let Some(piece) = runtime.block_on(answer.piece())?
    {
        hash.update(&piece);
        archive.write_all(&piece)?;
        length += piece.len() as u64;
        bar.inc(piece.len() as u64);
    }
    let found: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(found == package.sha256, "its checksum is {found}, not the pinned {}", package.sha256);
    archive.rewind()?;
    Ok(archive)
}

fn install(archive: File, package: &Package, partial: &Path, target: &Path) -> Result<()> {
    let archive = BufReader::new(archive);
    if let Some(stem) = package.file.strip_suffix(".conda") {
        let mut zip = zip::ZipArchive::new(archive)?;
        let tar = zstd::Decoder::new(zip.by_name(&format!("pkg-{stem}.tar.zst"))?)?;
        extract(tar, &package.members, partial)?;
    } else {
        extract(bzip2::bufread::MultiBzDecoder::new(archive), &package.members, partial)?;
    }
    remove(target)?;
    Ok(fs::rename(partial, target)?)
}

fn extract(tar: impl Read, members: &[&str], folder: &Path) -> Result<()> {
    let mut missing = members.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        let Some(index) = missing.iter().position(|it| path == Path::new(it)) else {
            continue;
        };
        missing.swap_remove(index);
        let target = folder.join(path.file_name().unwrap_or_default());
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o755).open(target)?;
        io::copy(&mut entry, &mut file)?;
        file.sync_all()?;
        if missing.is_empty() {
            return Ok(());
        }
    }
    anyhow::bail!("it lacks {}", missing.join(" and "))
}

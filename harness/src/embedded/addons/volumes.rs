//! Makes and deletes volumes, and on real nodes their folders.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use soakloop_reports::model::json::items;
use tokio::time::{Instant, sleep, timeout};

use super::MANAGER;
use super::claims::{Storage, goes_with_its_claim, volume_for};
use super::schedule::{HEAD_START, Schedule};
use crate::cluster::{Api, ApiError};
use crate::embedded::watch::{Mirror, name, uid};
use crate::process::{blocking, remove_tree};

const CLAIMS: &str = "/api/v1/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
/// A webhook or a policy of the scenario's may refuse volumes for good.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

/// Runs for ever. With real nodes, each volume is a folder in `folders`.
pub async fn run(api: &Api, folders: Option<&Path>) {
    let mirror = |path| Mirror::new(api, path, Some);
    let (mut claims, mut volumes, mut classes) =
        tokio::join!(mirror(CLAIMS), mirror(VOLUMES), mirror(CLASSES));
    let (mut creations, mut deletions) = (Schedule::new(HEAD_START), Schedule::new(Duration::ZERO));
    let mut disposable = HashSet::new();
    loop {
        let storage = Storage {
            claims: &claims.by_uid,
            volumes: &volumes.by_uid,
            classes: &classes.by_uid,
            has_real_nodes: folders.is_some(),
        };
        for claim in creations.due(storage.lacking_volumes(), Instant::now()) {
            if let Err(error) = create(api, &volume_for(claim), folders).await {
                tracing::debug!("claim {} got no volume: {error:#}", name(claim));
            }
        }
        for volume in deletions.due(storage.released(), Instant::now()) {
            // With the version, this fails if someone has just asked to retain the volume.
            let seen = json!({"resourceVersion": volume["metadata"]["resourceVersion"]});
            let path = format!("{VOLUMES}/{}?fieldManager={MANAGER}", name(volume));
            if let Err(error) =
                api.write(Method::DELETE, &path, &json!({"preconditions": seen})).await
            {
                tracing::debug!("volume {} was not deleted: {error}", name(volume));
            }
        }
        if let Some(folders) = folders {
            remove_folders(folders, &mut disposable, storage.volumes);
        }
        tokio::select! {
            () = claims.changed() => {}
            () = volumes.changed() => {}
            () = classes.changed() => {}
            () = creations.next() => {}
            () = deletions.next() => {}
        }
    }
}

async fn create(api: &Api, volume: &Value, folders: Option<&Path>) -> Result<()> {
    if let Some(folder) = folders.map(|folders| folders.join(name(volume))) {
        // Kubernetes applies no fsGroup to a hostPath, and a pod may run as any user.
        let open = Permissions::from_mode(0o777);
        blocking(|| fs::create_dir_all(&folder).and_then(|()| fs::set_permissions(&folder, open)))?;
    }
    api.write(Method::POST, &format!("{VOLUMES}?fieldManager={MANAGER}"), volume).await?;
    Ok(())
}

/// Removes the folders of the `disposable` volumes that have gone, whoever deleted them, and
/// brings that set of names up to date.
fn remove_folders(
    folders: &Path,
    disposable: &mut HashSet<String>,
    volumes: &HashMap<String, Value>,
) {
    let mut gone = std::mem::take(disposable);
    for volume in volumes.values() {
        gone.remove(name(volume));
        disposable.extend(goes_with_its_claim(volume).then(|| name(volume).to_owned()));
    }
    for folder in gone.into_iter().map(|name| folders.join(name)) {
        tokio::task::spawn_blocking(move || {
            if let Err(error) = remove_tree(&folder) {
                tracing::warn!("cannot remove {}: {error}", folder.display());
            }
        });
    }
}

/// Returns when the claims that are to get a volume have it, so that none arrives just after a
/// baseline or a verdict. It gives up at any error, which the look that follows will meet too.
pub async fn claims_bound(api: &Api, has_real_nodes: bool) {
    let list = async |path| {
        let list = api.get_object(path).await?;
        let entry = |object: &Value| (uid(object).to_owned(), object.clone());
        Ok::<HashMap<_, _>, ApiError>(items(&list["items"]).iter().map(entry).collect())
    };
    let wait = async {
        loop {
            let claims = &list(CLAIMS).await?;
            if claims.values().all(|claim| claim["status"]["phase"] != "Pending") {
                return Ok::<(), ApiError>(());
            }
            let (volumes, classes) = &tokio::try_join!(list(VOLUMES), list(CLASSES))?;
            if (Storage { claims, volumes, classes, has_real_nodes }).unserved().next().is_none() {
                return Ok(());
            }
            sleep(POLL).await;
        }
    };
    let _ = timeout(LONGEST_WAIT, wait).await;
}

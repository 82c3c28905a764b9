//! systemd's services, sockets, timers and path units.

use std::collections::BTreeMap;

use serde_json::json;
use soakloop_reports::model::Snapshot;

use super::Listing;
use crate::process::{Failure, Shell};
use crate::settings::Host;

const KIND: &str = "Unit";

/// Scopes, mounts and devices are left out: they come and go with logins and containers.
const OPTIONS: &str = "--type=service,socket,timer,path --full --plain --no-legend --no-pager";

/// The templates of which each login starts an instance.
const PER_LOGIN: [&str; 4] = ["user@", "user-runtime-dir@", "getty@", "sshd@"];

pub async fn read(shell: Shell) -> Snapshot {
    let mut listing = Listing::new(Host::SOURCE);
    let listed = list(&shell, &mut listing).await;
    listing.finish(KIND, listed)
}

async fn list(shell: &Shell, listing: &mut Listing) -> Result<(), Failure> {
    super::needs_linux()?;
    let loaded = shell.tool(&format!("systemctl list-units {OPTIONS}")).await?;
    let files = shell.tool(&format!("systemctl list-unit-files {OPTIONS}")).await?;
    parse(listing, &files, &loaded)
}

/// A unit exists if it has a file, is active or has failed.
fn parse(listing: &mut Listing, files: &str, loaded: &str) -> Result<(), Failure> {
    let (files, states) = (column(files, 1)?, column(loaded, 2)?);
    let without_file = states.keys().filter(|name| !files.contains_key(*name));
    for name in files.keys().chain(without_file) {
        let file = files.get(name).copied();
        // Timers, sockets and the bus start and stop static services without anyone asking.
        let is_on_demand = file == Some("static") && name.ends_with(".service");
        let state = (!is_on_demand).then(|| states.get(name).copied().unwrap_or("inactive"));
        if !PER_LOGIN.iter().any(|template| name.starts_with(template)) {
            listing.add(KIND, name, &json!({"file": file, "state": state}));
        }
    }
    Ok(())
}

/// One column of a table, by the first. In a chroot, systemctl succeeds and lists nothing.
fn column(table: &str, position: usize) -> Result<BTreeMap<&str, &str>, Failure> {
    let rows = table.lines().filter(|row| !row.is_empty()).map(str::split_whitespace);
    let cells: Option<BTreeMap<_, _>> =
        rows.map(|mut row| row.clone().next().zip(row.nth(position))).collect();
    let why = || Failure::Other("systemctl printed no table of units; is systemd running?".into());
    cells.filter(|cells| !cells.is_empty()).ok_or_else(why)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(loaded: &str) -> Vec<String> {
        let mut listing = Listing::new("host");
        let files = "agent.service enabled enabled\nlogrotate.service static -\n";
        parse(&mut listing, files, loaded).unwrap();
        listing.lines()
    }

    #[test]
    fn a_started_service_and_a_failed_one_without_a_file_show() {
        let lines =
            lines("agent.service loaded active running A\nold.service not-found failed failed B");
        assert_eq!(lines[0], r#"Unit agent.service {"file":"enabled","state":"active"}"#);
        assert_eq!(lines[2], r#"Unit old.service {"file":null,"state":"failed"}"#);
    }

    #[test]
    fn logins_and_timers_change_nothing() {
        let busy =
            "logrotate.service loaded activating start A\nuser@0.service loaded active running B";
        assert_eq!(lines(busy), lines("getty@tty1.service loaded active running C"));
    }

    #[test]
    fn an_answer_that_is_no_table_does_not_mean_that_nothing_runs() {
        for loaded in ["", "a.service loaded active running A\nb.serv"] {
            assert!(parse(&mut Listing::new("host"), "a.service enabled -", loaded).is_err());
        }
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(
            &["a.service loaded active running A\nb.timer enabled enabled\n"],
            |text| {
                let _ = parse(&mut Listing::new("host"), text, text);
            },
        );
    }
}

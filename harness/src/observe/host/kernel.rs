//! Mounts, links and ports, from /proc. Unlike /sys, it shows the namespaces that soakloop runs in.

use std::path::Path;

use serde_json::json;
use soakloop_reports::model::Snapshot;

use super::{Failure, Listing, escaped, on_thread};
use crate::settings::Host;

/// One of the kernel's lists.
#[derive(Clone, Copy)]
pub struct Table {
    kind: &'static str,
    pub description: &'static str,
    list: fn(&mut Listing) -> Result<(), Failure>,
}

/// The tables that `host` asks for.
pub fn tables(host: &Host) -> impl Iterator<Item = Table> {
    let table =
        |is_on: bool, kind, description, list| is_on.then_some(Table { kind, description, list });
    let tables = [
        table(host.mounts, "Mount", "mounts", |to| mounts(to, &proc("mountinfo")?)),
        table(host.links, "Link", "network links", |to| {
            proc("net/dev").map(|text| links(to, &text))
        }),
        table(host.ports, "Port", "listening ports", all_ports),
    ];
    tables.into_iter().flatten()
}

pub async fn read(table: Table) -> Snapshot {
    let read = move || {
        let mut listing = Listing::new(Host::SOURCE);
        let listed = (table.list)(&mut listing);
        listing.finish(table.kind, listed)
    };
    on_thread(&[table.kind], read).await
}

fn proc(file: &str) -> Result<String, Failure> {
    super::needs_linux()?;
    let path = format!("/proc/self/{file}");
    let bytes = std::fs::read(&path).map_err(|error| Failure::Other(format!("{path}: {error}")))?;
    // Each has a heading or an entry, unless something is mounted over it.
    let text = Some(escaped(&bytes)).filter(|text| !text.is_empty());
    text.ok_or_else(|| Failure::Other(format!("{path} is empty")))
}

/// The format is that of proc_pid_mountinfo(5). Mounts on one path are listed from the bottom up.
/// Parsed by hand: the procfs crate loses the order of options, and refuses names that are not UTF-8.
fn mounts(listing: &mut Listing, text: &str) -> Result<(), Failure> {
    for line in text.lines() {
        let (mount, filesystem) = line.split_once(" - ").unwrap_or_default();
        let words = |text: &str| text.split(' ').map(unescaped).collect::<Vec<_>>();
        let ([_, _, _, root, point, options, ..], [type_, device, ..]) =
            (&words(mount)[..], &words(filesystem)[..])
        else {
            return Err(Failure::Other(format!("the kernel lists a mount as {line:?}")));
        };
        let part = if root == "/" { String::new() } else { format!("{root} of ") };
        let summary = format!("it mounts {part}{device} ({type_})");
        listing.add("Mount", point, &json!({"summary": summary, "options": options}));
    }
    Ok(())
}

fn unescaped(word: &str) -> String {
    word.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\")
}

fn links(listing: &mut Listing, text: &str) {
    for (name, _counters) in text.lines().filter_map(|line| line.split_once(':')) {
        listing.add("Link", name.trim(), &json!({}));
    }
}

fn all_ports(listing: &mut Listing) -> Result<(), Failure> {
    for file in ["tcp", "tcp6", "udp", "udp6"] {
        // A kernel without IPv6 has no files for it.
        let exists = || Path::new("/proc/self/net").join(file).try_exists().unwrap_or(true);
        if !file.ends_with('6') || exists() {
            ports(listing, file.trim_end_matches('6'), &proc(&format!("net/{file}"))?)?;
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn ports(listing: &mut Listing, protocol: &str, text: &str) -> Result<(), Failure> {
    use procfs::FromBufReadSI;
    use procfs::net::{TcpNetEntries, TcpState};

    // UDP's table has the same columns and states as TCP's.
    let sockets = TcpNetEntries::from_buf_read(text.as_bytes(), procfs::current_system_info());
    for socket in sockets.map_err(|error| Failure::Other(error.to_string()))?.0 {
        // An unconnected UDP socket in Linux's default `ip_local_port_range` is most likely a
        // client, such as a resolver.
        let is_ephemeral = (32768..=60999).contains(&socket.local_address.port());
        let listens = match protocol {
            "tcp" => socket.state == TcpState::Listen,
            _ => socket.state == TcpState::Close && !is_ephemeral,
        };
        if listens {
            listing.add("Port", &format!("{protocol} {}", socket.local_address), &json!({}));
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn ports(_: &mut Listing, _: &str, _: &str) -> Result<(), Failure> {
    super::needs_linux()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(all(target_os = "linux", target_endian = "little"))]
    fn only_servers_sockets_are_ports() {
        let mut listing = Listing::new("host");
        let row = |local, state| format!("\n0: {local} 00000000:0000 {state} 0:0 0:0 0 0 0 1");
        let v6 = row("00000000000000000000000001000000:0016", "0A");
        let tcp = row("0100007F:1F90", "0A") + &row("0100007F:1F90", "01") + &v6;
        let udp = row("00000000:0035", "07") + &row("00000000:9C40", "07");
        ports(&mut listing, "tcp", &tcp).unwrap();
        ports(&mut listing, "udp", &udp).unwrap();
        assert_eq!(
            listing.lines(),
            ["Port tcp 127.0.0.1:8080", "Port tcp [::1]:22", "Port udp 0.0.0.0:53"]
        );
    }

    #[test]
    fn a_mount_that_cannot_be_understood_is_not_left_out() {
        let read = |text| mounts(&mut Listing::new("host"), text);
        assert!(read("36 35 98:0 / /m rw - tmpfs  rw\n").is_ok());
        assert!(read("36 35 98:0 / /m rw - tmpfs  rw\n37 35 98:0 /").is_err());
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(
            &[
                r"36 35 98:0 /a /m\040n rw master:1 - ext3 /dev/root rw",
                "head\nhead\n  eth0: 1 2",
                "head\n 0: 0100007F:1F90 00000000:0000 0A 0:0 0:0 0 0 0 1",
            ],
            |text| {
                let listing = &mut Listing::new("host");
                let _ = mounts(listing, text);
                links(listing, text);
                let _ = ports(listing, "tcp", text);
            },
        );
    }
}

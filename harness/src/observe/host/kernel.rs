//! Mounts, links and ports, from /proc. Unlike /sys, it shows the namespaces that soakloop runs in.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::Path;

use futures::future::BoxFuture;
use serde_json::json;
use soakloop_reports::model::Snapshot;

use super::{Listing, blocking, escaped};
use crate::observe::{Look, Source};
use crate::settings::Host;

/// The states of a listening TCP socket and of an unconnected UDP one, from Linux's tcp_states.h.
const LISTEN: &str = "0A";
const UNCONNECTED: &str = "07";

/// Linux's default for `ip_local_port_range`, from which clients get their ports.
const EPHEMERAL: RangeInclusive<u16> = 32768..=60999;

/// One of the kernel's lists.
#[derive(Clone, Copy)]
pub enum Table {
    Mounts,
    Links,
    Ports,
}

impl Table {
    fn kind(self) -> &'static str {
        match self {
            Self::Mounts => "Mount",
            Self::Links => "Link",
            Self::Ports => "Port",
        }
    }

    fn read(self) -> Snapshot {
        let mut listing = Listing::new(Host::SOURCE);
        let result = match self {
            Self::Mounts => proc("mountinfo").map(|text| mounts(&mut listing, &text)),
            Self::Links => proc("net/dev").map(|text| links(&mut listing, &text)),
            Self::Ports => all_ports(&mut listing),
        };
        if let Err(reason) = result {
            listing.cannot_read(self.kind(), reason);
        }
        listing.into()
    }
}

impl Source for Table {
    fn describe(&self) -> String {
        match self {
            Self::Mounts => "mounts",
            Self::Links => "network links",
            Self::Ports => "listening ports",
        }
        .into()
    }

    fn look(&self, _: Look) -> BoxFuture<'_, Snapshot> {
        let table = *self;
        Box::pin(async move { blocking(&[table.kind()], move || table.read()).await })
    }
}

fn proc(file: &str) -> Result<String, String> {
    super::needs_linux()?;
    let path = format!("/proc/self/{file}");
    std::fs::read(&path).map(|bytes| escaped(&bytes)).map_err(|error| format!("{path}: {error}"))
}

/// The format is that of proc_pid_mountinfo(5). Mounts on one path are listed from the bottom up.
fn mounts(listing: &mut Listing, text: &str) {
    for (mount, filesystem) in text.lines().filter_map(|line| line.split_once(" - ")) {
        let words = |text: &str| text.split(' ').map(unescaped).collect::<Vec<_>>();
        if let ([_, _, _, root, point, options, ..], [type_, device, ..]) =
            (&words(mount)[..], &words(filesystem)[..])
        {
            let part = if root == "/" { String::new() } else { format!("{root} of ") };
            let summary = format!("it mounts {part}{device} ({type_})");
            listing.add("Mount", point, &json!({"summary": summary, "options": options}));
        }
    }
}

fn unescaped(word: &str) -> String {
    word.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\")
}

fn links(listing: &mut Listing, text: &str) {
    for (name, _counters) in text.lines().filter_map(|line| line.split_once(':')) {
        listing.add("Link", name.trim(), &json!({}));
    }
}

fn all_ports(listing: &mut Listing) -> Result<(), String> {
    for protocol in ["tcp", "udp"] {
        ports(listing, protocol, &proc(&format!("net/{protocol}"))?);
        // A kernel without IPv6 has no such file.
        if Path::new(&format!("/proc/self/net/{protocol}6")).exists() {
            ports(listing, protocol, &proc(&format!("net/{protocol}6"))?);
        }
    }
    Ok(())
}

fn ports(listing: &mut Listing, protocol: &str, text: &str) {
    for line in text.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [_, local, _, state, ..] = words[..] else { continue };
        // An unconnected UDP socket on an ephemeral port is most likely a client, such as a resolver.
        let listens = |address: &SocketAddr| match protocol {
            "tcp" => state == LISTEN,
            _ => state == UNCONNECTED && !EPHEMERAL.contains(&address.port()),
        };
        if let Some(address) = address(local).filter(listens) {
            listing.add("Port", &format!("{protocol} {address}"), &json!({}));
        }
    }
}

/// The kernel prints an address as 32-bit words in the machine's own byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for word in words.as_bytes().chunks(8) {
        bytes.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    let v4 = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let ip = v4.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_endian = "little")]
    fn only_servers_sockets_are_ports() {
        let mut listing = Listing::new("host");
        let tcp = "sl local_address rem_address st\n0: 0100007F:1F90 00000000:0000 0A\n\
            1: 0100007F:1F90 0100007F:9C40 01\n2: 00000000000000000000000001000000:0016 0:0 0A";
        ports(&mut listing, "tcp", tcp);
        ports(&mut listing, "udp", "0: 00000000:0035 0:0 07\n1: 00000000:9C40 0:0 07");
        assert_eq!(
            listing.lines(),
            ["Port tcp 127.0.0.1:8080", "Port tcp [::1]:22", "Port udp 0.0.0.0:53"]
        );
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
                mounts(listing, text);
                links(listing, text);
                ports(listing, "tcp", text);
            },
        );
    }
}

//! Routes, routing rules and named network namespaces, as `ip` lists them.

use std::path::Path;

use serde_json::json;
use soakloop_reports::model::Snapshot;

use super::listing::{Listing, owner};
use crate::process::{Failure, Shell};
use crate::settings::Host;

const ROUTE: &str = "Route";
const RULE: &str = "RoutingRule";
const NAMESPACE: &str = "NetworkNamespace";

/// What the kernel derives from a link's addresses, and what the network hands out.
const AUTOMATIC: [&str; 5] =
    [" table local proto kernel ", " proto ra ", " proto dhcp ", " proto redirect ", " fe80::/64 "];

pub async fn read(shell: Shell) -> Snapshot {
    let mut listing = Listing::new(Host::SOURCE);
    // A kernel without IPv6 has no such file.
    let has_ipv6 = Path::new("/proc/self/net/ipv6_route").exists();
    for family in ["-4", "-6"].into_iter().filter(|it| *it == "-4" || has_ipv6) {
        let routes =
            ip(&shell, &mut listing, ROUTE, &format!("-o {family} route show table all")).await;
        routes.lines().for_each(|line| add_route(&mut listing, line));
        for line in ip(&shell, &mut listing, RULE, &format!("-o {family} rule show")).await.lines()
        {
            let words: Vec<_> = line.split_whitespace().collect();
            let suffix = if family == "-6" { " (IPv6)" } else { "" };
            listing.add(RULE, &(words.join(" ") + suffix), &json!({}));
        }
    }
    for line in ip(&shell, &mut listing, NAMESPACE, "netns list").await.lines() {
        listing.add(
            NAMESPACE,
            line.rsplit_once(" (id: ").map_or(line, |(name, _)| name),
            &json!({}),
        );
    }
    listing.snapshot
}

async fn ip(shell: &Shell, listing: &mut Listing, kind: &str, arguments: &str) -> String {
    let listed: Result<String, Failure> = shell.tool(&format!("ip {arguments}")).await;
    listed.map_err(|failure| listing.cannot_read(kind, failure.to_string())).unwrap_or_default()
}

/// A route goes with its link, and its name leaves out what changes with time or with the link's state.
fn add_route(listing: &mut Listing, line: &str) {
    if AUTOMATIC.iter().any(|words| format!(" {line} ").contains(words)) {
        return;
    }
    let is_timer = |word: &str| {
        word == "expires" || word.strip_suffix("sec").is_some_and(|it| it.parse::<i64>().is_ok())
    };
    let words: Vec<_> = line
        .split_whitespace()
        .filter(|it| !is_timer(it) && !["linkdown", "dead", "\\"].contains(it))
        .collect();
    let mut route = listing.resource(ROUTE, &words.join(" "), &json!({}));
    route.owners.extend(
        words.windows(2).find(|pair| pair[0] == "dev").map(|pair| owner("Link", pair[1], "")),
    );
    listing.push(route);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_is_named_without_its_timers_and_the_kernels_own_are_left_out() {
        let mut listing = Listing::new("host");
        for line in [
            "2001:db8::/64 dev tun0 metric 1024 linkdown expires 59sec pref medium",
            "local 127.0.0.1 dev lo table local proto kernel scope host src 127.0.0.1",
            "default via 192.0.2.1 dev eth0 proto dhcp metric 100",
        ] {
            add_route(&mut listing, line);
        }
        assert_eq!(
            listing.lines(),
            ["Route 2001:db8::/64 dev tun0 metric 1024 pref medium < tun0"]
        );
    }
}

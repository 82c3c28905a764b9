//! The rules, chains and policies in every table of iptables, ip6tables and nftables.

use std::collections::HashSet;
use std::io::ErrorKind;

use serde_json::json;
use soakloop_reports::model::Snapshot;

use super::listing::{Listing, owner};
use crate::process::{Failure, Shell};
use crate::settings::Host;

const KIND: &str = "FirewallRule";

/// Each address family as nftables names it, with its iptables command.
const FAMILIES: [(&str, &str); 2] = [("ip", "iptables"), ("ip6", "ip6tables")];

pub async fn read(shell: Shell) -> Snapshot {
    let mut listing = Listing::new(Host::SOURCE);
    let listed = list(&shell, &mut listing).await;
    listing.finish(KIND, listed)
}

async fn list(shell: &Shell, listing: &mut Listing) -> Result<(), Failure> {
    super::needs_linux()?;
    // nft shows the tables of iptables-nft as well, but not every match in them.
    let mut covered = HashSet::new();
    for (family, tool) in FAMILIES {
        if has_legacy_tables(family)? {
            let saved = shell.tool(&format!("{tool}-legacy-save")).await?;
            if iptables(listing, &format!("{tool}-legacy"), &saved).is_empty() {
                let why = format!("{tool}-legacy-save shows none of the kernel's tables");
                return Err(Failure::Other(why));
            }
        }
        match shell.tool(&format!("{tool}-nft-save")).await {
            Err(Failure::Missing(_)) => {}
            saved => {
                let tables = iptables(listing, tool, &saved?);
                covered.extend(tables.iter().map(|table| format!("table {family} {table}")));
            }
        }
    }
    nftables(listing, &shell.tool("nft --stateless --terse list ruleset").await?, &covered);
    Ok(())
}

/// Asking the kernel first spares a host without such tables the need for their tools.
fn has_legacy_tables(family: &str) -> Result<bool, Failure> {
    let path = format!("/proc/self/net/{family}_tables_names");
    match std::fs::read(&path) {
        Ok(names) => Ok(!names.is_empty()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(Failure::Other(format!("{path}: {error}; run soakloop as root"))),
    }
}

fn add(listing: &mut Listing, name: &str, parent: Option<&str>) {
    let mut resource = listing.resource(KIND, name, &json!({}));
    resource.owners.extend(parent.map(|parent| owner(KIND, parent, "")));
    listing.push(resource);
}

/// Names each entry by the command that makes it, and returns the tables. A built-in chain that
/// accepts is no entry: it appears with the table's first use and does nothing.
fn iptables(listing: &mut Listing, tool: &str, saved: &str) -> Vec<String> {
    let (mut tables, mut chains, mut lead) = (Vec::new(), HashSet::new(), String::new());
    for line in saved.lines() {
        let mut words = line.get(1..).unwrap_or_default().split(' ');
        match (line.chars().next(), words.next(), words.next()) {
            (Some('*'), Some(table), _) => {
                lead = format!("{tool} -t {table}");
                tables.push(table.to_owned());
                chains.clear();
            }
            (Some(':'), Some(chain), Some("-")) => {
                chains.insert(chain);
                add(listing, &format!("{lead} -N {chain}"), None);
            }
            (Some(':'), Some(chain), Some(policy)) if policy != "ACCEPT" => {
                add(listing, &format!("{lead} -P {chain} {policy}"), None);
            }
            (Some('-'), _, Some(chain)) => {
                let parent = chains.contains(chain).then(|| format!("{lead} -N {chain}"));
                add(listing, &format!("{lead} {}", line.trim_end()), parent.as_deref());
            }
            _ => {}
        }
    }
    tables
}

/// Names each line by the blocks around it, and leaves out the `covered` tables.
fn nftables(listing: &mut Listing, ruleset: &str, covered: &HashSet<String>) {
    let mut blocks: Vec<String> = Vec::new();
    let mut is_covered = false;
    for line in ruleset.lines().map(str::trim) {
        if line.starts_with('}') {
            blocks.pop();
        } else if !line.is_empty() && !line.starts_with('#') {
            // A table that a program owns has the program's name in a comment after its brace.
            let opened = line.strip_suffix(" {").or(line.split_once(" { #").map(|(head, _)| head));
            let (text, parent) = (opened.unwrap_or(line), blocks.last().map(String::as_str));
            if parent.is_none() {
                is_covered = covered.contains(text);
            }
            let name = format!("{} {text}", parent.unwrap_or("nft"));
            if !is_covered {
                add(listing, &name, parent);
            }
            blocks.extend(opened.map(|_| name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_comments_and_idle_chains_are_left_out() {
        let saved = "# Generated at noon\n*filter\n:INPUT ACCEPT [7:420]\n:FORWARD DROP [1:60]\n\
            :OURS - [0:0]\n-A OURS -j RETURN\n-A OURS -j RETURN\nCOMMIT\n";
        let mut listing = Listing::new("host");
        assert_eq!(iptables(&mut listing, "x", saved), ["filter"]);
        assert_eq!(
            listing.lines(),
            [
                "FirewallRule x -t filter -A OURS -j RETURN < x -t filter -N OURS",
                "FirewallRule x -t filter -A OURS -j RETURN (copy 2) < x -t filter -N OURS",
                "FirewallRule x -t filter -N OURS",
                "FirewallRule x -t filter -P FORWARD DROP",
            ]
        );
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(
            &[
                "*nat\n:A - [0:0]\n-A A -j RETURN\nCOMMIT\n",
                "table ip t {\n\tchain c {\n\t\taccept\n\t}\n}\n",
            ],
            |text| {
                let listing = &mut Listing::new("host");
                iptables(listing, "iptables", text);
                nftables(listing, text, &HashSet::new());
            },
        );
    }
}

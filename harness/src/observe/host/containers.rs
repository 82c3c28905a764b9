//! What podman or Docker holds, read through the engine's own command.

use std::collections::HashSet;

use serde_json::{Value, json};
use soakloop_reports::model::Snapshot;
use soakloop_reports::model::json::non_empty;

use super::listing::{Listing, owner};
use super::{Polled, Shell};
use crate::observe::Source;
use crate::settings::Engine;

/// Each kind, with the arguments that list it.
type Kinds = Vec<(&'static str, &'static str)>;

const PODMAN: [(&str, &str); 5] = [
    ("Container", "ps --all --no-trunc --pod --format json"),
    ("Pod", "pod ps --no-trunc --format json"),
    ("Volume", "volume ls --format json"),
    ("Network", "network ls --format json"),
    ("Image", "images --no-trunc --format json"),
];

/// Docker accepts `--format json` only since version 23.
const DOCKER: [(&str, &str); 4] = [
    // Asked for every field, it would measure each container's files.
    (
        "Container",
        concat!(
            r#"ps --all --no-trunc --format {"ID":{{.ID|json}},"Names":{{.Names|json}},"#,
            r#""Image":{{.Image|json}},"State":{{.State|json}}}"#
        ),
    ),
    ("Volume", "volume ls --format {{.|json}}"),
    ("Network", "network ls --format {{.|json}}"),
    // Since version 29 it hides images without a tag unless it is asked for all.
    ("Image", "images --all --no-trunc --format {{.|json}}"),
];

pub fn source(engine: Engine, images: bool, shell: &Shell) -> impl Source + use<> {
    let mut kinds: Kinds = match engine {
        Engine::Podman => PODMAN.into(),
        Engine::Docker => DOCKER.into(),
    };
    kinds.retain(|(kind, _)| images || *kind != "Image");
    let plurals: Vec<String> = kinds.iter().map(|(kind, _)| kind.to_lowercase() + "s").collect();
    let description = format!("{} ({})", engine.name(), plurals.join(", "));
    Polled::new(&description, (engine, kinds, shell.clone()), read)
}

/// The commands run in turn, because podman's would only queue for its locks.
async fn read((engine, kinds, shell): (Engine, Kinds, Shell)) -> Snapshot {
    let mut listing = Listing::new(engine.name());
    for (kind, arguments) in kinds {
        let listed = async {
            let mut items = parse(&ask(engine, &shell, arguments).await?)?;
            if engine == Engine::Docker && kind == "Image" {
                drop_build_steps(&shell, &mut items).await?;
            }
            items.iter().try_for_each(|item| add(&mut listing, kind, item))
        };
        if let Err(reason) = listed.await {
            listing.cannot_read(kind, reason);
        }
    }
    listing.snapshot
}

async fn ask(engine: Engine, shell: &Shell, arguments: &str) -> Result<String, String> {
    let output = shell.tool(&format!("{} {arguments}", engine.name())).await;
    output.map_err(|failure| failure.to_string())
}

/// An image without a tag that another was built on is a part of that one.
async fn drop_build_steps(shell: &Shell, images: &mut Vec<Value>) -> Result<(), String> {
    if images.iter().any(|image| tags(image).is_empty()) {
        let ids: Vec<_> = images.iter().filter_map(|image| text(image, &["ID"])).collect();
        let inspect = format!("image inspect {}", ids.join(" "));
        let details = parse(&ask(Engine::Docker, shell, &inspect).await?)?;
        let parents: HashSet<_> = details.iter().filter_map(|it| text(it, &["Parent"])).collect();
        let is_parent = |image: &Value| text(image, &["ID"]).is_some_and(|id| parents.contains(id));
        images.retain(|image| !tags(image).is_empty() || !is_parent(image));
    }
    Ok(())
}

/// podman prints one array, and Docker one object a line.
fn parse(output: &str) -> Result<Vec<Value>, String> {
    let mut items = Vec::new();
    for value in serde_json::Deserializer::from_str(output).into_iter() {
        let value: Value =
            value.map_err(|error| format!("the engine's list is not JSON: {error}"))?;
        if let Value::Array(all) = value {
            items.extend(all);
        } else if !value.is_null() {
            items.push(value);
        }
    }
    // podman repeats an image for each of its tags.
    items.dedup();
    Ok(items)
}

fn add(listing: &mut Listing, kind: &str, item: &Value) -> Result<(), String> {
    let id = text(item, &["Id", "ID"]);
    let body = match kind {
        "Container" => json!({
            "summary": format!("its image is {}", text(item, &["Image"]).unwrap_or("unknown")),
            "state": if item["State"] == "running" { "running" } else { "stopped" },
        }),
        "Image" => json!({"id": id}),
        _ => json!({}),
    };
    let mut names = if kind == "Image" { tags(item) } else { Vec::from_iter(name(item)) };
    if names.is_empty() {
        names.push(id.ok_or("the engine listed something with neither name nor id")?.to_owned());
    }
    for name in names {
        let mut resource = listing.resource(kind, &name, &body);
        // A network that was made anew serves as well as before, and Docker remakes its own.
        resource.uid = id.filter(|_| matches!(kind, "Container" | "Pod")).map(str::to_owned);
        let pod = text(item, &["PodName"]).zip(text(item, &["Pod"]));
        resource.owners.extend(pod.map(|(name, id)| owner("Pod", name, id)));
        listing.push(resource);
    }
    Ok(())
}

/// The first of `keys` that holds text. The engines and their versions spell them differently.
fn text<'a>(item: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| non_empty(&item[key]))
}

/// Docker joins a container's name and its links, such as `web/db`, with commas.
fn name(item: &Value) -> Option<String> {
    let own = || item["Names"].as_str()?.split(',').find(|name| !name.contains('/'));
    text(item, &["Name", "name"]).or(item["Names"][0].as_str()).or_else(own).map(str::to_owned)
}

fn tags(image: &Value) -> Vec<String> {
    if let Some(names) = image["Names"].as_array() {
        return names.iter().filter_map(Value::as_str).map(str::to_owned).collect();
    }
    let part = |key| text(image, &[key]).filter(|part| *part != "<none>");
    Vec::from_iter(part("Repository").zip(part("Tag")).map(|(name, tag)| format!("{name}:{tag}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(kind: &str, output: &str) -> Result<Vec<String>, String> {
        let mut listing = Listing::new("docker");
        parse(output)?.iter().try_for_each(|item| add(&mut listing, kind, item))?;
        Ok(listing.lines())
    }

    #[test]
    fn dockers_lines_are_read_without_what_changes_by_itself() {
        let containers = r#"{"ID":"a1","Image":"pg","Names":"web/db,db","State":"running","Status":"Up 2 hours"}
            {"ID":"b2","Image":"pg","Names":"job","State":"exited","Status":"Exited (0) 1 second ago"}"#;
        let lines = parsed("Container", containers).unwrap();
        assert!(lines[0].starts_with("Container db {") && lines[0].contains("running"));
        assert!(lines[1].starts_with("Container job {") && lines[1].contains("stopped"));
        assert_eq!(parsed("Container", &containers.replace("2 hours", "3 days")).unwrap(), lines);
        assert_eq!(parsed("Volume", r#"{"Driver":"local","Name":"v"}"#).unwrap(), ["Volume v"]);
        assert_eq!(parsed("Network", r#"{"ID":"c3","Name":"n"}"#).unwrap(), ["Network n"]);
        let images = r#"{"ID":"d4","Repository":"pg","Tag":"17"}
            {"ID":"e5","Repository":"<none>","Tag":"<none>"}"#;
        assert_eq!(
            parsed("Image", images).unwrap(),
            [r#"Image e5 {"id":"e5"}"#, r#"Image pg:17 {"id":"d4"}"#]
        );
    }

    #[test]
    fn only_an_empty_list_reads_as_empty() {
        for empty in ["", "[]\n", "null"] {
            assert_eq!(parsed("Volume", empty), Ok(Vec::new()));
        }
        for other in ["DRIVER NAME", "{}", "[3]"] {
            assert!(parsed("Volume", other).is_err(), "{other}");
        }
    }
}

//! Where images come from, and where pods can go. The registry is a real one, on the private loopback.

use soakloop_tests::{Machine, Running, User, eventually};

use super::{USERS, testing};

const PODMAN: &str = "scenarios/reference/scratch-podman.sh $PWD/podman";

/// Starts a registry on port 5000 that has the image as `team/app:1`.
pub fn registry(machine: &Machine) -> Running {
    let settings = "{version: 0.1, storage: {filesystem: {rootdirectory: registry}}, http: {addr: '127.0.0.1:5000'}}";
    machine.sandbox.write("registry.yml", settings);
    let mut registry =
        machine.sandbox.spawn(machine.root_script("exec docker-registry serve registry.yml"));
    eventually("the registry listens", || {
        assert!(!registry.has_exited(), "`tests/run` installs it: {}", registry.printed("stderr"));
        registry.printed("stderr").contains("listening on").then_some(())
    });
    let push = "podman load -i image.tar; podman push --tls-verify=false reference:1 localhost:5000/team/app:1";
    machine.sandbox.finish(machine.root_script(&format!("{PODMAN} sh -ec '{push}'"))).exits(0);
    registry
}

fn running(images: &[&str], policies: &str) -> String {
    testing(&format!(
        "for image in {}; do for policy in {policies}; do
            kubectl run app --image $image --image-pull-policy $policy --restart Never --rm --attach -- test -d /app
        done; done",
        images.join(" ")
    ))
}

#[test]
fn images_are_pulled_through_a_mirror_and_then_come_from_the_cache() {
    for user in USERS {
        let machine = Machine::private(user);
        let registry = registry(&machine);
        let scenario = running(&["localhost:5000/team/app:1", "example.com/team/app:1"], "Always");
        machine.sandbox.write("soak.toml", scenario.replace("images = ['image.tar'], ", ""));
        let run = "rm -rf out; SOAKLOOP_REGISTRY_MIRROR=example.com=http://127.0.0.1:5000 \
            soakloop run soak.toml --out out";
        let layers = || registry.printed("stdout").matches("GET /v2/team/app/blobs").count();
        machine.sh(run).stays_green(1).says("pulled localhost:5000/team/app:1");
        assert_eq!(layers(), 2, "the configuration and the layer, once each");
        machine.sh(run).stays_green(1);
        assert_eq!(layers(), 2);
        drop(registry);
        machine.sh(run).stays_green(1).says("cached");
    }
}

#[test]
fn an_image_that_no_registry_has_is_named_with_the_cause() {
    let machine = Machine::private(User::Ordinary);
    let _registry = registry(&machine);
    let script = "kubectl run app --image localhost:5000/team/none:1
        until kubectl get events | grep 'Failed to pull'; do sleep 0.5; done; kubectl delete pod app";
    machine.run(&testing(script), "").exits(0).says("cannot pull localhost:5000/team/none:1");
}

#[test]
fn archives_and_podmans_images_run_whatever_the_pull_policy() {
    let machine = Machine::private(User::Root);
    let save = "podman load -i image.tar; for name in open zipped named; do podman tag reference:1 $name:1; done
        podman save --format oci-archive open:1 | gzip >oci.tgz; podman save zipped:1 | gzip >zipped.tar.gz";
    machine.sh(&format!("{PODMAN} sh -ec '{save}'")).exits(0);
    let scenario =
        running(&["open:1", "zipped:1", "localhost/named:1"], "Always Never IfNotPresent");
    machine.sandbox.write("soak.toml", scenario);
    let images = "--image oci.tgz --image zipped.tar.gz --image named:1";
    machine.sh(&format!("{PODMAN} soakloop run soak.toml --out out {images}")).stays_green(1);
}

#[test]
fn an_image_of_the_local_docker_runs() {
    let machine = Machine::private(User::Root);
    machine.sandbox.write("soak.toml", running(&["named:1"], "Always"));
    let run = "docker load -i image.tar; docker tag reference:1 named:1
        soakloop run soak.toml --out out --image named:1";
    let docker = soakloop_tests::repo().join("tests/src/docker.sh");
    // The engine needs /proc/sys to be read-only, and the nodes get a new one with their namespaces.
    let engine = format!("unshare --mount --pid --kill-child --mount-proc {}", docker.display());
    machine.sh(&format!("{engine} $PWD/docker sh -ec '{run}'")).stays_green(1);
}

#[test]
fn pods_reach_what_the_machine_can_unless_the_network_is_off() {
    for user in USERS {
        let machine = Machine::private(user);
        let names = "coredns=$(echo programs/coredns-*/coredns)
            printf '. {\\nbind 127.0.0.1\\nhosts {\\n192.0.2.1 outside.test\\n}\\n}' >Corefile; exec $coredns";
        let pages = "ip address add 192.0.2.1/32 dev lo; exec busybox httpd -f -p 192.0.2.1:80";
        let _servers = [names, pages].map(|it| machine.sandbox.spawn(machine.root_script(it)));
        let scenario = testing(
            "for host in 192.0.2.1 outside.test.; do
                kubectl run app --image reference:1 --restart Never --rm --attach -- \
                    timeout 10 wget -qO/dev/null http://$host/responder.py && echo $host >>reached || true
            done",
        );
        machine.run(&scenario, "").stays_green(1);
        assert_eq!(machine.sandbox.read("reached"), "");
        machine.sh("rm -r out").exits(0);
        machine.run(&scenario.replace(", network = false", ""), "").stays_green(1);
        assert_eq!(machine.sandbox.read("reached"), "192.0.2.1\noutside.test.\n");
    }
}

//! `containers = "docker"`, on a real engine.

use soakloop_tests::{Host, Isolation};

/// Only the second iteration leaks. The image `built` stands on one that has no tag.
const SCENARIO: &str = r#"
host = { containers = "docker", images = true }
settle = { quiet = "0s", timeout = "200ms" }
setup.run = """
    mkdir root; cp $(command -v busybox) root; tar -cC root . | docker import - box
    docker create --pull never --name old box /busybox; docker volume create shared"""
up.run = """
    set -e
    docker create --pull never --name web --env DB_PASSWORD=canary-value box /busybox
    docker volume create data; docker network create --internal backend
    docker commit old > step; docker create --pull never --name next $(cat step) /busybox
    docker commit next built; docker rm next
    date > root/stamp; tar -cC root stamp | docker import - > untagged
    docker volume rm shared"""
down.run = """
    [ $SOAKLOOP_ITERATION = 1 ] || exit 0
    docker rm web; docker volume rm data; docker network rm backend
    docker rmi built $(cat untagged); docker volume create shared"""
"#;

#[test]
fn what_docker_keeps_is_found_and_bundled_by_an_old_and_a_new_client() {
    for isolation in [Isolation::Docker, Isolation::DockerWithNewClient] {
        let host = Host::new(isolation);
        let ran = host.run(SCENARIO).exits(1);
        assert_eq!(ran.outcomes(), ["ok", "anomaly"], "{}", ran.stderr);
        let untagged = format!("2 leftover Image {}", host.sandbox.read("untagged").trim());
        let ran = ran.finds(&[
            "2 leftover Container web",
            "2 leftover Image built:latest",
            &untagged,
            "2 leftover Network backend",
            "2 leftover Volume data",
            "2 lost Volume shared",
        ]);
        let bundle = ran.bundle();
        for (file, text) in [
            ("containers.txt", "web"),
            ("containers/web.json", "DB_PASSWORD"),
            ("containers/web.log", ""),
            ("volumes.txt", "data"),
            ("networks.txt", "backend"),
            ("images.txt", &host.sandbox.read("untagged")["sha256:".len()..][..12]),
            ("info.txt", "vfs"),
        ] {
            assert!(bundle[&format!("docker/{file}")].contains(text), "{file}");
        }
        assert_eq!(ran.files_holding("canary-value"), [""; 0]);
        let requests = host.sandbox.read("docker/log");
        assert!(requests.contains("containers/json") && !requests.contains("size=1"));
    }
}

#[test]
fn a_docker_engine_that_does_not_answer_is_blindness() {
    let host = Host::new(Isolation::Docker);
    let scenario = "host.containers = 'docker'\nsettle = { quiet = '0s', timeout = '200ms' }\n\
        up.run = 'true'\ndown.run = '[ $SOAKLOOP_ITERATION = 1 ] || rm /run/docker.sock'";
    let ran = host.run(scenario).exits(3);
    let ran = ran.finds(&["2 blind Container", "2 blind Volume", "2 blind Network"]);
    assert_eq!(ran.outcomes(), ["ok", "unknown"]);
}

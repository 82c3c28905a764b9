//! The spellings of a kubeconfig.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{admin, assert_both, kubeconfig, plugin, with};
use crate::user_shell::UserShell;

/// Client certificates from the cluster's CA, and its server's own certificate.
const CERTIFICATES: &str = r#"
command -v openssl || { echo 'install it with `apt-get install openssl`' >&2; exit 1; }
cp "$dir/ca.crt" "$dir/serving.crt" .
openssl genrsa -traditional -out rsa.key 2048
openssl ecparam -name prime256v1 -genkey -out ec.key
openssl ecparam -name secp521r1 -genkey -out p521.key
for name in rsa ec p521; do
    openssl req -new -key $name.key -subj /O=system:masters/CN=$name |
        openssl x509 -req -CA ca.crt -CAkey "$dir/ca.key" -out $name.crt
done
openssl x509 -in rsa.crt -text | grep 'Version: 1 '
openssl req -x509 -key ec.key -subj /CN=stranger -out stranger.crt
{ openssl x509 -in stranger.crt -text; cat ec.key; sed 's/$/\r/' ca.crt; } >bundle.crt
cat rsa.crt rsa.key >both.pem
for file in ca.crt rsa.crt rsa.key; do base64 $file >$file.wrapped; done
kubectl create clusterrolebinding jwt --clusterrole cluster-admin --serviceaccount default:default
kubectl create token default >jwt
"#;

/// Starts an OIDC provider that gives `id_token` to a client that names itself in the form.
fn provider(id_token: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = json!({"token_endpoint": format!("{url}/token"), "id_token": id_token, "access_token": "a"});
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let lines = (&mut reader).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let length = head
                .iter()
                .find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut form = String::new();
            reader.take(length.unwrap_or(0)).read_to_string(&mut form).unwrap();
            let is_good = head[0].starts_with("GET /.well-known/openid-configuration ")
                || ["refresh_token=again", "client_secret=a%26b"]
                    .iter()
                    .all(|it| form.contains(it));
            let status = if is_good { "200 OK" } else { "401 Unauthorized" };
            let head = "Content-Type: application/json\r\nConnection: close";
            let _ = write!(&stream, "HTTP/1.1 {status}\r\n{head}\r\n\r\n{answer}");
        }
    });
    url
}

#[test]
fn a_kubeconfig_works_for_both_or_for_neither() {
    let shell = UserShell::start();
    shell.sh(&format!("dir={:?}\n{CERTIFICATES}", shell.cluster.dir)).exits(0);
    let ((cluster, token), read) = (admin(&shell), |file| shell.home.read(file));
    let (user, server) = (json!({"token": token}), cluster["server"].as_str().unwrap());
    shell.home.write("token", format!("{token}\n"));
    shell.home.write("padded", format!(" {token}\r\n\r\n"));
    let good = plugin(&shell, "good", "", user.clone());
    let broken = plugin(&shell, "broken", "exit 1", user.clone());
    let pair = json!({"clientCertificateData": read("rsa.crt"), "clientKeyData": read("rsa.key")});
    let certified = plugin(&shell, "certified", "", pair);
    let oidc = |refresh_token| {
        let config = json!({"idp-issuer-url": provider(read("jwt").trim()), "client-id": "me",
            "client-secret": "a&b", "refresh-token": refresh_token});
        json!({"auth-provider": {"name": "oidc", "config": config}})
    };
    let of_user = |user: Value| kubeconfig(&cluster, &user);
    let of_cluster = |more: Value| kubeconfig(&with(&json!({"server": server}), more), &user);

    let users = [
        json!({"tokenFile": "token"}),
        json!({"tokenFile": "padded", "token": ""}),
        json!({"tokenFile": "token", "token": "outdated"}),
        json!({"tokenFile": "absent", "token": token}),
        json!({"token": "", "tokenFile": "", "username": "", "password": "", "exec": good}),
        json!({"token": token, "exec": broken}),
        json!({"exec": with(&good, json!({"args": null, "env": null}))}),
        json!({"exec": certified}),
        json!({"token": token, "client-certificate-data": "", "client-key-data": "", "client-key": ""}),
        json!({"token": token, "exec": null, "auth-provider": null, "as": "", "as-groups": null}),
        json!({"token": token, "client-key": "rsa.key"}),
        json!({"token": token, "as": "me", "as-uid": "", "as-groups": ["system:masters"],
            "as-user-extra": {"example.com/why": ["test"]}}),
        json!({"client-certificate": "rsa.crt", "client-key": "rsa.key", "exec": broken}),
        json!({"client-certificate": "ec.crt", "client-key": "ec.key"}),
        json!({"client-certificate": "both.pem", "client-key": "both.pem"}),
        json!({"client-certificate-data": read("rsa.crt.wrapped"), "client-key-data": read("rsa.key.wrapped")}),
        oidc("again"),
    ];
    assert_both(&shell, true, users.map(of_user));
    let clusters = [
        json!({"certificate-authority-data": read("ca.crt.wrapped"), "certificate-authority": ""}),
        json!({"certificate-authority-data": "", "certificate-authority": "bundle.crt"}),
        json!({"certificate-authority": "serving.crt"}),
        json!({"certificate-authority": "ca.crt", "tls-server-name": "", "proxy-url": ""}),
        json!({"certificate-authority": "ca.crt", "tls-server-name": "localhost"}),
        json!({"certificate-authority": "ca.crt", "server": format!("{server}/")}),
        json!({"insecure-skip-tls-verify": true, "disable-compression": true, "extensions": null}),
    ];
    assert_both(&shell, true, clusters.map(of_cluster));

    let users = [
        json!({"token": "wrong", "exec": good}),
        json!({"tokenFile": "absent"}),
        json!({"exec": broken}),
        json!({"exec": with(&good, json!({"interactiveMode": "Always"}))}),
        json!({"token": token, "as": "nobody"}),
        json!({"token": token, "as-groups": ["readers"]}),
        json!({"client-certificate": "rsa.crt"}),
        json!({"client-certificate": "rsa.crt", "client-key": "ec.key"}),
        oidc("spent"),
    ];
    assert_both(&shell, false, users.map(of_user));
    let clusters = [
        json!({}),
        json!({"certificate-authority": "stranger.crt"}),
        json!({"certificate-authority": "token"}),
        json!({"certificate-authority-data": "not base64!"}),
        json!({"certificate-authority": "ca.crt", "tls-server-name": "other.test"}),
        json!({"certificate-authority": "serving.crt", "tls-server-name": "other.test"}),
        json!({"certificate-authority": "ca.crt", "proxy-url": "ftp://127.0.0.1:1"}),
    ];
    assert_both(&shell, false, clusters.map(of_cluster));

    shell
        .home
        .write("row", of_user(json!({"client-certificate": "p521.crt", "client-key": "p521.key"})));
    shell.sh(super::BOTH[0]).exits(3).says("cannot sign with this client key; use RSA");

    shell.home.write("row", of_user(user.clone()));
    shell.home.write("map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: map}}");
    let scenario = "cluster.kubeconfig = 'row'\nup.apply = 'map.yaml'\n\
                    test.run = 'kubectl -n default get configmap map'\ndown.delete = 'map.yaml'";
    shell.run("empty-namespace", scenario).exits(0);
}

//! A proxy that injects faults between soakloop and a real API server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::thread;
use std::time::Duration;

use crate::{Cluster, Sandbox, tool};

const POLL: Duration = Duration::from_millis(20);

/// Plain HTTP on loopback, passed on to `kubectl proxy`. It does what the sandbox's file `fault` says.
///
/// | Word | Open connections | New requests |
/// |---|---|---|
/// | `down` | are closed | are closed |
/// | `storm` | are closed | get 429 |
/// | `expired` | are closed | get 410 if they are watches |
/// | `hang` | fall silent for good | are never answered |
///
/// If there is a file `token`, a request without that token gets 401.
pub struct FaultyProxy {
    /// Its URL.
    pub server: String,
    kubectl: Child,
}

impl FaultyProxy {
    /// Starts one. Its threads end with the test's process.
    pub fn start(cluster: &Cluster, sandbox: &Sandbox) -> Self {
        let mut kubectl = tool("kubectl");
        kubectl.args(["proxy", "--port=0"]).env("KUBECONFIG", &cluster.kubeconfig);
        let mut kubectl = kubectl.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut said = String::new();
        BufReader::new(kubectl.stdout.as_mut().unwrap()).read_line(&mut said).unwrap();
        let upstream = said.split_whitespace().last().expect("kubectl proxy listens").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (server, home) =
            (format!("http://{}", listener.local_addr().unwrap()), sandbox.path(""));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (upstream, home) = (upstream.clone(), home.clone());
                thread::spawn(move || serve(client, &upstream, &home));
            }
        });
        Self { server, kubectl }
    }
}

impl Drop for FaultyProxy {
    fn drop(&mut self) {
        let _ = self.kubectl.kill();
        let _ = self.kubectl.wait();
    }
}

fn read_setting(home: &Path, file: &str) -> String {
    std::fs::read_to_string(home.join(file)).unwrap_or_default().trim().to_owned()
}

fn serve(mut client: TcpStream, upstream: &str, home: &Path) -> std::io::Result<()> {
    let mut server = TcpStream::connect(upstream)?;
    let (from, to, place) = (server.try_clone()?, client.try_clone()?, home.to_owned());
    thread::spawn(move || relay_responses(from, to, place));
    let mut requests = BufReader::new(client.try_clone()?);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if requests.read_line(&mut head)? == 0 {
                return server.shutdown(Shutdown::Both);
            }
        }
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        requests.read_exact(&mut body)?;
        let token = read_setting(home, "token");
        let refusal = match read_setting(home, "fault").as_str() {
            _ if !token.is_empty() && !head.contains(&format!("Bearer {token}\r")) => 401,
            "storm" => 429,
            "expired" if head.contains("watch=true") => 410,
            "down" => return client.shutdown(Shutdown::Both),
            "hang" => continue,
            _ => {
                // `kubectl proxy` adds its own credentials only to a request that has none.
                let head = head.replace("authorization:", "x-checked:");
                server.write_all(&[head.as_bytes(), &body].concat())?;
                continue;
            }
        };
        write!(client, "HTTP/1.1 {refusal} Fault\r\nContent-Length: 0\r\n\r\n")?;
    }
}

/// Passes responses on, until a fault begins while this connection is open.
fn relay_responses(
    mut server: TcpStream,
    mut client: TcpStream,
    home: PathBuf,
) -> std::io::Result<()> {
    server.set_read_timeout(Some(POLL))?;
    let (mut buffer, mut before) = ([0; 16384], read_setting(&home, "fault"));
    loop {
        let fault = read_setting(&home, "fault");
        match fault.as_str() {
            "hang" => return Ok(()),
            "down" | "storm" | "expired" if fault != before => {
                return client.shutdown(Shutdown::Both);
            }
            _ => before = fault,
        }
        match server.read(&mut buffer) {
            Ok(0) => return client.shutdown(Shutdown::Both),
            Ok(length) => client.write_all(&buffer[..length])?,
            Err(_) => {}
        }
    }
}

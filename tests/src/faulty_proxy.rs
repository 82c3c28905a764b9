//! A proxy that injects faults between soakloop and a real API server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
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
    requests: Arc<Mutex<Requests>>,
}

/// A request by its method and path, and by how many of those came before it.
pub type Request = (String, usize);

/// How one chosen request is failed.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Which.
    pub request: Request,
    /// What is sent before the connection is closed.
    pub response: String,
    /// Whether the later ones with that method and path fail too.
    pub lasts: bool,
}

#[derive(Default)]
struct Requests {
    seen: Vec<Request>,
    failure: Option<Failure>,
}

impl Requests {
    /// Records a request, and returns the response if it is to fail.
    fn add(&mut self, head: &str) -> Option<String> {
        let mut words = head.split([' ', '?']);
        let method = if head.contains("watch=true") {
            words.next().and(Some("WATCH"))
        } else {
            words.next()
        };
        let name = format!("{} {}", method?, words.next()?);
        let earlier = self.seen.iter().filter(|(seen, _)| *seen == name).count();
        self.seen.push((name.clone(), earlier));
        let Failure { request: (chosen, first), response, lasts } = self.failure.as_ref()?;
        (name == *chosen && (earlier == *first || *lasts && earlier > *first))
            .then(|| response.clone())
    }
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
        let requests = Arc::<Mutex<Requests>>::default();
        let shared = Arc::clone(&requests);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (upstream, home, seen) = (upstream.clone(), home.clone(), Arc::clone(&shared));
                thread::spawn(move || serve(client, &upstream, &home, &seen));
            }
        });
        Self { server, kubectl, requests }
    }

    /// The text of a kubeconfig that leads through it. `user` is the entry there.
    pub fn kubeconfig(&self, user: &str) -> String {
        format!(
            "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
             clusters: [{{name: a, cluster: {{server: '{}'}}}}]\nusers: [{{name: a, user: {user}}}]",
            self.server
        )
    }

    /// Returns the requests so far, and counts anew with this failure.
    pub fn start_over(&self, failure: Option<Failure>) -> Vec<Request> {
        let fresh = Requests { seen: Vec::new(), failure };
        std::mem::replace(&mut *self.requests.lock().unwrap(), fresh).seen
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

fn serve(
    mut client: TcpStream,
    upstream: &str,
    home: &Path,
    seen: &Mutex<Requests>,
) -> std::io::Result<()> {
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
        if let Some(response) = seen.lock().unwrap().add(&head) {
            client.write_all(response.as_bytes())?;
            return client.shutdown(Shutdown::Both).and(server.shutdown(Shutdown::Both));
        }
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

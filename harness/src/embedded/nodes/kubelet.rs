//! The nodes' kubelet port. Holding it keeps the API server's requests for logs and exec from
//! reaching any other program, and lets `kubectl logs` say why there are none.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::net::tls::serving_config;

const NOTICE: &str = "no container runs on a simulated node\n";
const TIMEOUT: Duration = Duration::from_secs(10);
/// The API server's requests have a few short headers.
const HEAD_BYTES: u64 = 64 << 10;

/// Answers on `listener` until the process ends.
pub fn answer_as_kubelet(dir: &Path, listener: TcpListener) -> Result<()> {
    let config =
        Arc::new(serving_config(dir).context("cannot load the cluster's serving certificate")?);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let config = Arc::clone(&config);
            // The client sees a failure, and there is nobody else to tell.
            let _ = thread::Builder::new().spawn(move || answer(config, stream));
        }
    });
    Ok(())
}

fn answer(config: Arc<ServerConfig>, stream: TcpStream) -> Result<()> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let mut stream = StreamOwned::new(ServerConnection::new(config)?, stream);
    let head: Vec<_> = BufReader::new((&mut stream).take(HEAD_BYTES))
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let wants_log = head.first().is_some_and(|line| line.starts_with("GET /containerLogs/"));
    let status = if wants_log { "200 OK" } else { "501 Not Implemented" };
    let length = NOTICE.len();
    write!(stream, "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close\r\n")?;
    write!(stream, "Content-Length: {length}\r\n\r\n{NOTICE}")?;
    stream.conn.send_close_notify();
    Ok(stream.flush()?)
}

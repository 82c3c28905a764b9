//! TCP connections between the machine and the nodes' network, through sockets in the cluster's folder.
//!
//! Each begins with an HTTP CONNECT, which is what the API server's egress selector speaks.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
    copy_bidirectional,
};
use tokio::net::{TcpStream, UnixListener, UnixStream};

/// A head has one address and a few short headers.
const HEAD_BYTES: u64 = 8 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub async fn dial(address: SocketAddr) -> io::Result<Box<dyn Stream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

/// Takes connections for ever, and joins each to what `connect` gives for its address.
pub async fn serve<F>(
    listener: UnixListener,
    connect: impl Fn(SocketAddr) -> F + Clone + Send + 'static,
) where
    F: Future<Output = io::Result<Box<dyn Stream>>> + Send,
{
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            wait_for_descriptors().await;
            continue;
        };
        let connect = connect.clone();
        tokio::spawn(async move {
            let mut stream = BufReader::new(stream);
            let line = read_head(&mut stream).await?;
            let address = line.split(' ').nth(1).and_then(|word| word.parse().ok());
            let connected = match address {
                Some(address) => connect(address).await,
                None => Err(io::Error::other("only addresses can be reached, and no names")),
            };
            let status =
                connected.as_ref().map_or_else(|why| format!("502 {why}"), |_| "200 OK".into());
            stream.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).await?;
            copy_bidirectional(&mut stream, &mut connected?).await
        });
    }
}

/// A listener fails only when the process is out of descriptors, until some connection ends.
pub async fn wait_for_descriptors() {
    tokio::time::sleep(Duration::from_millis(100)).await;
}

/// Reaches `address` on the other side of `socket`.
pub async fn open(socket: &str, address: SocketAddr) -> io::Result<impl Stream + use<>> {
    let mut stream = BufReader::new(UnixStream::connect(socket).await?);
    stream.write_all(format!("CONNECT {address} HTTP/1.1\r\n\r\n").as_bytes()).await?;
    let line = read_head(&mut stream).await?;
    line.starts_with("HTTP/1.1 200").then_some(stream).ok_or(io::Error::other(line))
}

/// Reads up to the empty line, and gives the first.
async fn read_head(stream: &mut BufReader<UnixStream>) -> io::Result<String> {
    let mut lines = stream.take(HEAD_BYTES).lines();
    let first = lines.next_line().await?.ok_or(ErrorKind::UnexpectedEof)?;
    while !lines.next_line().await?.ok_or(ErrorKind::UnexpectedEof)?.is_empty() {}
    Ok(first)
}

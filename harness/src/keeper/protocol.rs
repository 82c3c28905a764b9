//! What a run and a keeper say to each other: one order, then frames in the other direction.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What a command is for, which decides what becomes of it when its run dies without a freeze.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// A step. It is ended if it still runs; what it left behind after exiting is left alone.
    Step,
    /// A service. It is ended, with all that it started.
    Service,
    /// An embedded control plane, or an API proxy. It is ended.
    Cluster,
    /// Load that provokes. It is ended, even in a freeze.
    Load,
}

/// The command to keep. It travels over the socket, where `pkill -f` cannot match it.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub argv: Vec<String>,
    pub role: Role,
    pub state: PathBuf,
    pub sudo: bool,
    /// The command's limit on open files.
    pub open_files: Option<u64>,
}

/// One message from the keeper.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// The command runs, with this pid.
    Started(i32),
    /// The command could not be started, for this reason.
    Refused(String),
    /// The keeper could not do its own part, for this reason.
    Broken(String),
    /// Standard output and standard error, in the order written.
    Output(Vec<u8>),
    /// The command's own process ended with this wait status, so long after it started. All its
    /// output came before.
    Exited(i32, Duration),
}

impl Frame {
    pub fn write(&self, to: &mut impl Write) -> io::Result<()> {
        let (tag, payload): (u8, &[u8]) = match self {
            Self::Started(pid) => (0, &pid.to_le_bytes()),
            Self::Refused(why) => (1, why.as_bytes()),
            Self::Output(bytes) => (2, bytes),
            Self::Exited(raw, took) => {
                (3, &[&raw.to_le_bytes()[..], &took.as_nanos().to_le_bytes()].concat())
            }
            Self::Broken(why) => (4, why.as_bytes()),
        };
        to.write_all(&[&[tag], &(payload.len() as u32).to_le_bytes()[..], payload].concat())
    }

    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut head = [0; 5];
        from.read_exact(&mut head)?;
        let [tag, length @ ..] = head;
        let mut payload = vec![0; u32::from_le_bytes(length) as usize];
        from.read_exact(&mut payload)?;
        let number = payload.first_chunk().copied().map(i32::from_le_bytes);
        let nanoseconds = payload.last_chunk().copied().map(u128::from_le_bytes);
        let text = || String::from_utf8_lossy(&payload).into_owned();
        match (tag, number, nanoseconds) {
            (0, Some(pid), _) => Ok(Self::Started(pid)),
            (1, ..) => Ok(Self::Refused(text())),
            (2, ..) => Ok(Self::Output(payload)),
            (3, Some(raw), Some(took)) => Ok(Self::Exited(raw, Duration::from_nanos(took as u64))),
            (4, ..) => Ok(Self::Broken(text())),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

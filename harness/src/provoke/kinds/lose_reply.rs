//! `lose-reply`: a write succeeds, and its client sees a broken connection or a timeout.

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoseReply {
    #[serde(flatten)]
    pub target: Target,
    pub skip: u32,
    pub count: u32,
    pub status: Option<u16>,
}

impl Kind for LoseReply {
    const KEYS: &str =
        "cluster client sender verb resource namespace name on after skip count status";
    const LASTS: bool = true;

    fn parse(keys: &Keys) -> Checked<Self> {
        if let Some(key) = keys.raw.status.as_ref().filter(|key| *key.get_ref() != 504) {
            return Err(key
                .problem("`status` must be 504")
                .help("without it, the connection breaks"));
        }
        if let Some(key) = keys
            .raw
            .verb
            .as_ref()
            .filter(|it| ["get", "list", "watch", "read"].contains(&it.as_str()))
        {
            return Err(key
                .problem("only a write's reply can be lost")
                .help("for reads, use `refuse`"));
        }
        let status = keys.raw.status.as_ref().map(|_| 504);
        Ok(Self { target: keys.target()?, skip: keys.skip()?, count: keys.count_or(1)?, status })
    }

    fn effect(&self) -> Effect<'_> {
        let turns = self.skip..self.skip + self.count;
        Effect::LoseReplies { target: &self.target, turns, status: self.status }
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        RESTART
    }
}

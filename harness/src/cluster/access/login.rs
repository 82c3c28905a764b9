//! Keeps one user's credentials current. However many requests need new ones, they are fetched once.

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::Value;
use soakloop_reports::model::json::text;
use tokio::time::Instant;

use super::credentials::{Credentials, bearer};
use super::{oidc, plugin};
use crate::process::awake::{self, Stopwatch};
use crate::process::own_trouble;

/// A credential plugin may wait for a login in the browser; kubelogin allows that three minutes.
const LONGEST_LOGIN: Duration = Duration::from_secs(180);

/// How long requests wait for new credentials. It is less than any request's deadline, so that
/// the error names the plugin.
const PATIENCE: Duration = Duration::from_secs(20);

/// A failure stands this long, so that the retries of many watches do not each run the plugin.
const FAILURE_STANDS: Duration = Duration::from_secs(2);

/// A cluster that comes and goes may bring another user each time.
const MOST_KEPT: usize = 64;

/// New credentials, or why there are none.
type Outcome = Result<Arc<Credentials>, String>;

/// One fetch. It runs as a task of its own, so a request that gives up does not end it.
#[derive(Clone)]
struct Attempt {
    stopwatch: Stopwatch,
    /// With the time at which it ended.
    outcome: Shared<BoxFuture<'static, (Outcome, Instant)>>,
    is_refused: bool,
}

pub struct Login {
    cluster: Value,
    user: Value,
    latest: Mutex<Option<Attempt>>,
    /// What the user's entry and its files last gave.
    stated: Mutex<Option<Credentials>>,
    /// The `oidc` provider's settings, with its newest tokens.
    oidc: tokio::sync::Mutex<Value>,
}

impl Login {
    /// All connections of one user to one cluster share a plugin or a provider, as in client-go.
    pub fn of(cluster: &Value, user: &Value) -> Arc<Self> {
        static KEPT: Mutex<VecDeque<Arc<Login>>> = Mutex::new(VecDeque::new());
        let mut kept = KEPT.lock();
        if let Some(known) = kept.iter().find(|it| it.cluster == *cluster && it.user == *user) {
            return Arc::clone(known);
        }
        let login = Arc::new(Self {
            cluster: cluster.clone(),
            user: user.clone(),
            latest: None.into(),
            stated: None.into(),
            oidc: user["auth-provider"]["config"].clone().into(),
        });
        if user["exec"].is_object() || user["auth-provider"].is_object() {
            kept.truncate(MOST_KEPT - 1);
            kept.push_front(Arc::clone(&login));
        }
        login
    }

    /// Credentials for a new connection, for which the user may have to log in.
    pub async fn first(self: &Arc<Self>) -> Outcome {
        self.attempt().outcome.await.0
    }

    /// Credentials for a request. Only the first requests wait for a plugin that hangs.
    pub async fn current(self: &Arc<Self>) -> Outcome {
        let Attempt { stopwatch, outcome, .. } = self.attempt();
        tokio::select! {
            biased;
            (outcome, _) = outcome => return outcome,
            () = stopwatch.reaches(PATIENCE) => {}
        }
        // Without a terminal, nobody is there to finish the login.
        if !std::io::stdin().is_terminal() {
            own_trouble::report(self.late());
        }
        Err(self.late())
    }

    /// Notes that the server has refused these. They may have been revoked before their time.
    pub fn refused(&self, credentials: &Arc<Credentials>) {
        if let Some(latest) = self.latest.lock().as_mut()
            && let Some((Ok(current), _)) = latest.outcome.peek()
        {
            latest.is_refused |= Arc::ptr_eq(current, credentials);
        }
    }

    fn attempt(self: &Arc<Self>) -> Attempt {
        let is_current = |attempt: &Attempt| match attempt.outcome.peek() {
            None => true,
            Some((Ok(credentials), _)) => !attempt.is_refused && !credentials.have_expired(),
            Some((Err(_), ended)) => ended.elapsed() < FAILURE_STANDS,
        };
        let mut latest = self.latest.lock();
        if let Some(current) = latest.clone().filter(is_current) {
            return current;
        }
        let login = Arc::clone(self);
        let fetch = async move {
            let outcome = match awake::within(LONGEST_LOGIN, login.fetch()).await {
                Some(fetched) => fetched.map(Arc::new).map_err(|error| format!("{error:#}")),
                None => Err(login.late()),
            };
            (outcome, Instant::now())
        };
        let task = tokio::spawn(fetch).map(|ended| {
            ended.unwrap_or_else(|error| (Err(format!("the login ended: {error}")), Instant::now()))
        });
        let outcome = task.boxed().shared();
        // `peek` sees an outcome only once somebody has waited for it.
        tokio::spawn(outcome.clone());
        latest.insert(Attempt { stopwatch: Stopwatch::start(), outcome, is_refused: false }).clone()
    }

    /// As in client-go, what the entry states outright beats a plugin, and its token a provider.
    async fn fetch(&self) -> anyhow::Result<Credentials> {
        let before = || self.stated.lock().as_ref().map(Credentials::prolonged);
        let stated = Credentials::stated(&self.user).or_else(|error| before().ok_or(error))?;
        *self.stated.lock() = Some(stated.clone());
        let (exec, provider) = (&self.user["exec"], &self.user["auth-provider"]);
        if exec.is_object() && stated.are_empty() {
            return plugin::run(exec, &self.cluster).await;
        }
        if !provider.is_object() || stated.authorization.is_some() {
            return Ok(stated);
        }
        let name = text(&provider["name"]);
        if name != "oidc" {
            bail!("kubectl has no auth-provider {name:?} either; use a credential plugin");
        }
        ensure!(provider["config"].is_object(), "its auth-provider has no `config`");
        let (token, expires) = oidc::id_token(&mut *self.oidc.lock().await).await?;
        Ok(Credentials { authorization: Some(bearer(&token)?), expires, ..stated })
    }

    fn late(&self) -> String {
        let who = match self.user["exec"]["command"].as_str() {
            Some(program) => format!("the credential plugin {program}"),
            None => "the login".to_owned(),
        };
        format!("{who} does not finish; log in with kubectl first")
    }
}

//! The request that sets a provocation off: a table's `on`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Target;
use crate::settings::{Checked, Key, in_range};

/// Those of RBAC, and the two that stand for several.
pub const VERBS: [&str; 10] = [
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "read",
    "write",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    #[serde(flatten)]
    pub target: Target,
    /// Counted from the start of the provocation's phase.
    pub nth: u32,
    pub when: When,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum When {
    /// Before the server gets the request.
    Before,
    /// After the server has answered with success, and before the client hears of it.
    #[default]
    After,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawTrigger {
    /// A pattern for the start of the User-Agent.
    client: Option<String>,
    /// A pattern for a service's name, or for a pod's NAMESPACE/ACCOUNT.
    sender: Option<String>,
    /// A verb of RBAC, or read or write.
    verb: Key<String>,
    /// A pattern for the plural, such as pods or pods/status.
    resource: Option<String>,
    /// A pattern for the namespace.
    namespace: Option<String>,
    /// A pattern for the object's name.
    name: Option<String>,
    /// Which of the matching requests, from the start of the phase; by default the first.
    #[schemars(range(min = 1))]
    nth: Key<i64>,
    /// Before the request, or by default after the server's answer.
    when: Option<When>,
}

impl RawTrigger {
    pub fn parse(&self) -> Checked<Trigger> {
        self.verb.as_ref().map(|key| key.position("verb", &VERBS)).transpose()?;
        let Self { client, sender, resource, namespace, name, .. } = self;
        let [client, sender, resource, namespace, name] =
            [client, sender, resource, namespace, name].map(Clone::clone);
        let verb = self.verb.as_deref().cloned();
        Ok(Trigger {
            target: Target { client, sender, verb, resource, namespace, name },
            nth: in_range(&self.nth, "`nth`", 1..=1_000_000)?.unwrap_or(1),
            when: self.when.unwrap_or_default(),
        })
    }
}

impl Trigger {
    /// As a table has it, without the defaults.
    pub fn to_toml(&self) -> toml::Value {
        let mut table = toml::Table::try_from(self).unwrap_or_default();
        table.retain(|key, _| key != "nth" || self.nth > 1);
        table.retain(|key, _| key != "when" || self.when == When::Before);
        table.into()
    }
}

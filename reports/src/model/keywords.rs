//! The enums that scenarios, the journal and reports write as fixed words.

/// Declares an enum whose variants are written as fixed words.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Every variant, in the order of its declaration.
            pub const ALL: [Self; [$($word),*].len()] = [$(Self::$variant),*];

            /// The word used in scenarios and reports.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(super) use keywords;

keywords! {
    /// The parts of a run, in their order.
    Phase {
        /// Runs once, before the baseline.
        Setup = "setup",
        /// Installs.
        Up = "up",
        /// Tests.
        Test = "test",
        /// Goes back to the version that an iteration was upgraded from.
        Rollback = "rollback",
        /// Uninstalls.
        Down = "down",
        /// Waits for the world to match the baseline.
        Settle = "settle",
        /// Cleans up after an anomaly that the loop outlives.
        Reset = "reset",
        /// Runs once, at the end.
        Teardown = "teardown",
    }
}

keywords! {
    /// How a phase or a step ended.
    Outcome {
        /// It succeeded.
        Ok = "ok",
        /// It exited non-zero.
        Failed = "failed",
        /// It ran into its timeout.
        Timeout = "timeout",
        /// A freeze suspended it.
        Held = "held",
        /// A signal or an abort ended it.
        Interrupted = "interrupted",
    }
}

keywords! {
    /// How an iteration ended.
    IterationOutcome {
        /// It passed, perhaps with warnings.
        Ok = "ok",
        /// The software under test went wrong.
        Anomaly = "anomaly",
        /// Something could not be seen.
        Unknown = "unknown",
        /// It was cut short.
        Interrupted = "interrupted",
    }
}

keywords! {
    /// Where a run stands.
    State {
        /// The loop is going, or was killed.
        Running = "running",
        /// The loop ended in a freeze that is still in place.
        Frozen = "frozen",
        /// The loop is over.
        Finished = "finished",
    }
}

keywords! {
    /// The result of a run. A later variant outranks an earlier one.
    Verdict {
        /// Every iteration passed.
        Clean = "clean",
        /// A signal stopped it.
        Interrupted = "interrupted",
        /// soakloop could not see or write, or `setup` or `teardown` failed.
        Unknown = "unknown",
        /// The software under test went wrong.
        Anomaly = "anomaly",
    }
}

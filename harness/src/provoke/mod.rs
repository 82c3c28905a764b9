//! Load and faults that bring rare failures on. The runner decides when each begins and ends.

mod call;
mod keys;
mod kind;
pub mod kinds;
pub mod load;
mod motion;
mod pods;
mod provocation;
pub mod proxy;
mod seed;
mod story;
mod table;
pub mod traffic;
mod trigger;
mod victim;

pub use call::{Call, Sender, Target};
pub use keys::{LONGEST, RawProvoke};
pub use kind::{Deed, Effect, RESTART, Site};
pub use kinds::{Act, TYPES};
pub use motion::Motion;
pub use provocation::Provocation;
pub use seed::{derive, rng};
pub use story::story;
pub use table::{Provoke, choose, parse};
pub use trigger::{Trigger, When};
pub use victim::Victim;

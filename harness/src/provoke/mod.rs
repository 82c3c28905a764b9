//! Load and faults that bring rare failures on. The runner decides when each begins and ends.

mod call;
mod keys;
mod kind;
pub mod kinds;
pub mod load;
mod pods;
mod provocation;
pub mod proxy;
mod seed;
mod table;
mod victim;

pub use call::{Call, Target};
pub use keys::{LONGEST, RawProvoke};
pub use kind::{Effect, Site};
pub use kinds::{Act, TYPES};
pub use provocation::Provocation;
pub use seed::{derive, rng};
pub use table::{Provoke, choose, parse};
pub use victim::Victim;

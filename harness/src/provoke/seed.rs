//! Random choices that follow from a run's seed.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use ring::digest::{SHA256, digest};

/// A number that follows from the seed and a purpose alone, on any machine.
pub fn derive(seed: u64, purpose: &str) -> u64 {
    let hash = digest(&SHA256, format!("{seed} {purpose}").as_bytes());
    hash.as_ref().iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The choices for one purpose.
pub fn rng(seed: u64, purpose: &str) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(derive(seed, purpose))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_seeds_never_change() {
        assert_eq!(derive(7, "shard 1"), 14_151_314_393_928_969_025);
    }
}

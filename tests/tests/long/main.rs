//! The second tier: tests that take long or need root.

mod quiet;

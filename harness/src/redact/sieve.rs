//! A Bloom filter, which spares most positions in a text the search of a map.

/// With this many bits for each entry, about one position in 70 passes by chance.
const BITS_PER_ENTRY: usize = 16;

const FEWEST_WORDS: usize = 1024;

/// Takes hashes from [`mix`], of which it uses the upper 48 bits.
#[derive(Clone)]
pub struct Sieve {
    words: Vec<u64>,
    shift: u32,
}

impl Default for Sieve {
    fn default() -> Self {
        Self::of(std::iter::empty())
    }
}

impl Sieve {
    /// Its size is a power of two, so that a growing one is seldom made anew.
    pub fn of(hashes: impl ExactSizeIterator<Item = u64>) -> Self {
        let words = (hashes.len() * BITS_PER_ENTRY / 64 + 1).next_power_of_two().max(FEWEST_WORDS);
        let mut sieve = Self { words: vec![0; words], shift: 64 - words.ilog2() };
        hashes.for_each(|hash| sieve.add(hash));
        sieve
    }

    pub fn has_room_for(&self, entries: usize) -> bool {
        entries * BITS_PER_ENTRY <= self.words.len() * 64
    }

    pub fn add(&mut self, hash: u64) {
        self.words[(hash >> self.shift) as usize] |= bits(hash);
    }

    #[inline(always)]
    pub fn may_hold(&self, hash: u64) -> bool {
        let bits = bits(hash);
        self.words.as_slice()[(hash >> self.shift) as usize] & bits == bits
    }
}

#[inline(always)]
fn bits(hash: u64) -> u64 {
    1 << (hash >> 16 & 63) | 1 << (hash >> 22 & 63)
}

/// Hashes up to 16 bytes by a folded multiplication. Saved fingerprints depend on it.
#[inline(always)]
pub fn mix(bytes: u128) -> u64 {
    let low = (bytes as u64 ^ 0x243f_6a88_85a3_08d3) as u128;
    let product = low * (bytes >> 64 ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}

/// The first `width` bytes of `text`, hashed.
pub fn hash_of_start(text: &[u8], width: usize) -> u64 {
    mix(text.iter().take(width).fold(0, |window, byte| window << 8 | u128::from(*byte)))
}

/// Calls `take` with each position in `text` whose next `width` bytes pass the sieve, and their hash.
pub fn sift(sieve: &Sieve, text: &[u8], width: usize, mut take: impl FnMut(usize, u64)) {
    let (mut window, mask) = (0, (1_u128 << (8 * width)) - 1);
    let mut end = 0;
    while end < text.len() {
        window = (window << 8 | text[end] as u128) & mask;
        end += 1;
        let hash = mix(window);
        if sieve.may_hold(hash) && end >= width {
            take(end - width, hash);
        }
    }
}

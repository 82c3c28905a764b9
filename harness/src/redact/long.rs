//! Long values, of which only a fingerprint of each piece is kept.

use std::collections::BTreeSet;

use super::sieve::{Sieve, hash_of_start, sift};
use super::{SHORTEST_LINE, Span, is_base64_digit, short, starts_with_ellipsis};

/// A piece is looked up by this many of its first bytes, so none is shorter.
pub const ANCHOR: usize = 12;

/// No piece is longer.
const PIECE: usize = 1024;

/// 48 bits of the hash of a piece's anchor, 16 of its length, and its CRC-32. A collision can only
/// replace too much.
pub type Fingerprint = [u32; 3];

/// The fingerprints of the pieces of `text`. Each piece begins within the one before it.
pub fn fingerprints(text: &[u8]) -> impl Iterator<Item = Fingerprint> {
    let starts = (0..(text.len() + 1).saturating_sub(ANCHOR)).step_by(PIECE - ANCHOR);
    starts.map(|start| {
        let piece = &text[start..text.len().min(start + PIECE)];
        fingerprint(hash_of_start(piece, ANCHOR), piece.len(), checksum(piece))
    })
}

fn fingerprint(anchor: u64, length: usize, checksum: u32) -> Fingerprint {
    [(anchor >> 32) as u32, anchor as u32 & !0xffff | length as u32, checksum]
}

fn anchor_of([high, low, _]: &Fingerprint) -> u64 {
    u64::from(*high) << 32 | u64::from(*low)
}

fn checksum(piece: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(piece);
    crc.sum()
}

#[derive(Clone, Default)]
pub struct LongValues {
    pieces: BTreeSet<Fingerprint>,
    sieve: Sieve,
}

impl LongValues {
    pub fn add(&mut self, piece: Fingerprint) {
        self.pieces.insert(piece);
        self.sieve.add(anchor_of(&piece));
        if !self.sieve.has_room_for(self.pieces.len()) {
            self.sieve = Sieve::of(self.pieces.iter().map(anchor_of));
        }
    }

    /// Adds the places in `text` that hold a piece. Those in `spans` are the short values there.
    pub fn find(&self, text: &[u8], spans: &mut Vec<Span>) {
        if self.pieces.is_empty() {
            return;
        }
        let heads = spans.iter().filter(|span| span.range.len() == short::LONGEST);
        let heads: BTreeSet<usize> = heads.map(|span| span.range.start).collect();
        let mut covered = 0;
        sift(&self.sieve, text, ANCHOR, |start, anchor| {
            let (rest, mut longest, mut whole) = (&text[start..], 0, None);
            let follows_piece = start + ANCHOR == covered || heads.contains(&start);
            for length in self.lengths(anchor) {
                // Whole documents begin alike, as a certificate and a key do in base64.
                if follows_piece || length <= short::LONGEST {
                    longest = length;
                }
                let is_there = |piece| self.pieces.contains(&fingerprint(anchor, length, piece));
                if start + length > covered
                    && rest.get(..length).map(checksum).is_some_and(is_there)
                {
                    whole = Some(length);
                }
            }
            let found = whole.or_else(|| cut_short(rest, longest, follows_piece));
            if let Some(end) = found.map(|length| start + length).filter(|end| *end > covered) {
                match spans.last_mut().filter(|_| start < covered) {
                    Some(last) => last.range.end = end,
                    None => spans.push(Span::unknown(start..end)),
                }
                covered = end;
            }
        });
    }

    /// Whether more text could complete a piece that has begun.
    pub fn is_open(&self, text: &[u8]) -> bool {
        let (end, mut is_open) = (&text[text.len().saturating_sub(PIECE)..], false);
        sift(&self.sieve, end, ANCHOR, |start, anchor| {
            is_open |= self.lengths(anchor).any(|length| start + length > end.len());
        });
        is_open
    }

    /// The lengths of the pieces with this anchor, from the shortest.
    fn lengths(&self, anchor: u64) -> impl Iterator<Item = usize> {
        let from = move |least| {
            let range = fingerprint(anchor, least, 0)..=fingerprint(anchor, 0xffff, u32::MAX);
            self.pieces.range(range).next().map(|[_, low, _]| (low & 0xffff) as usize)
        };
        std::iter::successors(from(0), move |length| from(length + 1))
    }
}

/// How much there is of a piece that `text` begins and breaks off. Only its anchor can be checked,
/// so it must go on from another piece, or be a line of base64, in which equal starts are no accident.
fn cut_short(text: &[u8], length: usize, follows_piece: bool) -> Option<usize> {
    let is_end = |at: &usize| match text.get(*at) {
        None | Some(b'\n' | b'\r' | b'"') => true,
        Some(_) => starts_with_ellipsis(&text[*at..]),
    };
    let mut ends = (0..length).take_while(|at| {
        follows_piece || *at == 0 || text.get(at - 1).is_some_and(|byte| is_base64_digit(*byte))
    });
    let end = ends.find(is_end)?;
    let least =
        if follows_piece || starts_with_ellipsis(&text[end..]) { ANCHOR } else { SHORTEST_LINE };
    (end >= least).then_some(end)
}

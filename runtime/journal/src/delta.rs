//! A blob kept as its differences from another, so that small edits to a large file take little room.
//!
//! A delta is the hash of its base in hexadecimal, and then pieces. Each piece is three little-endian
//! 32-bit numbers and some bytes: where a stretch of the base starts, how long that is, and how many new
//! bytes follow it. A base is always a whole blob, so reading never follows a chain.

use std::collections::HashMap;

use troupe_core::Digest;

const HASH_CHARS: usize = 64;
/// The base is indexed in blocks of this size, so a shorter match is missed.
const BLOCK_BYTES: usize = 32;
/// A smaller file takes hardly more room than a delta does.
const MIN_CONTENT_BYTES: usize = 8 << 10;
/// A delta of up to this size is always accepted.
const MIN_SIZE_LIMIT: usize = 4 << 10;

/// The delta that turns `base` into `content`, unless a whole copy would serve better.
pub(super) fn encode(base: &[u8], base_digest: Digest, content: &[u8]) -> Option<Vec<u8>> {
    if content.len() < MIN_CONTENT_BYTES {
        return None;
    }
    // Each delta repeats the edits of the one before. At about this size, those repeats have cost as
    // much as a new base does.
    let limit = MIN_SIZE_LIMIT.max(16 * content.len().isqrt());

    let mut blocks = HashMap::new();
    for (index, block) in base.chunks_exact(BLOCK_BYTES).enumerate() {
        blocks.entry(block).or_insert(index * BLOCK_BYTES);
    }

    let mut delta = base_digest.to_string().into_bytes();
    let mut rest = content;
    let mut start = 0;
    while !rest.is_empty() {
        let length = base[start..].iter().zip(rest).take_while(|(old, new)| old == new).count();
        rest = &rest[length..];

        // Find the next block that the base has too, and then extend that match backwards.
        let mut windows = rest.windows(BLOCK_BYTES).take(limit).enumerate();
        let next = windows.find_map(|(skipped, window)| Some((skipped, *blocks.get(window)?)));
        let (mut added, mut next_start) = next.unwrap_or((rest.len(), 0));
        while added > 0 && next_start > 0 && rest[added - 1] == base[next_start - 1] {
            added -= 1;
            next_start -= 1;
        }

        for number in [start, length, added] {
            delta.extend(u32::try_from(number).ok()?.to_le_bytes());
        }
        if delta.len() + added > limit {
            return None;
        }
        delta.extend(&rest[..added]);
        rest = &rest[added..];
        start = next_start;
    }
    Some(delta)
}

/// The blob that `delta` is applied to.
pub(super) fn base_of(delta: &[u8]) -> Option<Digest> {
    str::from_utf8(delta.get(..HASH_CHARS)?).ok()?.parse().ok()
}

/// The content that `delta` stands for, unless it is damaged.
pub(super) fn decode(base: &[u8], delta: &[u8]) -> Option<Vec<u8>> {
    let mut rest = delta.get(HASH_CHARS..)?;
    let mut content = Vec::with_capacity(base.len());
    while !rest.is_empty() {
        let start = take_number(&mut rest)?;
        let length = take_number(&mut rest)?;
        let added = take_number(&mut rest)?;
        content.extend(base.get(start..)?.get(..length)?);
        content.extend(rest.split_off(..added)?);
    }
    Some(content)
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_few_edits_make_a_small_delta_that_gives_the_content_back() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            // Few letters make many blocks alike.
            let letters = random.u8(1..20);
            let base = Vec::from_iter((0..20_000).map(|_| random.u8(..letters)));
            let mut content = base.clone();
            for _ in 0..random.usize(..8) {
                let start = random.usize(..=content.len());
                let end = content.len().min(start + random.usize(..200));
                let added = Vec::from_iter((0..random.usize(..50)).map(|_| random.u8(..)));
                content.splice(start..end, added);
            }
            let delta = encode(&base, Digest::of(&base), &content).unwrap();
            assert!(delta.len() < 1000, "seed {seed}: {} bytes", delta.len());
            assert_eq!(base_of(&delta), Some(Digest::of(&base)));
            assert_eq!(decode(&base, &delta), Some(content), "seed {seed}");
        }
    }

    #[test]
    fn unlike_content_gets_no_delta_and_a_torn_one_gives_nothing() {
        let base = vec![1; 20_000];
        assert_eq!(encode(&base, Digest::of(&base), &[2; 20_000]), None);
        let delta = encode(&base, Digest::of(&base), &[&base[..], b"more"].concat()).unwrap();
        assert_eq!(decode(&base, &delta[..delta.len() - 1]), None);
    }
}

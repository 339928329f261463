//! Hashing and comparing names a word at a time. Both lie on the path of every `stat` and `open`,
//! where a byte loop or a call to `memcmp` would cost as much as the rest of the lookup.

/// 2^64 divided by the golden ratio.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Part of the format: a change needs a new version. Multiplying by an odd number loses nothing, so
/// short names of one length never share a hash.
#[inline]
pub(crate) fn hash(name: &[u8]) -> u64 {
    let mut hash = name.len() as u64;
    let mut rest = name;
    while let Some((word, after @ [_, ..])) = rest.split_first_chunk() {
        hash = (hash ^ u64::from_le_bytes(*word)).wrapping_mul(MULTIPLIER).rotate_left(29);
        rest = after;
    }
    (hash ^ tail(name)).wrapping_mul(MULTIPLIER)
}

#[inline]
pub(crate) fn bucket(hash: u64, bucket_count: u32) -> usize {
    (((hash >> 32) * u64::from(bucket_count)) >> 32) as usize
}

/// For names whose hashes are equal. The last word needs no comparing: with all others equal, a
/// difference there would show in the hash.
#[inline]
pub(crate) fn same_given_hash(left: &[u8], right: &[u8]) -> bool {
    let words = left.len().saturating_sub(1) / 8;
    left.len() == right.len()
        && left.as_chunks::<8>().0.iter().zip(right.as_chunks().0).take(words).all(|(a, b)| a == b)
}

/// A word that holds each of the last eight bytes, or each byte of a shorter name.
#[inline]
fn tail(name: &[u8]) -> u64 {
    if let Some(last) = name.last_chunk() {
        u64::from_le_bytes(*last)
    } else if let (Some(first), Some(last)) = (name.first_chunk(), name.last_chunk()) {
        u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
    } else if let (Some(&first), Some(&last)) = (name.first(), name.last()) {
        u64::from(first) << 24 | u64::from(name[name.len() / 2]) << 16 | u64::from(last) << 8
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(left: &[u8], right: &[u8]) -> bool {
        hash(left) == hash(right) && same_given_hash(left, right)
    }

    #[test]
    fn long_names_with_one_hash_are_told_apart() {
        let round = |word: u64| (16 ^ word).wrapping_mul(MULTIPLIER).rotate_left(29);
        let [left, right] = [1, 2].map(|word| [word, round(word)].map(u64::to_le_bytes).concat());
        assert_eq!(hash(&left), hash(&right));
        assert!(!same(&left, &right));
    }

    #[test]
    fn names_that_differ_in_any_one_byte_are_not_the_same() {
        let name = [b'a'; 40];
        for length in 1..=name.len() {
            assert!(same(&name[..length], &name[..length]));
            assert!(!same(&name[..length], &name[..length - 1]));
            for position in 0..length {
                let mut other = name;
                other[position] = b'b';
                assert!(!same(&name[..length], &other[..length]), "{position} of {length}");
            }
        }
    }

    #[test]
    fn similar_names_spread_over_the_buckets() {
        for (prefix, suffix) in [("", ""), ("lib", ".so.1"), ("a-long-common-prefix-", ".pyc")] {
            let mut loads = [0; 4096];
            for number in 0..loads.len() {
                let name = alloc::format!("{prefix}{number}{suffix}");
                loads[bucket(hash(name.as_bytes()), 4096)] += 1;
            }
            assert!(loads.iter().all(|&load| load <= 8), "{prefix}N{suffix}");
        }
    }
}

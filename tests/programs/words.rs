// Generic Rust code with a name to demangle.
use std::collections::BTreeMap;

mod words {
    #[inline(never)]
    pub fn count<Key: Ord>(key: impl Fn(u64) -> Key, limit: u64) -> usize {
        let mut counts = super::BTreeMap::new();
        for i in 0..limit {
            *counts.entry(key(i)).or_insert(0) += i;
        }
        counts.len()
    }
}

fn main() {
    println!("{}", words::count(|i| format!("{}", i % 50021), 2_000_000));
}

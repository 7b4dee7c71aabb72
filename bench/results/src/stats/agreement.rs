//! Whether two entries did the same work, as far as their replies can show.

use crate::{Cell, Reply, Workload};

/// How their replies differ, if they differ in what must agree.
pub fn difference(_workload: &Workload, a: &Cell, b: &Cell) -> Option<String> {
    let differ = |(x, y): (&Reply, &Reply)| {
        let unequal = |x: u64, y: u64| x != y && x != 0 && y != 0;
        x.status != y.status
            || unequal(x.length, y.length)
            || unequal(x.checksum.into(), y.checksum.into())
    };
    a.replies
        .iter()
        .zip(&b.replies)
        .any(differ)
        .then(|| "they send different replies, so they do different work".to_owned())
}

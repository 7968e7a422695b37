//! Refuses a read or a write whose result would depend on which of two ripples ran first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use roaring::RoaringBitmap;

use crate::error::{Result, fail};

/// A ripple's place among those of its pond.
#[derive(Debug)]
pub(crate) struct RipplePosition {
    pub(crate) name: String,
    pub(crate) number: u32,
    pub(crate) ancestors: RoaringBitmap,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Use {
    Read,
    Write,
}

/// By ripple number: its strongest use of one table or object.
type Uses = BTreeMap<u32, (Arc<RipplePosition>, Use)>;

/// What each ripple of a run has done with each of the pond's tables and objects.
#[derive(Default)]
pub(super) struct AccessLog(Mutex<HashMap<String, Uses>>);

impl AccessLog {
    /// Of two conflicting uses, the one that comes second fails.
    pub(crate) fn note(&self, ripple: &Arc<RipplePosition>, used: Use, item: String) -> Result<()> {
        let mut items = self.0.lock();
        for (other, earlier) in items.get(&item).into_iter().flat_map(Uses::values) {
            let (reader, writer) = match (earlier, used) {
                _ if other.number == ripple.number => continue,
                (Use::Read, Use::Read) => continue,
                (Use::Write, _) if ripple.ancestors.contains(other.number) => continue,
                (Use::Write, Use::Write) => {
                    fail!(
                        Plan,
                        "the ripples {} and {} both write {item}; make one a parent of the other",
                        other.name,
                        ripple.name
                    )
                }
                (Use::Write, Use::Read) => (&ripple.name, &other.name),
                (Use::Read, Use::Write) => (&other.name, &ripple.name),
            };
            fail!(Plan, "the ripple {reader} reads {item}, which {writer} writes, so it needs {writer} among its ancestors");
        }
        let (_, most) = items.entry(item).or_default().entry(ripple.number).or_insert((ripple.clone(), used));
        *most = used.max(*most);
        Ok(())
    }
}

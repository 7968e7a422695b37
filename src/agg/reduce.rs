//! A user-defined fold, computed as the last of its running values.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Metric;
use super::extremes::LAST;

/// The last output of a fold over the group's rows, in the order of [`along`](crate::Trickle::along).
///
/// Its arguments are those of [`acc::scan`](crate::acc::scan). Rows after a group's end continue from its state, and any
/// other change folds the group again.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Payment { amount: i64 }
///
/// let deepest_debt = millpond::agg::reduce((0, 0), |(balance, least): &mut (i64, i64), payment: Payment| {
///     *balance += payment.amount;
///     *least = (*least).min(*balance);
///     *least
/// });
/// ```
pub fn reduce<S, R, O, F>(init: S, fold: F) -> Metric
where
    S: Serialize + DeserializeOwned + 'static,
    R: DeserializeOwned + 'static,
    O: Serialize + DeserializeOwned + 'static,
    F: Fn(&mut S, R) -> O + Send + Sync + 'static,
{
    Metric { running: Some(crate::acc::scan(init, fold)), ..LAST.of([]) }.alias("reduce")
}

//! A copy of a table that is built from its changes alone.

use std::collections::BTreeMap;

use millpond::{Change, Position};

use crate::lake::lines;

#[derive(Default)]
pub(crate) struct Replica {
    weights: BTreeMap<String, i64>,
    position: Option<String>,
}

impl Replica {
    /// Returns whether it had to start again.
    pub(crate) async fn take(&mut self, change: Change) -> bool {
        if change.is_full() {
            self.weights.clear();
        }
        for line in lines(change.zset().unwrap()).await {
            let (row, weight) = line.rsplit_once(' ').unwrap();
            *self.weights.entry(row.to_owned()).or_default() += weight.parse::<i64>().unwrap();
        }
        self.position = Some(change.position().to_string());
        change.is_full()
    }

    pub(crate) fn resume(&self) -> Option<Position> {
        self.position.as_ref().map(|text| text.parse().unwrap())
    }

    pub(crate) fn rows(&self) -> Vec<String> {
        self.weights.iter().flat_map(|(row, &weight)| std::iter::repeat_n(row.clone(), weight.try_into().unwrap())).collect()
    }
}

//! Finds the places where a change makes an operator read a whole table, by following each lookup as a pass would.

use std::collections::BTreeSet;

use super::join::Alone;
use super::tree::{NodeId, Operator, Tree};
use crate::task::with_stack;

/// A table that is read whole: an input, or else a node's hidden table. The flag is whether only NULL keys do that.
type Scans = BTreeSet<(Result<usize, NodeId>, bool)>;

impl Tree {
    /// For each way in which a node's own lookups come to a scan: when that happens, and of what.
    pub(super) fn scans(&self, node: NodeId, inputs: &[&str]) -> Vec<String> {
        let mut lookups = Vec::new();
        match &self.nodes[node].operator {
            Operator::Join(join) => {
                for (side, other, name) in [(&join.sides[0], &join.sides[1], "right"), (&join.sides[1], &join.sides[0], "left")] {
                    let nulls = join.null_safe.contains(&true);
                    if self.can_change(other.node) {
                        lookups.push((format!("when the {name} side changes"), side.node, side.keys.clone(), nulls));
                    } else if other.alone != Alone::Never {
                        lookups.push(("when it changes".to_owned(), side.node, side.keys.clone(), nulls));
                    }
                }
            }
            Operator::Aggregate(aggregate) if aggregate.goes_stale() => {
                lookups.push(("to reread a group".to_owned(), aggregate.child, (0..aggregate.groups).collect(), true))
            }
            Operator::Accumulate(child, accumulate) if accumulate.appends_along.is_none() => {
                lookups.push(("to refold a group".to_owned(), *child, accumulate.by.clone(), true))
            }
            Operator::Window(child, window) => lookups.push(("on any change".to_owned(), *child, window.by.clone(), true)),
            Operator::Top(child, _) => lookups.push(("when the reserve runs out".to_owned(), *child, vec![], false)),
            _ => {}
        }
        let mut lines = Vec::new();
        for (when, child, by, nulls) in lookups {
            let mut scans = Scans::new();
            self.follow(child, &by, nulls, false, &mut scans);
            let name = |table: &Result<usize, NodeId>| match table {
                Ok(input) => inputs[*input].to_owned(),
                Err(node) => format!("the state of the {} below", self.nodes[*node].operator.account().0),
            };
            for (only_for_nulls, suffix) in [(false, ""), (true, ", if a key is NULL")] {
                let is_listed =
                    |(table, flag): &&(_, bool)| *flag == only_for_nulls && !(only_for_nulls && scans.contains(&(*table, false)));
                let names: BTreeSet<_> = scans.iter().filter(is_listed).map(|(table, _)| name(table)).collect();
                lines.extend((!names.is_empty()).then(|| format!("scans {} {when}{suffix}", Vec::from_iter(names).join(", "))));
            }
        }
        lines
    }

    fn can_change(&self, node: NodeId) -> bool {
        let operator = &self.nodes[node].operator;
        matches!(operator, Operator::Scan { .. })
            || operator.children().into_iter().any(|child| with_stack(|| self.can_change(child)))
    }

    /// Follows a lookup whose keys may be NULL, or that is made only for such keys.
    fn follow(&self, node: NodeId, by: &[usize], nulls: bool, only_for_nulls: bool, scans: &mut Scans) {
        let mut follow =
            |child, by: &[usize], nulls, only_for_nulls| with_stack(|| self.follow(child, by, nulls, only_for_nulls, scans));
        match &self.nodes[node].operator {
            Operator::Filter(filter) => follow(filter.child, by, nulls, only_for_nulls),
            Operator::Union(children) => children.iter().for_each(|&child| follow(child, by, nulls, only_for_nulls)),
            Operator::Unnest(unnest) => follow(unnest.child, &unnest.copies(by).1, nulls, only_for_nulls),
            Operator::Project(project) => {
                let origins: Vec<_> = by.iter().flat_map(|&column| project.columns[column].origins.iter().copied()).collect();
                follow(project.child, &origins, nulls, only_for_nulls)
            }
            Operator::Join(join) => {
                let columns = [0, 1].map(|side| join.split(by, side).1);
                let first = usize::from(columns[0].is_empty() && !columns[1].is_empty());
                follow(join.sides[first].node, &columns[first], nulls, only_for_nulls);
                let other = &join.sides[1 - first];
                follow(other.node, if by.is_empty() { &[] } else { &other.keys }, join.null_safe.contains(&true), only_for_nulls);
                if nulls && other.alone != Alone::Never && columns[1 - first].is_empty() && !by.is_empty() {
                    follow(other.node, &[], false, true);
                }
            }
            _ if !by.is_empty() => {}
            Operator::Scan { input, .. } => drop(scans.insert((Ok(*input), only_for_nulls))),
            Operator::Aggregate(aggregate) if aggregate.groups == 0 => {}
            Operator::Aggregate(_) | Operator::Stored(..) => drop(scans.insert((Err(node), only_for_nulls))),
            _ => {}
        }
    }
}

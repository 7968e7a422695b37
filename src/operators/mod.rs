//! Runs a DataFusion `LogicalPlan` in two ways that agree: as a full recompute, or from the changes to its inputs.
//!
//! For the latter, the plan is lowered to a [`Tree`] of [operators](operator::Operator). Each answers two questions: how did my
//! output change in this run, and which of my current rows hold these keys, or lie in these ranges? The tables are the operators'
//! state, so only aggregates, windows, `top`, recursion and rows that have to be looked up keep hidden tables of their own.

mod aggregate;
mod arrival;
mod blame;
mod clock;
mod explain;
mod filter;
mod grouping;
mod join;
mod lookups;
mod operator;
mod pass;
mod project;
mod ranges;
mod recompute;
mod recursion;
mod scalars;
mod scan;
mod state;
mod stored;
mod top;
mod tree;
mod union;
mod unnest;
mod window;

use clock::Clock;
use explain::{computed, detail, plain_names, readable};
use filter::Filter;
use operator::{Lookup, Operator, lower_any, recompute_any};
use pass::with_keys;
pub(crate) use pass::{Pass, StateTables};
use project::Project;
pub(crate) use recompute::Recompute;
use recompute::in_place_of;
use scalars::Scalars;
use scan::{Constant, Scan};
pub(crate) use state::{StateTable, state_name};
use stored::Stored;
pub(crate) use top::Top;
pub(crate) use tree::Tree;
use tree::{Lowering, NodeId, OperatorNode, Stop};

//! The join step: which columns it leaves, and which keys.

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan};
use millpond_sql::type_expression;

use super::How;
use super::relation::Relation;
use super::scope::{Column, Qualifier};
use crate::error::{Result, fail};
use crate::storage::is_lossless;

/// Joins multiply the candidates, and the first few are the likely ones.
const MOST_KEYS: usize = 4;

struct Pair {
    columns: [Column; 2],
    /// Whether each side's distinct values stay distinct in the type that they are compared in.
    is_lossless: [bool; 2],
    /// Both sides named it alike, so it appears once.
    is_shared: bool,
}

impl Relation<'_> {
    pub(super) fn join(mut self, how: How, mut right: Self, on: &[(String, String)]) -> Result<Self> {
        if on.is_empty() {
            fail!(Plan, "it needs at least one column to join on");
        }
        let (mut pairs, mut conditions) = (Vec::<Pair>::new(), Vec::new());
        let both = self.plan.schema().join(right.plan.schema())?;
        for (left_name, right_name) in on {
            let left_column = self.scope.named(left_name).map_err(|error| error.within("on the left"))?.clone();
            let right_column = right.scope.named(right_name).map_err(|error| error.within("on the right"))?.clone();
            if pairs.iter().any(|pair| pair.columns[0].id == left_column.id && pair.columns[1].id == right_column.id) {
                continue;
            }
            let types = [self.type_of(&left_column)?, right.type_of(&right_column)?];
            let Ok(Expr::BinaryExpr(equality)) = type_expression(self.session, &both, left_column.expr().eq(right_column.expr()))
            else {
                fail!(Plan, "{left_name} is {}, and {right_name} is {}", types[0], types[1]);
            };
            let common = equality.left.get_type(&both)?;
            conditions.push((*equality.left, *equality.right));
            let is_shared = left_column.name == right_column.name && !left_column.is_hidden && !right_column.is_hidden;
            pairs.push(Pair {
                columns: [left_column, right_column],
                is_lossless: types.map(|own| is_lossless(&own, &common)),
                is_shared,
            });
        }

        let join_type = match how {
            How::Inner => JoinType::Inner,
            How::Left => JoinType::Left,
            How::Right => JoinType::Right,
            How::Full => JoinType::Full,
            How::Semi => JoinType::LeftSemi,
            How::Anti => JoinType::LeftAnti,
        };
        let (left_plan, nulls) = (std::mem::take(&mut self.plan).into(), NullEquality::NullEqualsNothing);
        self.plan = LogicalPlan::Join(Join::try_new(
            left_plan,
            right.plan.into(),
            conditions,
            None,
            join_type,
            JoinConstraint::On,
            nulls,
            false,
        )?);
        for qualifier in right.scope.columns.iter_mut().flat_map(|column| &mut column.qualifiers) {
            if let Qualifier::Position(position) = qualifier {
                *position += self.scope.tables;
            }
        }
        self.scope.tables += right.scope.tables;
        if matches!(how, How::Semi | How::Anti) {
            return Ok(self);
        }
        self.scope.keys = keys(how, [&self.scope.keys, &right.scope.keys], &pairs);
        self.scope.keys_are_checked &= right.scope.keys_are_checked;
        self.scope.columns.extend(right.scope.columns);
        self.share(how, &pairs)
    }

    /// Shows each shared key once, in the left's place, and keeps both sides' own for qualified names.
    fn share(self, how: How, pairs: &[Pair]) -> Result<Self> {
        let mut columns: Vec<(Column, Expr)> = Vec::new();
        for column in &self.scope.columns {
            let mut own = column.clone();
            let shared = |side: usize| pairs.iter().find(|pair| pair.is_shared && pair.columns[side].id == column.id);
            if let Some(Pair { columns: [left, right], .. }) = shared(0).filter(|_| matches!(how, How::Right | How::Full)) {
                let value =
                    if how == How::Right { right.expr() } else { self.checked(coalesce(vec![left.expr(), right.expr()]))? };
                columns.push((self.new_column(&column.name, vec![]), value));
                own.is_hidden = true;
            }
            own.is_hidden |= shared(1).is_some();
            columns.push((own, column.expr()));
        }
        self.project(columns)
    }
}

/// A row of one side, and those key columns of the other that the join's condition has not settled, name a joined row.
fn keys(how: How, sides: [&Vec<Vec<String>>; 2], pairs: &[Pair]) -> Vec<Vec<String>> {
    let leads: &[usize] = match how {
        How::Inner => &[0, 1],
        How::Left => &[0],
        How::Right => &[1],
        // Two padded rows, one from each side, can both have a key of NULLs.
        _ => &[],
    };
    let mut keys = Vec::new();
    for &lead in leads {
        let is_settled = |id: &&String| pairs.iter().any(|pair| pair.is_lossless[1 - lead] && &pair.columns[1 - lead].id == *id);
        for (own, other) in sides[lead].iter().flat_map(|own| sides[1 - lead].iter().map(move |other| (own, other))) {
            keys.push(own.iter().chain(other.iter().filter(|id| !is_settled(id))).cloned().collect::<Vec<_>>());
        }
    }
    // In an inner join, the left's copy of a shared key is the one that shows.
    for id in keys.iter_mut().flatten().filter(|_| how == How::Inner) {
        if let Some(pair) = pairs.iter().find(|pair| pair.is_shared && pair.is_lossless[1] && &pair.columns[1].id == id) {
            id.clone_from(&pair.columns[0].id);
        }
    }
    keys.sort_by_key(Vec::len);
    keys.dedup();
    keys.truncate(MOST_KEYS);
    keys
}

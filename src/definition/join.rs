//! The join step: which columns it leaves, and which keys.

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan};
use millpond_sql::type_expression;

use super::{Column, How, Qualifier, Relation};
use crate::error::{Result, fail};
use crate::plan::joined_keys;
use crate::storage::is_lossless;

/// Joins multiply the candidate keys, so only this many of the shortest are kept.
const MOST_KEYS: usize = 4;

struct Pair {
    columns: [Column; 2],
    /// Whether each side's distinct values stay distinct in the type that they are compared in.
    is_lossless: [bool; 2],
    /// Whether both columns have the same name, and so appear as one.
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
        let join = Join::try_new(left_plan, right.plan.into(), conditions, None, join_type, JoinConstraint::On, nulls, false)?;
        self.plan = LogicalPlan::Join(join);
        for qualifier in right.scope.columns.iter_mut().flat_map(|column| &mut column.qualifiers) {
            if let Qualifier::Position(position) = qualifier {
                *position += self.scope.tables;
            }
        }
        self.scope.tables += right.scope.tables;
        if matches!(how, How::Semi | How::Anti) {
            return Ok(self);
        }
        self.scope.keys = keys(join_type, [&self.scope.keys, &right.scope.keys], &pairs);
        self.scope.keys_are_checked &= right.scope.keys_are_checked;
        self.scope.columns.extend(right.scope.columns);
        self.share(how, &pairs)
    }

    /// Shows each shared join column once, in the left one's position. Each side's own copy stays reachable by a qualified name.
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

fn keys(how: JoinType, sides: [&[Vec<String>]; 2], pairs: &[Pair]) -> Vec<Vec<String>> {
    let mut keys =
        joined_keys(how, sides, |side, id| pairs.iter().any(|pair| pair.is_lossless[side] && pair.columns[side].id == *id));
    // In an inner join, the left copy of a shared column is the visible one.
    for id in keys.iter_mut().flatten().filter(|_| how == JoinType::Inner) {
        if let Some(pair) = pairs.iter().find(|pair| pair.is_shared && pair.is_lossless[1] && &pair.columns[1].id == id) {
            id.clone_from(&pair.columns[0].id);
        }
    }
    keys.sort_by_key(Vec::len);
    keys.dedup();
    keys.truncate(MOST_KEYS);
    keys
}

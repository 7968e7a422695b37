//! Puts one row of *scalars* beside every row, for the filter or the select list just above. The scalars are the readings of the
//! [clock](super::clock), or the result of an uncorrelated subquery.
//!
//! When the scalars move, a join would retract every row and add it again. But if the step above only compares them, as in
//! `ts > now() - INTERVAL '30 days'`, its result can differ only for the rows between the old value and the new. So those alone
//! are looked up, retracted with the old scalars and added with the new. Every other row keeps its old scalars as far as that step
//! knows, which is why no other step may read this operator.
//!
//! A scalar that is used in any other way, or that turns NULL or ceases to be, has all the rows reread when it moves.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, JoinType};
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, Operator as Compares};
use millpond_sql::comparison::{Comparison, Quantity, Sides};
use millpond_sql::readings::has_reading;

use super::ranges::{RangeLookup, end_of};
use super::{Clock, Filter, Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Stop, readable, with_keys};
use crate::error::{Result, fail};
use crate::plan::arrow_schema;
use crate::zset::{
    EVERYWHERE, End, Flat, KeySet, Measure, NOWHERE, Scale, Span, ZSet, batch, concat, number_at, overlap, take_rows,
};

pub(super) struct Scalars {
    pub(super) uses: Vec<Use>,
    is_clock: bool,
    /// How many columns the rows have.
    width: usize,
}

/// One use of the scalars in the step above.
pub(super) struct Use {
    /// What it makes of the scalars. While those values stay, it gives each row the same result.
    pub(super) values: End,
    /// `None` unless it compares them with a quantity of the row.
    pub(super) compared: Option<Compared>,
}

pub(super) struct Compared {
    pub(super) rows: RangeLookup,
    scalars: Measure,
    operator: Compares,
}

impl Compared {
    /// For each row of scalars: the rows that end before its first ordinal are surely on one side of the comparison, and those
    /// that start at its second or later are on the other. `None` for a NULL.
    pub(super) fn edges(&self, scalars: &RecordBatch) -> Result<Vec<Option<Span>>> {
        let end = &self.scalars.ends[0];
        let is_exact = matches!(end.scale, Scale::Value { .. }) && {
            let data_type = end.values[0].data_type(scalars.schema_ref())?;
            data_type.is_integer() || data_type.is_temporal() || data_type == DataType::Float64
        };
        let edge = |[start, end]: Span| match (is_exact && number_at(start).abs() < 2f64.powi(53), self.operator) {
            (true, Compares::Lt | Compares::GtEq) => [start; 2],
            (true, Compares::LtEq | Compares::Gt) => [end + 1; 2],
            _ => [start, end.saturating_add(1)],
        };
        Ok(self.scalars.spans(scalars)?.into_iter().map(|span| (span != NOWHERE).then(|| edge(span))).collect())
    }

    /// The spans in which a row's result can differ between two rows of scalars. `None` if any row's can.
    fn between(&self, both: &RecordBatch) -> Result<Option<Vec<Span>>> {
        let [Some(old), Some(new)] = self.edges(both)?[..] else { return Ok(None) };
        let spans = match self.operator {
            Compares::Lt | Compares::LtEq | Compares::Gt | Compares::GtEq => vec![[old[0].min(new[0]), old[1].max(new[1])]],
            _ => vec![old, new],
        };
        let is_wild = spans.iter().any(|span| span[1] == EVERYWHERE[1]);
        Ok((!is_wild).then(|| spans.into_iter().filter(|span| span[0] < span[1]).map(|[start, end]| [start, end - 1]).collect()))
    }
}

/// A step's input, and its expressions over that.
pub(super) struct Beneath {
    pub(super) node: NodeId,
    pub(super) schema: DFSchemaRef,
    pub(super) exprs: Vec<Expr>,
}

impl Scalars {
    /// Lowers the input of a filter or a select list, with the clock's readings beside its rows if the step has any.
    pub(super) fn of_clock(lowering: &mut Lowering<'_>, input: &LogicalPlan, exprs: &[Expr]) -> Result<Beneath, Stop> {
        let rows = lowering.plan(input)?;
        if !exprs.iter().any(has_reading) {
            return Ok(Beneath { node: rows, schema: input.schema().clone(), exprs: exprs.to_vec() });
        }
        let clock = Clock::under(lowering, exprs)?;
        let schemas = [&**input.schema(), &clock.schema];
        let uses = uses_in(lowering, rows, schemas, &clock.exprs)?;
        Self { uses, is_clock: true, width: schemas[0].fields().len() }.add(lowering, [rows, clock.node], schemas, clock.exprs)
    }

    /// The same for a select list whose input joins some rows to a subquery's one row, and compares the two.
    pub(super) fn of_subquery(
        lowering: &mut Lowering<'_>,
        mut input: &LogicalPlan,
        exprs: &[Expr],
    ) -> Result<Option<Beneath>, Stop> {
        let mut conditions = Vec::new();
        while let LogicalPlan::Filter(filter) = input {
            conditions.insert(0, filter.predicate.clone());
            input = &filter.input;
        }
        let LogicalPlan::Join(logical::Join { left, right, on, filter, join_type: JoinType::Inner, .. }) = input else {
            return Ok(None);
        };
        conditions.splice(..0, filter.clone());
        let all = [&conditions[..], exprs].concat();
        let sides = [[left, right], [right, left]].into_iter().find(|[_, scalars]| is_one_row(scalars));
        let Some(sides) = sides.filter(|_| on.is_empty() && !all.iter().any(has_reading)) else { return Ok(None) };
        let (nodes, schemas) = ([lowering.plan(sides[0])?, lowering.plan(sides[1])?], sides.map(|side| &**side.schema()));
        let uses = uses_in(lowering, nodes[0], schemas, &all)?;
        if uses.is_empty() || uses.iter().any(|own| own.compared.is_none()) {
            return Ok(None);
        }
        let mut beneath =
            Self { uses, is_clock: false, width: schemas[0].fields().len() }.add(lowering, nodes, schemas, exprs.to_vec())?;
        for condition in conditions {
            beneath.node = Filter::over(lowering, beneath.node, &beneath.schema, &condition, readable(&condition))?;
        }
        Ok(Some(beneath))
    }

    fn add(
        self,
        lowering: &mut Lowering<'_>,
        nodes: [NodeId; 2],
        schemas: [&DFSchema; 2],
        exprs: Vec<Expr>,
    ) -> Result<Beneath, Stop> {
        let schema = DFSchemaRef::new(schemas[0].join(schemas[1])?);
        Ok(Beneath { node: lowering.push(self, nodes.into(), arrow_schema(&schema), String::new()), schema, exprs })
    }

    pub(super) async fn current_beside(pass: &Pass<'_>, node: &OperatorNode, rows: &RecordBatch) -> Result<RecordBatch> {
        beside(&node.schema, rows, &pass.lookup(node.children[1], &[], &KeySet::everything()?, None).await?)
    }

    /// The current rows whose results can differ between two rows of scalars.
    async fn affected(&self, pass: &Pass<'_>, child: NodeId, both: &RecordBatch) -> Result<RecordBatch> {
        let (everything, mut moved) = (KeySet::everything()?, Vec::new());
        for Use { values, compared } in &self.uses {
            let values = Flat::new(&values.evaluate(both)?)?;
            if values.is_equal(0, &values, 1) {
                continue;
            }
            let compared = compared.as_ref().filter(|compared| compared.rows.has_route());
            match compared.zip(compared.map(|compared| compared.between(both)).transpose()?.flatten()) {
                Some((compared, spans)) => moved.push((&compared.rows, spans)),
                None => return pass.lookup(child, &[], &everything, None).await,
            }
        }
        let mut found = Vec::new();
        for (at, (lookup, spans)) in moved.iter().enumerate() {
            let mut rows = lookup.rows(pass, &everything, &Vec::from_iter(spans.iter().map(|span| (0, *span)))).await?;
            // A row that several comparisons can affect is taken with the first of them.
            for (other, (lookup, spans)) in moved[..=at].iter().enumerate() {
                let own = lookup.measure.spans(&rows)?;
                let is_kept = |&row: &u32| spans.iter().any(|span| overlap(*span, own[row as usize])) == (other == at);
                rows = take_rows(&rows, (0..own.len() as u32).filter(is_kept))?;
            }
            found.push(rows);
        }
        concat(pass.schema(child), found)
    }
}

fn is_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => is_one_row(plan.inputs()[0]),
        _ => false,
    }
}

/// `schemas` are those of the rows and of the scalars.
fn uses_in(lowering: &Lowering<'_>, rows: NodeId, schemas: [&DFSchema; 2], exprs: &[Expr]) -> Result<Vec<Use>> {
    let (schema, session) = (schemas[0].join(schemas[1])?, lowering.session);
    let sides = Sides { schema: &schema, is_second: &|column| schemas[1].has_column(column) };
    let compared = |Comparison { sides, operator, .. }: Comparison| -> Result<Option<Use>> {
        let ends = |side: usize, quantity: &Quantity| -> Result<Option<[End; 2]>> {
            let end = |end| end_of(session, schemas[side], quantity, end, false);
            Ok(end(0)?.zip(end(1)?).map(Into::into))
        };
        let Some((own, ends)) = ends(0, &sides[0])?.zip(ends(1, &sides[1])?) else { return Ok(None) };
        let (rows, values) = (RangeLookup::new(lowering, rows, &[], own)?, ends[0].clone());
        Ok(Some(Use { values, compared: Some(Compared { rows, scalars: Measure { keys: vec![], ends }, operator }) }))
    };
    let shown = |value: &Expr| -> Result<Use> {
        let values = vec![session.create_physical_expr(value.clone(), schemas[1])?];
        Ok(Use { values: End { values, scale: Scale::Value { null: 0 } }, compared: None })
    };
    let (mut uses, mut seen) = (Vec::new(), Vec::new());
    for expr in exprs {
        expr.apply(|part| {
            let scalars = Vec::from_iter(part.column_refs().into_iter().filter(|column| schemas[1].has_column(column)));
            if scalars.is_empty() || seen.contains(&part) {
                return Ok(TreeNodeRecursion::Jump);
            }
            seen.push(part);
            let comparisons = sides.comparisons(part).into_iter().map(compared).collect::<Result<Option<Vec<_>>>>()?;
            match comparisons.filter(|own| !own.is_empty()) {
                Some(own) => uses.extend(own),
                None if sides.of(part) == Some(1) => uses.push(shown(part)?),
                // A part of a lambda may mean nothing by itself.
                None if matches!(part, Expr::HigherOrderFunction(_)) => {
                    scalars.into_iter().try_for_each(|column| shown(&column.clone().into()).map(|own| uses.push(own)))?;
                }
                None => return Ok(TreeNodeRecursion::Continue),
            }
            Ok(TreeNodeRecursion::Jump)
        })?;
    }
    Ok(uses)
}

fn beside(schema: &SchemaRef, rows: &RecordBatch, scalars: &RecordBatch) -> Result<RecordBatch> {
    if scalars.num_rows() != 1 {
        fail!(Corrupt, "a subquery that has one row was found with {}", scalars.num_rows());
    }
    let copies: Vec<ArrayRef> = take_arrays(scalars.columns(), &UInt32Array::from(vec![0; rows.num_rows()]), None)?;
    batch(schema, [rows.columns(), &copies].concat(), rows.num_rows())
}

#[async_trait]
impl Operator for Scalars {
    fn describe(&self) -> [&'static str; 3] {
        match (self.is_clock, self.uses.iter().all(|own| own.compared.is_some())) {
            (true, true) => ["Compare with the clock", "looks up the rows that it has passed since the last run", ""],
            (true, false) => {
                ["Show the clock", "recomputes the step above from the rows beneath, whenever what it shows moves", ""]
            }
            (false, _) => ["Compare with a subquery", "looks up the rows between its old value and its new", ""],
        }
    }

    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        let change = &changes[0];
        if changes[1].is_empty() {
            return Ok(change.with_rows(Self::current_beside(pass, node, change.rows()).await?));
        }
        let (old, new) = (changes[1].expand(-1)?, changes[1].expand(1)?);
        let with = |rows: ZSet, scalars| Result::<_>::Ok(rows.with_rows(beside(&node.schema, rows.rows(), scalars)?));
        let (gone, come) =
            (with(change.filter(|_, weight| weight < 0)?, &old)?, with(change.filter(|_, weight| weight > 0)?, &new)?);
        let affected = self.affected(pass, node.children[0], &concat(old.schema_ref(), [old.clone(), new.clone()])?).await?;
        let is_added = change.added_among(&affected)?;
        let staying = ZSet::uniform(affected, 1).filter(|row, _| !is_added[row])?;
        pass.io.admit(2 * staying.bytes())?;
        ZSet::together(&node.schema, &[gone, come, with(staying.negate(), &old)?, with(staying, &new)?])
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, Lookup { by, keys, quota }: Lookup<'_>) -> Result<RecordBatch> {
        let (parts, columns): (Vec<_>, Vec<_>) =
            by.iter().copied().enumerate().filter(|(_, column)| *column < self.width).unzip();
        let rows = pass.lookup(node.children[0], &columns, &keys.project(&parts)?, quota).await?;
        let rows = Self::current_beside(pass, node, &rows).await?;
        if parts.len() == by.len() { Ok(rows) } else { with_keys(&rows, by, keys) }
    }

    fn columns_below(&self, by: &[usize]) -> Option<Vec<usize>> {
        Some(by.iter().copied().filter(|&column| column < self.width).collect())
    }

    fn ranges(&self) -> Vec<&RangeLookup> {
        self.uses.iter().filter_map(|own| Some(&own.compared.as_ref()?.rows)).collect()
    }

    fn rereads(&self) -> Option<(&'static str, Vec<usize>)> {
        let is_routed = |own: &Use| own.compared.as_ref().is_some_and(|compared| compared.rows.has_route());
        let when = if self.is_clock { "when the clock moves" } else { "when the subquery's value moves" };
        (!self.uses.iter().all(is_routed)).then(|| (when, vec![]))
    }
}

//! Spells out `USING` and `NATURAL` joins as joins with `ON`.
//!
//! A shared key holds whichever side has it, in the left's place. DataFusion takes one side's column, which in an outer
//! join can be the padding.

use std::ops::ControlFlow;

use datafusion::common::DFSchema;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CaseWhen, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, OrderByKind, Query, Select,
    SelectItem, SetExpr, TableAlias, TableFactor, TableWithJoins, VisitMut, VisitorMut, WildcardAdditionalOptions, With,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::walk;
use crate::error::{Error, Result, error, fail};

/// `columns` plans a query, to find out which columns it has.
pub(super) fn spell_out(query: &mut Query, columns: &dyn Fn(Query) -> Result<DFSchema>) -> Result<()> {
    walk(query, &mut Speller { columns, ctes: vec![], aliases: 0 }).break_value().map_or(Ok(()), Err)
}

struct Speller<'a> {
    columns: &'a dyn Fn(Query) -> Result<DFSchema>,
    /// The `WITH` of each query that is being visited, from the outermost.
    ctes: Vec<Option<With>>,
    aliases: usize,
}

/// A column of a `FROM`, as `*` would give it.
#[derive(Clone)]
struct Column {
    name: String,
    value: Expr,
    is_shared: bool,
}

fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

fn constraint(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        LeftSemi(on) | LeftAnti(on) | RightSemi(on) | RightAnti(on) => Some(on),
        _ => None,
    }
}

fn shares_a_key(from: &mut TableWithJoins) -> bool {
    let nested = |factor: &mut TableFactor| matches!(factor, TableFactor::NestedJoin { table_with_joins, .. } if shares_a_key(&mut table_with_joins.clone()));
    let shares = |join: &mut ast::Join| {
        matches!(constraint(&mut join.join_operator), Some(JoinConstraint::Using(_) | JoinConstraint::Natural))
            || nested(&mut join.relation)
    };
    nested(&mut from.relation) || from.joins.iter_mut().any(shares)
}

/// `SELECT * FROM` something.
fn everything_in(from: TableWithJoins) -> Query {
    let parsed = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t").and_then(|mut parser| parser.parse_query());
    let mut query = *parsed.expect("that is a query");
    if let SetExpr::Select(select) = &mut *query.body {
        select.from = vec![from];
    }
    query
}

impl VisitorMut for Speller<'_> {
    type Break = Error;

    /// Each common table expression is done before those that may read it.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let mut with = query.with.take();
        let pending = with.as_mut().map(|with| std::mem::take(&mut with.cte_tables)).unwrap_or_default();
        let (depth, is_recursive) = (self.ctes.len(), with.as_ref().is_some_and(|with| with.recursive));
        self.ctes.push(with);
        for mut cte in pending {
            // A recursive one has the columns of its first term.
            let mut own = cte.clone();
            while let SetExpr::SetOperation { left, .. } = *own.query.body.clone() {
                own.query.body = left;
            }
            self.ctes.push(self.ctes[depth].clone().filter(|_| is_recursive).map(|with| With { cte_tables: vec![own], ..with }));
            walk(&mut cte.query, self)?;
            self.ctes.pop();
            self.ctes[depth].iter_mut().for_each(|with| with.cte_tables.push(cte.clone()));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let spelt = self.body(&mut query.body).map(|shared| {
            if let Some(OrderByKind::Expressions(order)) = query.order_by.as_mut().map(|order| &mut order.kind) {
                order.iter_mut().for_each(|sort| resolve(sort, &shared));
            }
        });
        query.with = self.ctes.pop().flatten();
        spelt.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Speller<'_> {
    /// Returns the shared keys that an `ORDER BY` would still have to find in the `FROM`.
    fn body(&mut self, body: &mut SetExpr) -> Result<Vec<Column>> {
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::SetOperation { left, right, .. } => self.body(left).and(self.body(right)).map(|_| vec![]),
            _ => Ok(vec![]),
        }
    }

    fn select(&mut self, select: &mut Select) -> Result<Vec<Column>> {
        if !select.from.iter_mut().any(shares_a_key) {
            return Ok(vec![]);
        }
        let (mut from, mut columns, mut earlier) = (std::mem::take(&mut select.from), Vec::new(), Vec::new());
        for tables in &mut from {
            columns.extend(self.joined(tables, &mut earlier)?);
        }
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(Expr::Identifier(name)) = item
                && columns.iter().any(|column| column.is_shared && column.name == name.value)
            {
                *item = SelectItem::ExprWithAlias { alias: name.clone(), expr: Expr::Identifier(name.clone()) };
            }
        }
        resolve(select, &columns);
        let expand = |item| if let SelectItem::Wildcard(options) = item { wildcard(options, &columns) } else { Ok(vec![item]) };
        select.projection = std::mem::take(&mut select.projection).into_iter().map(expand).collect::<Result<Vec<_>>>()?.concat();
        select.from = from;
        let is_output = |name: &str| {
            select.projection.iter().any(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == name))
        };
        Ok(columns.into_iter().filter(|column| !is_output(&column.name)).collect())
    }

    /// `earlier` are the tables to its left, which a lateral one may refer to.
    fn joined(&mut self, from: &mut TableWithJoins, earlier: &mut Vec<TableFactor>) -> Result<Vec<Column>> {
        let mut columns = self.factor(&mut from.relation, earlier)?;
        for ast::Join { relation, join_operator, .. } in &mut from.joins {
            use JoinOperator::{FullOuter, LeftAnti, LeftSemi, Right, RightAnti, RightOuter, RightSemi};
            let (mut right, how) = (self.factor(relation, earlier)?, join_operator.clone());
            let Some(on) = constraint(join_operator) else {
                columns.extend(right);
                continue;
            };
            let names: Vec<_> = match on {
                JoinConstraint::Using(names) => {
                    names.iter().flat_map(|name| &name.0).filter_map(|part| Some(part.as_ident()?.value.clone())).collect()
                }
                JoinConstraint::Natural => columns
                    .iter()
                    .filter(|ours| right.iter().any(|theirs| theirs.name == ours.name))
                    .map(|column| column.name.clone())
                    .collect(),
                _ => vec![],
            };
            resolve(on, &[&columns[..], &right].concat());
            let (all_right, mut conditions) = (right.clone(), Vec::new());
            for name in &names {
                let (at, theirs) = (only(&columns, name, "left")?, right.remove(only(&right, name, "right")?).value);
                let ours = columns[at].value.clone();
                conditions.push(Expr::BinaryOp {
                    left: ours.clone().into(),
                    op: BinaryOperator::Eq,
                    right: theirs.clone().into(),
                });
                columns[at].is_shared = true;
                columns[at].value = match how {
                    Right(_) | RightOuter(_) => theirs,
                    FullOuter(_) => either(ours, theirs),
                    _ => ours,
                };
            }
            let all =
                conditions.into_iter().reduce(|a, b| Expr::BinaryOp { left: a.into(), op: BinaryOperator::And, right: b.into() });
            if matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural) {
                *on = JoinConstraint::On(all.unwrap_or_else(|| Expr::value(ast::Value::Boolean(true))));
            }
            match how {
                LeftSemi(_) | LeftAnti(_) => {}
                RightSemi(_) | RightAnti(_) => columns = all_right,
                _ => columns.extend(right),
            }
        }
        Ok(columns)
    }

    fn factor(&mut self, factor: &mut TableFactor, earlier: &mut Vec<TableFactor>) -> Result<Vec<Column>> {
        match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joined(table_with_joins, earlier),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut subquery = Box::new(everything_in((**table_with_joins).clone()));
                self.body(&mut subquery.body)?;
                *factor = TableFactor::Derived { lateral: false, subquery, alias: alias.take(), sample: None };
            }
            TableFactor::Derived { alias: alias @ None, .. } | TableFactor::UNNEST { alias: alias @ None, .. } => {
                self.aliases += 1;
                *alias = Some(TableAlias {
                    explicit: true,
                    name: quoted(&format!("unnamed {}", self.aliases)),
                    columns: vec![],
                    at: None,
                });
            }
            _ => {}
        }
        let plan = |factors: &[TableFactor]| {
            let cross = |relation: &TableFactor| ast::Join {
                relation: relation.clone(),
                global: false,
                join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
            };
            let mut query =
                everything_in(TableWithJoins { relation: factors[0].clone(), joins: factors[1..].iter().map(cross).collect() });
            for with in self.ctes.iter().rev().flatten().filter(|with| !with.cte_tables.is_empty()) {
                query = Query { with: Some(with.clone()), body: SetExpr::Query(query.clone().into()).into(), ..query };
            }
            (self.columns)(query)
        };
        earlier.push(factor.clone());
        let (schema, skipped) = match factor {
            TableFactor::Derived { lateral: true, .. } if earlier.len() > 1 => {
                (plan(earlier)?, plan(&earlier[..earlier.len() - 1])?.fields().len())
            }
            _ => (plan(std::slice::from_ref(factor))?, 0),
        };
        let column = |column: datafusion::common::Column| {
            let path = column.relation.iter().flat_map(|table| table.to_vec()).chain([column.name.clone()]);
            let value = match Vec::from_iter(path.map(|part| quoted(&part))) {
                path if path.len() > 1 => Expr::CompoundIdentifier(path),
                _ => Expr::Identifier(quoted(&column.name)),
            };
            Column { name: column.name, value, is_shared: false }
        };
        Ok(schema.columns().into_iter().skip(skipped).map(column).collect())
    }
}

fn only(columns: &[Column], name: &str, side: &str) -> Result<usize> {
    match (0..columns.len()).filter(|&at| columns[at].name == name).collect::<Vec<_>>()[..] {
        [at] => Ok(at),
        [] => Err(error!(Plan, "there is no column {name} on the {side} of the join that uses it")),
        _ => Err(error!(Plan, "the column {name} is ambiguous on the {side} of the join that uses it")),
    }
}

fn either(ours: Expr, theirs: Expr) -> Expr {
    let conditions = vec![CaseWhen { condition: Expr::IsNotNull(ours.clone().into()), result: ours }];
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions,
        else_result: Some(theirs.into()),
    }
}

fn wildcard(options: WildcardAdditionalOptions, columns: &[Column]) -> Result<Vec<SelectItem>> {
    if options.opt_ilike.is_some() || options.opt_rename.is_some() {
        fail!(Plan, "* takes only EXCLUDE, EXCEPT and REPLACE");
    }
    let mut excluded: Vec<_> = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    }
    .iter()
    .filter_map(|name| name.0.last()?.as_ident())
    .collect();
    excluded.extend(
        options.opt_except.iter().flat_map(|except| std::iter::once(&except.first_element).chain(&except.additional_elements)),
    );
    if let Some(name) = excluded.iter().find(|name| !columns.iter().any(|column| column.name == name.value)) {
        fail!(Plan, "there is no column {name} to leave out");
    }
    let item = |column: &Column| {
        let replacement =
            options.opt_replace.iter().flat_map(|replace| &replace.items).find(|item| item.column_name.value == column.name);
        match replacement.map(|item| &item.expr).or(column.is_shared.then_some(&column.value)) {
            Some(expr) => SelectItem::ExprWithAlias { expr: expr.clone(), alias: quoted(&column.name) },
            None => SelectItem::UnnamedExpr(column.value.clone()),
        }
    };
    Ok(columns.iter().filter(|column| !excluded.iter().any(|name| name.value == column.name)).map(item).collect())
}

/// Replaces each bare name of a shared key, except within a subquery, where it may mean something else.
fn resolve(node: &mut impl VisitMut, columns: &[Column]) {
    struct Resolver<'a>(&'a [Column], usize);

    impl VisitorMut for Resolver<'_> {
        type Break = Error;

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
            self.1 += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
            self.1 -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
            if let (0, Expr::Identifier(name)) = (self.1, &*expr)
                && let Ok(at) = only(self.0, &name.value, "")
                && self.0[at].is_shared
            {
                *expr = self.0[at].value.clone();
            }
            ControlFlow::Continue(())
        }
    }

    walk(node, &mut Resolver(columns, 0)).continue_value().expect("resolving never fails");
}

//! Expressions, but for calls and subqueries.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, lit};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr as Sql, Ident, Spanned, Subscript, TrimWhereField,
    UnaryOperator, Value, ValueWithSpan,
};

use super::Binder;
use super::literal::number;
use crate::error::{excerpt, located, refuse};
use crate::stack::with_stack;
use crate::syntax::{DEEPEST, too_deep};
use crate::types::{again, any_of, list_of, quoted, type_name};

pub(super) fn unless(is_negated: bool, test: Expr) -> Expr {
    if is_negated { Expr::Not(test.into()) } else { test }
}

pub(super) fn operator(written: &BinaryOperator) -> Result<Operator> {
    use BinaryOperator as Written;
    Ok(match written {
        Written::Plus => Operator::Plus,
        Written::Minus => Operator::Minus,
        Written::Multiply => Operator::Multiply,
        Written::Divide => Operator::Divide,
        Written::DuckIntegerDivide => Operator::IntegerDivide,
        Written::Modulo => Operator::Modulo,
        Written::StringConcat => Operator::StringConcat,
        Written::Gt => Operator::Gt,
        Written::Lt => Operator::Lt,
        Written::GtEq => Operator::GtEq,
        Written::LtEq => Operator::LtEq,
        Written::Eq => Operator::Eq,
        Written::NotEq => Operator::NotEq,
        Written::Spaceship => Operator::IsNotDistinctFrom,
        Written::And => Operator::And,
        Written::Or => Operator::Or,
        Written::BitwiseOr => Operator::BitwiseOr,
        Written::BitwiseAnd => Operator::BitwiseAnd,
        Written::PGBitwiseXor => Operator::BitwiseXor,
        Written::PGBitwiseShiftLeft => Operator::BitwiseShiftLeft,
        Written::PGBitwiseShiftRight => Operator::BitwiseShiftRight,
        Written::PGRegexMatch => Operator::RegexMatch,
        Written::PGRegexIMatch => Operator::RegexIMatch,
        Written::PGRegexNotMatch => Operator::RegexNotMatch,
        Written::PGRegexNotIMatch => Operator::RegexNotIMatch,
        Written::PGLikeMatch => Operator::LikeMatch,
        Written::PGILikeMatch => Operator::ILikeMatch,
        Written::PGNotLikeMatch => Operator::NotLikeMatch,
        Written::PGNotILikeMatch => Operator::NotILikeMatch,
        Written::AtArrow => Operator::AtArrow,
        Written::ArrowAt => Operator::ArrowAt,
        Written::Arrow => Operator::Arrow,
        Written::LongArrow => Operator::LongArrow,
        other => refuse!("the operator {other} is not supported"),
    })
}

/// The values of `(a, b)` or `ROW(a, b)`.
pub(super) fn as_row(expr: &Sql) -> Option<Vec<&Sql>> {
    match expr {
        Sql::Nested(inner) => as_row(inner),
        Sql::Tuple(values) => Some(values.iter().collect()),
        Sql::Function(call) if call.name.to_string().eq_ignore_ascii_case("row") => super::call::plain_arguments(&call.args),
        _ => None,
    }
}

/// The parser reads the `ALL (patterns)` after `LIKE` as a call.
fn within_all(pattern: &Sql) -> Option<&Sql> {
    let Sql::Function(call) = pattern else { return None };
    super::call::plain_arguments(&call.args)
        .filter(|args| args.len() == 1 && call.name.to_string().eq_ignore_ascii_case("all"))?
        .pop()
}

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &Sql) -> Result<Expr> {
        if self.depth == DEEPEST {
            return Err(too_deep());
        }
        self.depth += 1;
        let bound = with_stack(|| self.bound(expr));
        self.depth -= 1;
        bound.map_err(|error| located(error, || expr.span()))
    }

    pub(super) fn exprs<'s>(&mut self, exprs: impl IntoIterator<Item = &'s Sql>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// One that has to be true or false.
    pub(super) fn test(&mut self, expr: &Sql, what: &str) -> Result<Expr> {
        let value = self.expr(expr)?;
        self.typer.truth(value, what).map_err(|error| located(error, || expr.span()))
    }

    fn builtin<'s>(&mut self, name: &str, args: impl IntoIterator<Item = &'s Sql>) -> Result<Expr> {
        let args = self.exprs(args)?;
        self.typer.builtin(name, args, None)
    }

    fn bound(&mut self, expr: &Sql) -> Result<Expr> {
        let escape = |written: &Option<ValueWithSpan>| written.clone().and_then(|escape| escape.value.into_string());
        Ok(match expr {
            Sql::Identifier(name) => self.path(std::slice::from_ref(name))?,
            Sql::CompoundIdentifier(path) => self.path(path)?,
            Sql::CompoundFieldAccess { root, access_chain } => self.accessed(root, access_chain)?,
            Sql::Nested(inner) => self.expr(inner)?,
            Sql::Value(value) => self.literal(&value.value)?,
            Sql::Interval(interval) => self.interval(interval)?,
            Sql::TypedString(typed) => self.typer.cast_as_written(self.literal(&typed.value.value)?, &typed.data_type, false)?,
            Sql::Cast { kind, expr, data_type, array: false, format: None } => {
                let value = self.expr(expr)?;
                self.typer.cast_as_written(value, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))?
            }
            Sql::Function(call) => self.call(call)?,
            Sql::Subquery(_) | Sql::Exists { .. } | Sql::InSubquery { .. } | Sql::AnyOp { .. } | Sql::AllOp { .. } => {
                self.over_rows(expr)?
            }

            Sql::UnaryOp { op, expr } => self.unary(op, expr)?,
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Sql::IsDistinctFrom(left, right) => self.operate(left, Operator::IsDistinctFrom, right)?,
            Sql::IsNotDistinctFrom(left, right) => self.operate(left, Operator::IsNotDistinctFrom, right)?,
            Sql::IsNull(value) | Sql::IsNotNull(value) => {
                let test = if let Sql::IsNull(_) = expr { Expr::is_null } else { Expr::is_not_null };
                crate::types::all_of(self.exprs(as_row(value).unwrap_or(vec![value]))?.into_iter().map(test).collect())
            }
            Sql::IsTrue(value) => self.test(value, "IS TRUE")?.is_true(),
            Sql::IsNotTrue(value) => self.test(value, "IS NOT TRUE")?.is_not_true(),
            Sql::IsFalse(value) => self.test(value, "IS FALSE")?.is_false(),
            Sql::IsNotFalse(value) => self.test(value, "IS NOT FALSE")?.is_not_false(),
            Sql::IsUnknown(value) => self.test(value, "IS UNKNOWN")?.is_null(),
            Sql::IsNotUnknown(value) => self.test(value, "IS NOT UNKNOWN")?.is_not_null(),
            Sql::InList { expr, list, negated } if as_row(expr).is_some() => {
                unless(*negated, any_of(list.iter().map(|row| self.operate(expr, Operator::Eq, row)).collect::<Result<_>>()?))
            }
            Sql::InList { expr, list, negated } => {
                let (value, list) = (self.expr(expr)?, self.exprs(list)?);
                unless(*negated, self.typer.is_in(value, list)?)
            }
            Sql::Between { expr, negated, low, high } if as_row(expr).is_some() => {
                unless(*negated, self.operate(expr, Operator::GtEq, low)?.and(self.operate(expr, Operator::LtEq, high)?))
            }
            Sql::Between { expr, negated, low, high } => {
                let (value, low, high) = (self.expr(expr)?, self.expr(low)?, self.expr(high)?);
                unless(*negated, self.typer.between(value, low, high)?)
            }
            Sql::Like { negated, any, expr: text, pattern, .. } | Sql::ILike { negated, any, expr: text, pattern, .. }
                if *any || within_all(pattern).is_some() =>
            {
                // It is true of all if its opposite is true of none.
                let like = match (matches!(expr, Sql::Like { .. }), *negated == *any) {
                    (true, false) => Operator::LikeMatch,
                    (true, true) => Operator::NotLikeMatch,
                    (false, false) => Operator::ILikeMatch,
                    (false, true) => Operator::NotILikeMatch,
                };
                unless(!any, self.of_any(text, like, within_all(pattern).unwrap_or(pattern))?)
            }
            Sql::Like { negated, expr: text, pattern, escape_char, .. }
            | Sql::ILike { negated, expr: text, pattern, escape_char, .. } => {
                let (text, pattern) = (self.expr(text)?, self.expr(pattern)?);
                unless(*negated, self.typer.like(text, pattern, escape(escape_char), matches!(expr, Sql::ILike { .. }))?)
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char } => {
                let (text, pattern) = (self.expr(expr)?, self.expr(pattern)?);
                unless(*negated, self.typer.similar_to(text, pattern, escape(escape_char))?)
            }
            Sql::RLike { negated, expr, pattern, .. } => unless(*negated, self.operate(expr, Operator::RegexMatch, pattern)?),
            Sql::Case { operand, conditions, else_result, .. } => {
                let (operand, mut branches) = (operand.as_ref().map(|operand| self.expr(operand)).transpose()?, Vec::new());
                for branch in conditions {
                    let when = self.expr(&branch.condition)?;
                    let when = if let Some(operand) = &operand {
                        self.typer.compare(again(operand)?, Operator::Eq, when)?
                    } else {
                        when
                    };
                    branches.push((when, self.expr(&branch.result)?));
                }
                let otherwise = else_result.as_ref().map(|otherwise| self.expr(otherwise)).transpose()?;
                self.typer.case(branches, otherwise)?
            }

            Sql::AtTimeZone { timestamp, time_zone } => self.builtin("timezone", [&**time_zone, timestamp])?,
            Sql::Extract { field, expr, .. } => {
                let args = vec![lit(field.to_string().trim_matches(['\'', '"']).to_lowercase()), self.expr(expr)?];
                self.typer.builtin("extract", args, None)?
            }
            Sql::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.builtin("ceil", [&**expr])?
            }
            Sql::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.builtin("floor", [&**expr])?
            }
            Sql::Position { expr, r#in } => self.builtin("strpos", [&**r#in, expr])?,
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let mut args = vec![self.expr(expr)?, substring_from.as_ref().map_or(Ok(lit(1i64)), |from| self.expr(from))?];
                args.extend(self.exprs(substring_for.as_deref())?);
                self.typer.builtin("substr", args, None)?
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "btrim",
                };
                self.builtin(name, [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()))?
            }
            Sql::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                self.builtin("overlay", [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()))?
            }
            // Text is in the order of its bytes already.
            Sql::Collate { expr, collation } if matches!(crate::syntax::parts(collation)[..], ["C" | "POSIX"]) => {
                self.expr(expr)?
            }

            Sql::Array(list) => self.builtin("make_array", &list.elem)?,
            Sql::Tuple(values) => self.builtin("struct", values)?,
            Sql::Dictionary(fields) => {
                self.record(fields.iter().map(|field| (field.key.value.clone(), &*field.value)).collect())?
            }
            Sql::Struct { values, fields } if fields.is_empty() => {
                let fields = values.iter().enumerate().map(|(at, value)| match value {
                    Sql::Named { expr, name } => (name.value.clone(), &**expr),
                    _ => (format!("c{at}"), value),
                });
                self.record(fields.collect())?
            }
            Sql::Map(map) => {
                let keys = self.builtin("make_array", map.entries.iter().map(|entry| &*entry.key))?;
                let values = self.builtin("make_array", map.entries.iter().map(|entry| &*entry.value))?;
                self.typer.builtin("map", vec![keys, values], None)?
            }
            other => refuse!("{} is not supported", excerpt(other)),
        })
    }

    pub(super) fn record(&mut self, fields: Vec<(String, &Sql)>) -> Result<Expr> {
        let args = fields.into_iter().map(|(name, value)| Ok([lit(name), self.expr(value)?])).collect::<Result<Vec<_>>>()?;
        self.typer.builtin("named_struct", args.concat(), None)
    }

    fn unary(&mut self, operator: &UnaryOperator, operand: &Sql) -> Result<Expr> {
        if let (UnaryOperator::Minus, Sql::Value(ValueWithSpan { value: Value::Number(digits, _), .. })) = (operator, operand) {
            return number(&format!("-{digits}"));
        }
        let value = self.expr(operand)?;
        match operator {
            UnaryOperator::Not => Ok(Expr::Not(self.typer.truth(value, "NOT")?.into())),
            UnaryOperator::Minus => self.typer.negative(value),
            UnaryOperator::Plus => self.typer.negative(value.clone()).map(|_| value),
            UnaryOperator::BitwiseNot => self.typer.arithmetic(value, Operator::BitwiseXor, lit(-1i8)),
            other => refuse!("the operator {other} is not supported"),
        }
    }

    fn binary(&mut self, left: &Sql, written: &BinaryOperator, right: &Sql) -> Result<Expr> {
        match written {
            // The parser reads `^` as this.
            BinaryOperator::BitwiseXor => self.builtin("power", [left, right]),
            BinaryOperator::PGStartsWith => self.builtin("starts_with", [left, right]),
            BinaryOperator::PGOverlap => self.builtin("array_has_any", [left, right]),
            BinaryOperator::HashArrow | BinaryOperator::HashLongArrow => {
                let (json, path) = (self.expr(left)?, self.expr(right)?);
                let name = if *written == BinaryOperator::HashArrow { "json_extract_path" } else { "json_extract_path_text" };
                self.typer.builtin(name, vec![json, self.typer.cast(path, &list_of(DataType::Utf8))?], None)
            }
            _ => self.operate(left, operator(written)?, right),
        }
    }

    fn operate(&mut self, left: &Sql, operator: Operator, right: &Sql) -> Result<Expr> {
        if let Some((left, right)) = as_row(left).zip(as_row(right)).filter(|_| operator.negate().is_some()) {
            let (left, right) = (self.exprs(left)?, self.exprs(right)?);
            return self.typer.compare_rows(left, operator, right);
        }
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        self.typer.binary(left, operator, right)
    }

    /// A column, and any fields of it.
    fn path(&mut self, path: &[Ident]) -> Result<Expr> {
        let (value, used) = self.resolve(path)?;
        path[used..].iter().try_fold(value, |value, field| self.item(value, lit(&field.value)))
    }

    fn accessed(&mut self, root: &Sql, mut chain: &[AccessExpr]) -> Result<Expr> {
        // In `t.list[1].field`, only the leading names can be a column's.
        let mut value = match root {
            Sql::Identifier(first) => {
                let mut path = vec![first.clone()];
                while let [AccessExpr::Dot(Sql::Identifier(next)), rest @ ..] = chain {
                    path.push(next.clone());
                    chain = rest;
                }
                self.path(&path)?
            }
            other => self.as_list(other)?,
        };
        for access in chain {
            value = match access {
                AccessExpr::Dot(Sql::Identifier(field)) => self.item(value, lit(&field.value))?,
                AccessExpr::Dot(index @ Sql::Value(_)) | AccessExpr::Subscript(Subscript::Index { index }) => {
                    let index = self.expr(index)?;
                    self.item(value, index)?
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    let mut end = |end: &Option<Sql>, default: i64| end.as_ref().map_or(Ok(lit(default)), |end| self.expr(end));
                    let args = [vec![value, end(lower_bound, 1)?, end(upper_bound, -1)?], self.exprs(stride)?].concat();
                    self.typer.builtin("array_slice", args, None)?
                }
                AccessExpr::Dot(other) => refuse!("{} is not the name of a field", excerpt(other)),
            };
        }
        Ok(value)
    }

    /// A field of a struct, a value of a map, or an item of a list, counted from 1.
    fn item(&self, value: Expr, index: Expr) -> Result<Expr> {
        let (value, own) = self.typer.plain(value)?;
        match own {
            DataType::Struct(_) => self.typer.builtin("get_field", vec![value, index], None),
            DataType::List(_) => self.typer.builtin("array_element", vec![value, index], None),
            DataType::Map(..) => self.item(self.typer.builtin("map_extract", vec![value, index], None)?, lit(1i64)),
            DataType::Utf8 if quoted(&index).is_none() => {
                self.typer.builtin("array_slice", vec![value, again(&index)?, index], None)
            }
            _ => refuse!("a value of {} has no fields or items", type_name(&own)),
        }
    }
}

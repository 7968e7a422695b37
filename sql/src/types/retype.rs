//! Gives an `Expr` that a program has built the meaning that it would have as SQL text.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Between, Case, Cast, InList, Like, ScalarFunction, TryCast};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::{Typer, again};
use crate::functions::is_builtin;

impl Typer<'_> {
    pub(crate) fn retype(&self, expr: Expr) -> Result<Expr> {
        expr.transform_up(|expr| self.retype_node(expr).map(Transformed::yes)).data()
    }

    fn retype_node(&self, expr: Expr) -> Result<Expr> {
        let unless = |is_negated: bool, test: Expr| if is_negated { Expr::Not(test.into()) } else { test };
        let is_sql_type = |data_type| self.plain_type(data_type) == *data_type;
        Ok(match expr {
            Expr::Alias(alias) => *alias.expr,
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self.binary(*left, op, *right)?,
            Expr::Negative(operand) => self.negative(*operand)?,
            Expr::Not(operand) => Expr::Not(self.truth(*operand, "NOT")?.into()),
            Expr::Between(Between { expr, negated, low, high }) => unless(negated, self.between(*expr, *low, *high)?),
            Expr::InList(InList { expr, list, negated }) => unless(negated, self.is_in(*expr, list)?),
            Expr::Like(Like { negated, expr, pattern, escape_char, case_insensitive }) => {
                unless(negated, self.like(*expr, *pattern, escape_char.map(String::from), case_insensitive)?)
            }
            Expr::SimilarTo(Like { negated, expr, pattern, escape_char, .. }) => {
                unless(negated, self.similar_to(*expr, *pattern, escape_char.map(String::from))?)
            }
            Expr::Case(Case { expr: operand, when_then_expr, else_expr }) => {
                let branch = |(when, then): (Box<Expr>, Box<Expr>)| match &operand {
                    Some(operand) => Ok((self.compare(again(operand)?, Operator::Eq, *when)?, *then)),
                    None => Ok((*when, *then)),
                };
                self.case(when_then_expr.into_iter().map(branch).collect::<Result<_>>()?, else_expr.map(|otherwise| *otherwise))?
            }
            // A cast to a type that SQL lacks, or between a number and a time, keeps Arrow's meaning.
            Expr::Cast(Cast { ref expr, ref field }) => {
                let (from, to) = (self.type_of(expr)?, field.data_type());
                match is_sql_type(to) && super::convert::can_convert(&self.plain_type(&from), to) {
                    true => self.cast((**expr).clone(), to)?,
                    false => self.arrow_cast((**expr).clone(), to),
                }
            }
            Expr::TryCast(TryCast { expr, field }) if self.plain_type(field.data_type()) == *field.data_type() => {
                self.cast_or_null(*expr, field.data_type(), true)?
            }
            Expr::ScalarFunction(ScalarFunction { func, args }) if is_builtin(&func) => {
                self.builtin(func.name(), args, Some(&func))?
            }
            Expr::ScalarFunction(ScalarFunction { func, args }) => self.invoke(&func, args)?,
            other => other,
        })
    }

    pub(crate) fn binary(&self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        use Operator::*;
        let not = |test: Expr| Expr::Not(test.into());
        match operator {
            And => Ok(self.truth(left, "AND")?.and(self.truth(right, "AND")?)),
            Or => Ok(self.truth(left, "OR")?.or(self.truth(right, "OR")?)),
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => self.compare(left, operator, right),
            StringConcat => self.concatenate(left, right),
            LikeMatch | ILikeMatch => self.like(left, right, None, operator == ILikeMatch),
            NotLikeMatch | NotILikeMatch => self.like(left, right, None, operator == NotILikeMatch).map(not),
            RegexMatch | RegexIMatch => self.matches(left, right, operator == RegexIMatch),
            RegexNotMatch | RegexNotIMatch => self.matches(left, right, operator == RegexNotIMatch).map(not),
            AtArrow => self.builtin("array_has_all", vec![left, right], None),
            ArrowAt => self.builtin("array_has_all", vec![right, left], None),
            IntegerDivide => self.builtin("divide", vec![left, right], None),
            Arrow => self.builtin("json_extract", vec![left, right], None),
            LongArrow => self.builtin("json_extract_string", vec![left, right], None),
            _ => self.arithmetic(left, operator, right),
        }
    }
}

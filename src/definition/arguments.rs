//! What the builder's steps accept.

use datafusion::logical_expr::{Expr, SortExpr};

/// An expression: SQL text, or a DataFusion [`Expr`].
///
/// In SQL text a name matches whatever its letter case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expression(pub(super) Written);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Written {
    Sql(String),
    Expr(Box<Expr>),
}

impl Expression {
    pub(crate) fn to_sql(&self) -> crate::Result<String> {
        Ok(match &self.0 {
            Written::Sql(sql) => sql.clone(),
            Written::Expr(expr) => datafusion::sql::unparser::expr_to_sql(expr)?.to_string(),
        })
    }
}

impl From<&str> for Expression {
    fn from(sql: &str) -> Self {
        sql.to_owned().into()
    }
}

impl From<&String> for Expression {
    fn from(sql: &String) -> Self {
        sql.clone().into()
    }
}

impl From<String> for Expression {
    fn from(sql: String) -> Self {
        Self(Written::Sql(sql))
    }
}

impl From<Expr> for Expression {
    fn from(expr: Expr) -> Self {
        Self(Written::Expr(Box::new(expr)))
    }
}

/// A select list: SQL text such as `"id, a * b AS c"`, an [`Expr`], or an array or `Vec` of either.
#[derive(Clone, Debug)]
pub struct Expressions(pub(crate) Vec<Expression>);

/// Exact column names: one, an array, slice or `Vec` of them, or `()` for none.
#[derive(Clone, Debug)]
pub struct Names(pub(crate) Vec<String>);

/// A join's keys: a name that both sides have, a `(left, right)` pair, or an array or `Vec` of either.
///
/// A name that is no column's is read as `alias.column`.
#[derive(Clone, Debug)]
pub struct On(pub(crate) Vec<(String, String)>);

/// An order: SQL text such as `"price DESC NULLS LAST, id"`, an [`Expr`] or a [`SortExpr`], or an array or `Vec` of these.
///
/// Unless it says otherwise, NULL is above every value.
#[derive(Clone, Debug)]
pub struct OrderBy(pub(crate) Vec<Sort>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sort {
    Sql(String),
    Expr(Box<SortExpr>),
}

/// Lets a list be given as one item, or as any usual collection of them.
macro_rules! one_or_several {
    ($list:ident: $($one:ty),+ => $item:expr) => {
        $(impl From<$one> for $list {
            fn from(one: $one) -> Self {
                Self(vec![$item(one)])
            }
        })+

        impl<T: Into<Self>> From<Vec<T>> for $list {
            fn from(items: Vec<T>) -> Self {
                Self(items.into_iter().flat_map(|item| item.into().0).collect())
            }
        }

        impl<T: Into<Self>, const N: usize> From<[T; N]> for $list {
            fn from(items: [T; N]) -> Self {
                Vec::from(items).into()
            }
        }

        impl<T: Into<Self> + Clone> From<&[T]> for $list {
            fn from(items: &[T]) -> Self {
                items.to_vec().into()
            }
        }

        impl<T: Into<Self> + Clone> From<&Vec<T>> for $list {
            fn from(items: &Vec<T>) -> Self {
                items.clone().into()
            }
        }
    };
}

fn shared(name: impl Into<String>) -> (String, String) {
    let name = name.into();
    (name.clone(), name)
}

fn sort(sql: impl Into<String>) -> Sort {
    Sort::Sql(sql.into())
}

one_or_several!(Expressions: &str, &String, String, Expr => Expression::from);
one_or_several!(OrderBy: &str, &String, String => sort);
one_or_several!(Names: &str, &String, String => String::from);
one_or_several!(On: &str, &String, String => shared);

impl From<SortExpr> for OrderBy {
    fn from(sort: SortExpr) -> Self {
        Self(vec![Sort::Expr(Box::new(sort))])
    }
}

impl From<Expr> for OrderBy {
    fn from(expr: Expr) -> Self {
        expr.sort(true, false).into()
    }
}

impl From<()> for Names {
    fn from((): ()) -> Self {
        Self(vec![])
    }
}

impl<L: Into<String>, R: Into<String>> From<(L, R)> for On {
    fn from((left, right): (L, R)) -> Self {
        Self(vec![(left.into(), right.into())])
    }
}

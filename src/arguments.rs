//! What steps and options accept: expressions, conditions and lists of names, as their authors write them.

use datafusion::logical_expr::{Expr, SortExpr};
use derive_more::From;
use serde::{Deserialize, Serialize, Serializer};

/// An expression: SQL text, or a DataFusion [`Expr`].
///
/// In SQL text a name matches whatever its letter case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, From)]
#[from(&str, &String, String, Expr)]
pub struct Expression(pub(crate) ExpressionSource);

#[derive(Clone, Debug, PartialEq, Eq, Hash, From)]
pub(crate) enum ExpressionSource {
    #[from(&str, &String, String)]
    Sql(String),
    #[from(Expr)]
    Expr(Box<Expr>),
}

impl Expression {
    pub(crate) fn to_sql(&self) -> crate::Result<String> {
        Ok(match &self.0 {
            ExpressionSource::Sql(sql) => sql.clone(),
            ExpressionSource::Expr(expr) => datafusion::sql::unparser::expr_to_sql(expr)?.to_string(),
        })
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
/// A name that matches no column is read as `alias.column`.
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

/// What has to hold of a table: a predicate that is true, and so not NULL, of every row; or [`unique`] columns.
///
/// SQL text and an [`Expr`] convert into one. As text, `unique(a, b)` is the second kind.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WrittenCondition")]
pub struct Condition(Expression);

/// The condition that no two rows agree in all of these columns. NULL equals NULL here, as it does in a key.
pub fn unique(columns: impl Into<Names>) -> Condition {
    let is_plain =
        |name: &str| name.starts_with(char::is_lowercase) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let spell = |name: String| if is_plain(&name) { name } else { format!("\"{}\"", name.replace('"', "\"\"")) };
    format!("unique({})", Vec::from_iter(columns.into().0.into_iter().map(spell)).join(", ")).into()
}

impl From<&str> for Condition {
    fn from(sql: &str) -> Self {
        sql.to_owned().into()
    }
}

impl From<String> for Condition {
    fn from(sql: String) -> Self {
        Self(sql.trim().into())
    }
}

impl From<Expr> for Condition {
    fn from(predicate: Expr) -> Self {
        Self(predicate.into())
    }
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a condition, which is a predicate or unique with a list of columns")]
enum WrittenCondition {
    Text(String),
    Unique { unique: Vec<String> },
}

impl From<WrittenCondition> for Condition {
    fn from(written: WrittenCondition) -> Self {
        match written {
            WrittenCondition::Text(text) => text.into(),
            WrittenCondition::Unique { unique: columns } => unique(columns),
        }
    }
}

impl Serialize for Condition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_sql().map_err(serde::ser::Error::custom)?)
    }
}

impl Condition {
    pub(crate) fn texts(conditions: &[Self]) -> crate::Result<Vec<String>> {
        conditions.iter().map(|condition| condition.0.to_sql()).collect()
    }
}

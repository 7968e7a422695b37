//! What a trickle's author wrote, and how it becomes a DataFusion plan.
//!
//! Inside the plan every column has a name of its own, so no step can confuse two. A [`scope::Scope`] knows which of
//! them the author's names mean.

mod arguments;
mod compile;
mod expression;
mod fingerprint;
mod groups;
mod join;
mod ops;
mod ordered;
mod reference;
mod relation;
mod scope;
mod select;
mod sql;
mod step;
mod text;
mod union;

pub use arguments::{Expression, Expressions, Names, On, OrderBy};
pub(crate) use compile::Compiled;
#[cfg(feature = "cli")]
pub(crate) use expression::parse_type;
pub(crate) use expression::unique_columns;
pub(crate) use ops::Op;
pub(crate) use reference::{CHANGELOG, DROPLOG, Reference, pond_spelling};
pub(crate) use sql::{Action, Alteration, Parameter, Query, SqlWrite, spelling};
pub(crate) use step::{Definition, How, Source, Start, Step};

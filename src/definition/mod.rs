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
mod query;
mod reference;
mod relation;
mod scope;
mod select;
mod step;
mod text;
mod union;

pub use arguments::{Expression, Expressions, Names, On, OrderBy};
pub(crate) use compile::Compiled;
pub(crate) use ops::Op;
pub(crate) use query::{checked_key, plan_query, references, stamps};
pub(crate) use reference::{CHANGELOG, DROPLOG, Reference, pond_spelling};
pub(crate) use step::{Definition, How, Source, Start, Step};

//! What a trickle's author wrote, and how it becomes a DataFusion plan.
//!
//! Inside the plan every column has a unique name, so no step can confuse two. A [`scope::Scope`] maps the author's
//! names to those columns.

mod compile;
mod expression;
mod fingerprint;
mod groups;
mod join;
mod ops;
mod ordered;
mod outline;
mod query;
mod reference;
mod relation;
mod scope;
mod select;
mod sql_text;
mod step;
mod text;
mod union;

pub(crate) use compile::Compiled;
pub(crate) use ops::Op;
pub(crate) use query::{checked_key, references, stamps};
pub use reference::Reference;
pub(crate) use reference::{CHANGELOG, DROPLOG, pond_spelling};
use relation::Relation;
use scope::{Column, Name, Qualifier, Scope};
pub(crate) use sql_text::{MOST_INLINED, SqlText, check_size, named, narrowed, too_many_views};
pub(crate) use step::{Definition, How, Source, Start, Step};

//! How a stored table or view is made, for a tool to show.

use super::Catchment;
use crate::builder::Trickle;
use crate::definition::{Definition, Reference, Start};
use crate::error::Result;
use crate::pond::Pond;
use crate::storage::Recipe;

/// From [`Catchment::derivation`]. Both are `None` for a table that is written directly.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Derivation {
    /// Its query, if it is a view or a model, or a trickle that is one query.
    pub sql: Option<String>,
    /// Its operators as [`explain`](crate::Trickle::explain) gives them, or why they cannot be planned now.
    pub operators: Option<Result<String>>,
}

pub(super) async fn derivation(Catchment { engine, runner, .. }: &Catchment, reference: &str) -> Result<Derivation> {
    let (pond, name) = Reference::qualified(reference)?;
    let state = engine.catalog.served(&pond).await?.0.latest().await?;
    let stored = state.views.get(&name).map(|view| view.sql.clone());
    let Some(Recipe { steps: Some(steps), inputs }) = state.recipes.get(&name).map(|recipe| &**recipe) else {
        return Ok(Derivation { sql: stored, operators: None });
    };
    let definition = Definition::from_json(steps)?;
    let whole = match &definition {
        Definition { start: Start::Sql(text), steps } if steps.is_empty() => Some(text.sql.clone()),
        _ => None,
    };
    let explain = async {
        let run = runner.look(&pond).await?;
        for (origin, address) in inputs {
            address.iter().try_for_each(|address| engine.mount(run.outside(), &origin.pond, address))?;
        }
        Trickle::of(Some(Pond::new(&run)), definition).explain().await
    };
    Ok(Derivation { sql: stored.or(whole), operators: Some(Box::pin(explain).await) })
}

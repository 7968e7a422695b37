//! Steps with a contract.

use std::sync::Arc;

use super::Node;
use crate::arguments::Condition;
use crate::builder::Trickle;
use crate::error::Result;

type Steps = Arc<dyn Fn(&[Trickle]) -> Trickle + Send + Sync>;

/// The [steps](Trickle) from some inputs to one result, with the conditions required of the inputs and ensured of the result.
///
/// ```
/// use millpond::{Transform, unique};
///
/// let paid = Transform::new("paid", |orders| orders.filter("amount > 10"))
///     .requires(["amount >= 0".into(), unique("id")])
///     .ensures(["amount > 10".into(), unique("id")]);
/// let named = Transform::over("named", ["o", "c"], |[o, c]| o.join(c, "customer").select("o.id, c.name"))
///     .requires_of("c", [unique("customer")]);
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Transform({name:?}, {inputs:?})")]
#[must_use = "a transform does nothing until a node is piped into it"]
pub struct Transform {
    pub(super) name: String,
    pub(super) inputs: Vec<String>,
    pub(super) steps: Steps,
    /// Each with the name of its input.
    pub(super) requires: Vec<(String, Condition)>,
    pub(super) ensures: Vec<Condition>,
    pub(super) must_prove: bool,
    pub(super) revision: Option<String>,
}

impl Transform {
    /// A transform of one input, whose alias is `input`.
    pub fn new(name: impl Into<String>, steps: impl Fn(Trickle) -> Trickle + Send + Sync + 'static) -> Self {
        Self::over(name, ["input"], move |[rows]| steps(rows))
    }

    /// A transform of several inputs, whose names are their aliases too. [`apply`](Self::apply) takes them in this order.
    pub fn over<const N: usize>(
        name: impl Into<String>,
        inputs: [&str; N],
        steps: impl Fn([Trickle; N]) -> Trickle + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            inputs: inputs.map(str::to_owned).into(),
            steps: Arc::new(move |inputs| steps(std::array::from_fn(|at| inputs[at].clone()))),
            requires: vec![],
            ensures: vec![],
            must_prove: false,
            revision: None,
        }
    }

    /// Adds conditions on its first input.
    pub fn requires(self, conditions: impl IntoIterator<Item = Condition>) -> Self {
        let first = self.inputs.first().cloned().unwrap_or_default();
        self.requires_of(&first, conditions)
    }

    /// Adds conditions on the input of this name.
    pub fn requires_of(mut self, input: &str, conditions: impl IntoIterator<Item = Condition>) -> Self {
        self.requires.extend(conditions.into_iter().map(|condition| (input.to_owned(), condition)));
        self
    }

    /// Adds conditions on its result.
    pub fn ensures(mut self, conditions: impl IntoIterator<Item = Condition>) -> Self {
        self.ensures.extend(conditions);
        self
    }

    /// Makes an unproved condition an error at `pipe`. Conditions required of a source can only be checked, and are exempt.
    pub fn must_prove(self) -> Self {
        Self { must_prove: true, ..self }
    }

    /// Adds a tag to the definition, as a view's [`revision`](crate::Merge::revision) does.
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }

    /// The node that it makes of these inputs. It fails as [`Node::pipe`] does, or if given the wrong number of inputs.
    pub fn apply<const N: usize>(&self, inputs: [&Node; N]) -> Result<Node> {
        Node::piped(self, &inputs)
    }
}

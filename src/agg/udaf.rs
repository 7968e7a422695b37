//! A metric as a DataFusion aggregate function, which is how a recompute runs it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature, Volatility, lit,
};

use super::typed::Typed;
use super::{Fold, Groups, Metric};

#[derive(Clone, Debug)]
pub(crate) struct Udaf {
    name: String,
    detail: String,
    types: Vec<DataType>,
    signature: Signature,
    pub(crate) fold: Arc<dyn Fold>,
    /// Whether the result is the state, to be stored, instead of the finished value.
    gives_state: bool,
    /// Whether the one argument is a partial state to merge, instead of the metric's columns.
    takes_states: bool,
}

impl Udaf {
    pub(crate) fn new(metric: &Metric, types: Vec<DataType>) -> crate::Result<Self> {
        let suffix = if metric.is_population { "_population" } else { "" };
        Ok(Self::of(&format!("{}{suffix}", metric.kind()), "", types.clone(), metric.bind(&types)?))
    }

    /// `detail` is whatever else sets the fold apart from another of its kind and types.
    pub(super) fn of(kind: &str, detail: &str, types: Vec<DataType>, fold: Arc<dyn Fold>) -> Self {
        let signature = Signature::any(types.len().max(1), Volatility::Immutable);
        Self {
            name: format!("millpond_{kind}"),
            detail: detail.to_owned(),
            signature,
            types,
            fold,
            gives_state: false,
            takes_states: false,
        }
    }

    pub(crate) fn typed_as(self, result: &DataType) -> Self {
        match self.fold.output_type() == *result {
            true => self,
            false => Self { fold: Arc::new(Typed(self.fold, result.clone())), detail: result.to_string(), ..self },
        }
    }

    /// The metric's name in [`agg`](crate::agg).
    pub(crate) fn kind(&self) -> &str {
        self.name.trim_start_matches("millpond_")
    }

    /// The same metric, except that a count of rows becomes a count of a column that is true or NULL.
    pub(crate) fn skipping_nulls(&self) -> crate::Result<Self> {
        if self.arity() > 0 { Ok(self.clone()) } else { Self::new(&super::counts::count_of(""), vec![DataType::Boolean]) }
    }

    pub(crate) fn giving_state(&self) -> Self {
        Self { name: format!("{}_state", self.name), gives_state: true, ..self.clone() }
    }

    /// The form of the metric that merges partial states into one state.
    pub(crate) fn merging_states(&self) -> Self {
        let (name, signature) = (format!("{}_merged", self.name), Signature::any(1, Volatility::Immutable));
        Self { name, signature, takes_states: true, ..self.giving_state() }
    }

    pub(crate) fn call(self, arguments: Vec<Expr>) -> Expr {
        // DataFusion has no aggregate without an argument.
        AggregateUDF::from(self).call(if arguments.is_empty() { vec![lit(true)] } else { arguments })
    }

    /// How many of a call's arguments the fold reads.
    pub(crate) fn arity(&self) -> usize {
        self.types.len()
    }

    fn folding(&self) -> Result<Folding> {
        Ok(Folding { udaf: self.clone(), groups: self.fold.groups()?, len: 0 })
    }
}

millpond_sql::identified_by!(Udaf: name, detail, types);

impl AggregateUDFImpl for Udaf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.gives_state { self.fold.state_type() } else { self.fold.output_type() })
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[state]", args.name), self.fold.state_type(), true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return internal_err!("{} was not given each value only once", self.name);
        }
        let mut one_group = self.folding()?;
        one_group.grow(1);
        Ok(Box::new(one_group))
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.folding()?))
    }
}

#[derive(Debug)]
struct Folding {
    udaf: Udaf,
    groups: Box<dyn Groups>,
    len: usize,
}

impl Folding {
    fn grow(&mut self, len: usize) {
        self.len = self.len.max(len);
        self.groups.grow(len);
    }

    fn emit(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let len = if let EmitTo::First(len) = emit_to { len } else { self.len };
        self.len -= len;
        Ok(self.groups.emit(len)?)
    }

    fn result(&self, states: ArrayRef) -> Result<ArrayRef> {
        Ok(if self.udaf.gives_state { states } else { self.udaf.fold.finish(&states)? })
    }

    /// Returns the only group's state without consuming it, as `Accumulator` requires.
    fn peek(&mut self) -> Result<ArrayRef> {
        let state = self.emit(EmitTo::All)?;
        GroupsAccumulator::merge_batch(self, std::slice::from_ref(&state), &[0], 1)?;
        Ok(state)
    }
}

impl GroupsAccumulator for Folding {
    fn update_batch(&mut self, values: &[ArrayRef], groups: &[usize], keep: Option<&BooleanArray>, len: usize) -> Result<()> {
        if self.udaf.takes_states {
            return GroupsAccumulator::merge_batch(self, values, groups, len);
        }
        self.grow(len);
        let Some(keep) = keep else { return Ok(self.groups.update(values, groups, None)?) };
        let values = values.iter().map(|values| filter(values, keep)).collect::<Result<Vec<_>, _>>()?;
        let groups: Vec<_> = groups.iter().zip(keep).filter(|(_, keep)| *keep == Some(true)).map(|(&group, _)| group).collect();
        Ok(self.groups.update(&values, &groups, None)?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], len: usize) -> Result<()> {
        self.grow(len);
        Ok(self.groups.merge(&states[0], groups)?)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let states = self.emit(emit_to)?;
        self.result(states)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.emit(emit_to)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], keep: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut each_alone, len) = (self.udaf.folding()?, values[0].len());
        GroupsAccumulator::update_batch(&mut each_alone, values, &(0..len).collect::<Vec<_>>(), keep, len)?;
        GroupsAccumulator::state(&mut each_alone, EmitTo::All)
    }

    fn size(&self) -> usize {
        self.groups.size()
    }
}

impl Accumulator for Folding {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let state = self.peek()?;
        ScalarValue::try_from_array(&self.result(state)?, 0)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        Ok(self.groups.update(values, &vec![0; values[0].len()], Some(&vec![-1; values[0].len()]))?)
    }

    fn supports_retract_batch(&self) -> bool {
        !self.udaf.fold.goes_stale()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.peek()?, 0)?])
    }

    fn size(&self) -> usize {
        self.groups.size()
    }
}

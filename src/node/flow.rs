//! Compiles piped transforms into one trickle, and the conditions that are left to check.
//!
//! Conditions are checked on tables. So where one between two transforms is not proved, the rows there get a table of their own.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::Transform;
use crate::arguments::{Condition, unique};
use crate::builder::{Trickle, verdict};
use crate::condition::Proof;
use crate::definition::{Compiled, Definition, Reference, Source, Start};
use crate::error::{Result, error, fail};
use crate::run::Engine;
use crate::storage::Layout;
use crate::task::with_ample_stack;

/// The source under which a node's pond finds the tables that it reads.
pub(super) const INPUTS: &str = "_input";

/// Each condition, and whether it is proved.
pub(super) type Verdicts = BTreeMap<String, bool>;

/// A table that a flow reads: a source, or a stored node.
#[derive(Clone)]
pub(super) struct Feed {
    pub(super) schema: SchemaRef,
    /// A condition that is not proved has to be checked before the table is read.
    pub(super) conditions: Verdicts,
    is_source: bool,
}

/// A compiled trickle that can be stored as a table.
#[derive(Clone)]
pub(super) struct FlowTable {
    pub(super) name: String,
    pub(super) rows: Trickle,
    pub(super) compiled: Arc<Compiled>,
    pub(super) key: Option<Vec<String>>,
    pub(super) conditions: Verdicts,
    pub(super) revisions: Vec<String>,
}

/// The tables that a trickle reads.
#[derive(Clone, Default)]
pub(super) struct Tables {
    pub(super) feeds: BTreeMap<String, Feed>,
    /// The intermediate tables, each after those that it reads.
    pub(super) stages: Vec<FlowTable>,
}

#[derive(Clone)]
pub(super) struct Flow {
    pub(super) tables: Tables,
    pub(super) last: FlowTable,
    /// For `explain`: a line for each condition of each transform.
    account: Vec<String>,
}

pub(super) fn table_name(pond: Option<&str>, table: &str) -> String {
    Reference { pond: pond.map(str::to_owned), table: table.to_owned() }.to_string()
}

fn scan(pond: Option<&str>, table: &str) -> Trickle {
    Trickle::of(None, Definition { start: Start::Table(table_name(pond, table)), steps: vec![] })
}

/// Merges two sets of verdicts on one table. A condition that either has to check is checked, and then holds for both.
fn unite(own: &mut Verdicts, other: &Verdicts) {
    other.iter().for_each(|(text, is_proved)| *own.entry(text.clone()).or_insert(true) &= is_proved);
}

impl Tables {
    fn absorb(&mut self, other: &Self) {
        for (name, feed) in &other.feeds {
            unite(&mut self.feeds.entry(name.clone()).or_insert(feed.clone()).conditions, &feed.conditions);
        }
        other.stages.iter().for_each(|stage| self.store(stage));
    }

    fn store(&mut self, stage: &FlowTable) {
        match self.stages.iter_mut().find(|other| other.name == stage.name) {
            Some(other) => unite(&mut other.conditions, &stage.conditions),
            None => self.stages.push(stage.clone()),
        }
    }

    /// The name, the columns and the conditions of each table that `rows` reads.
    fn read_by(&self, engine: &Engine, rows: &Trickle) -> Result<Vec<(String, &SchemaRef, &Verdicts)>> {
        let find = |Source { name, .. }: Source| {
            let feed = self
                .feeds
                .get(&name.table)
                .filter(|_| name.pond.as_deref() == Some(INPUTS))
                .map(|feed| (&feed.schema, &feed.conditions));
            let stage = self
                .stages
                .iter()
                .find(|stage| stage.name == name.table)
                .map(|stage| (&stage.compiled.schema, &stage.conditions));
            let (schema, conditions) =
                feed.or(stage).ok_or_else(|| error!(Plan, "it reads {name}, which is not one of its inputs"))?;
            Ok((name.table, schema, conditions))
        };
        rows.definition.sources(&engine.session)?.into_iter().map(find).collect()
    }

    fn stage(&self, engine: &Engine, name: &str, rows: Trickle, conditions: &[String]) -> Result<FlowTable> {
        let inputs = self.read_by(engine, &rows)?.into_iter();
        let inputs = Vec::from_iter(inputs.map(|(name, schema, _)| (name, Layout::unstored(schema))));
        let compiled = Arc::new(with_ample_stack(|| rows.definition.compile(&engine.session, false, &inputs, (engine.clock)()))?);
        let mut stage =
            FlowTable { name: name.to_owned(), rows, compiled, key: None, conditions: Verdicts::new(), revisions: vec![] };
        let Proof { is_proved, key } = self.prove(engine, &stage, conditions)?;
        stage.key = key.map(|key| key.into_iter().map(|column| stage.compiled.schema.field(column).name().clone()).collect());
        Ok(FlowTable { conditions: conditions.iter().cloned().zip(is_proved).collect(), ..stage })
    }

    fn prove(&self, engine: &Engine, stage: &FlowTable, conditions: &[String]) -> Result<Proof> {
        let given = self
            .read_by(engine, &stage.rows)?
            .into_iter()
            .map(|(_, schema, known)| engine.bind(&Vec::from_iter(known.keys().cloned()), schema));
        Ok(Proof::new(&stage.compiled, &given.collect::<Result<Vec<_>>>()?, &engine.bind(conditions, &stage.compiled.schema)?))
    }
}

impl Flow {
    /// The flow that scans one table. `known` is `None` for a source, and the guaranteed conditions for a stored node.
    pub(super) fn table(engine: &Engine, name: &str, schema: SchemaRef, known: Option<Vec<String>>) -> Result<Self> {
        let (is_source, conditions) = (known.is_none(), known.into_iter().flatten().map(|text| (text, true)).collect());
        let tables = Tables { feeds: [(name.to_owned(), Feed { schema, conditions, is_source })].into(), stages: vec![] };
        Ok(Self { last: tables.stage(engine, name, scan(Some(INPUTS), name), &[])?, tables, account: vec![] })
    }

    /// The conditions that hold of the flow's rows once they are stored.
    pub(super) fn guarantees(&self) -> Result<Vec<String>> {
        let key = Vec::from_iter(self.last.key.iter().filter(|key| !key.is_empty()).map(|key| unique(key.clone())));
        Ok(self.last.conditions.keys().cloned().chain(Condition::texts(&key)?).collect())
    }

    pub(super) fn piped(engine: &Engine, transform: &Transform, inputs: &[Arc<Self>]) -> Result<Self> {
        let (mut tables, mut account, mut operands, mut revisions) =
            (Tables::default(), Vec::<String>::new(), Vec::new(), Vec::new());
        if let Some((input, _)) = transform.requires.iter().find(|(input, _)| !transform.inputs.contains(input)) {
            fail!(Plan, "it requires something of {input}, but its inputs are {}", transform.inputs.join(", "));
        }
        for (name, input) in transform.inputs.iter().zip(inputs) {
            let required =
                Vec::from_iter(transform.requires.iter().filter(|(of, _)| of == name).map(|(_, condition)| condition.clone()));
            let (met, verdicts) =
                input.meeting(engine, &Condition::texts(&required)?).map_err(|error| error.within(&input.last.name))?;
            let is_source = input.feed().is_some_and(|feed| feed.is_source);
            account.extend(Vec::from_iter(input.account.iter().filter(|line| !account.contains(line)).cloned()));
            account.extend(transform.account(&format!("requires of {}", input.last.name), &verdicts, is_source)?);
            tables.absorb(&met.tables);
            revisions.extend(met.last.revisions);
            operands.push(met.last.rows.piped(name));
        }
        let last = tables.stage(engine, &transform.name, (transform.steps)(&operands), &Condition::texts(&transform.ensures)?)?;
        account.extend(transform.account("ensures", &last.conditions, false)?);
        revisions.extend(transform.revision.clone());
        Ok(Self { tables, last: FlowTable { revisions, ..last }, account })
    }

    /// The table that the flow scans, if it has no steps.
    fn feed(&self) -> Option<&Feed> {
        self.tables.feeds.get(&self.last.name).filter(|_| self.last.rows.definition.steps.is_empty())
    }

    /// The same rows with their own and the `required` conditions enforced, through an intermediate table if need be.
    fn meeting(&self, engine: &Engine, required: &[String]) -> Result<(Self, Verdicts)> {
        let (mut flow, name) = (self.clone(), &self.last.name);
        let mut verdicts: Verdicts =
            required.iter().cloned().zip(self.tables.prove(engine, &self.last, required)?.is_proved).collect();
        if let (Some(_), Some(feed)) = (self.feed(), flow.tables.feeds.get_mut(name)) {
            unite(&mut feed.conditions, &verdicts);
        } else if self.last.conditions.values().chain(verdicts.values()).any(|is_proved| !is_proved) {
            let mut stored = FlowTable { name: format!("{name}-{}", &self.last.compiled.fingerprint[..8]), ..self.last.clone() };
            flow.tables.store(&stored);
            flow.last = flow.tables.stage(engine, name, scan(None, &stored.name), required)?;
            verdicts.iter_mut().for_each(|(text, is_proved)| *is_proved |= flow.last.conditions[text]);
            stored.conditions = verdicts.clone().into_iter().chain(stored.conditions).collect();
            flow.tables.store(&stored);
        }
        Ok((flow, verdicts))
    }

    /// Differs whenever a refresh would do something else.
    pub(super) fn id(&self) -> String {
        let stages = self
            .tables
            .stages
            .iter()
            .chain([&self.last])
            .map(|stage| (&stage.compiled.fingerprint, &stage.conditions, &stage.revisions));
        let parts =
            serde_json::json!([Vec::from_iter(stages), Vec::from_iter(self.tables.feeds.values().map(|feed| &feed.conditions))]);
        blake3::hash(parts.to_string().as_bytes()).to_hex()[..16].to_owned()
    }

    pub(super) fn explain(&self, engine: &Engine) -> Result<String> {
        let mut text = String::new();
        for stage in self.tables.stages.iter().chain([&self.last]) {
            let inputs = Vec::from_iter(self.tables.read_by(engine, &stage.rows)?.into_iter().map(|(name, ..)| name));
            text += &format!("{}:\n{}", stage.name, stage.compiled.explain(&inputs));
        }
        Ok(text + &self.account.concat())
    }
}

impl Transform {
    fn account(&self, role: &str, verdicts: &Verdicts, is_exempt: bool) -> Result<Vec<String>> {
        if let Some((text, _)) = verdicts.iter().find(|(_, is_proved)| self.must_prove && !is_exempt && !**is_proved) {
            fail!(Plan, "what it {role}, {text}, must be proved, but does not follow from the steps and conditions before it");
        }
        Ok(verdicts.iter().map(|(text, is_proved)| verdict(&format!("{} {role}", self.name), text, *is_proved)).collect())
    }
}

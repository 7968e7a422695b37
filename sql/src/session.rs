//! DataFusion, set up with these rules in place of its own.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::context::ExecutionProps;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::prelude::SessionConfig;

use crate::optimise::{Effort, Optimise};
use crate::physical::{Planner, rules};
use crate::rewrite::Corrections;
use crate::room::Room;

/// The caller's configuration, but for the settings that the dialect relies on. `last` is a further rewrite of every plan.
pub fn new_session(
    mut config: SessionConfig,
    runtime: Arc<RuntimeEnv>,
    last: Option<Arc<dyn AnalyzerRule + Send + Sync>>,
) -> SessionState {
    let options = config.options_mut();
    // A function is given the options of the session's execution properties, and not those of its configuration.
    let mut for_functions = ConfigOptions::default();
    if let MemoryLimit::Finite(batch) = runtime.memory_pool.memory_limit() {
        [&mut *options, &mut for_functions].into_iter().for_each(|options| options.extensions.insert(Room { batch }));
    }
    // DataFusion's planner only names the columns that have no alias.
    options.sql_parser.enable_ident_normalization = false;
    // A padded column can be NULL where the plan says otherwise.
    options.execution.skip_physical_aggregate_schema_check = true;
    options.optimizer.max_passes = 1;
    options.optimizer.skip_failed_rules = false;
    // The first two are for the steps that a program adds to a query's `DataFrame`.
    let analyzer: [Arc<dyn AnalyzerRule + Send + Sync>; 3] =
        [Arc::new(ResolveGroupingFunction::new()), Arc::new(TypeCoercion::new()), Arc::new(Corrections)];
    let mut builder = SessionStateBuilder::new_with_default_features();
    *builder.analyzer() = Some(datafusion::optimizer::Analyzer::with_rules(analyzer.into_iter().chain(last).collect()));
    builder
        .with_execution_props(ExecutionProps { config_options: Some(for_functions.into()), ..ExecutionProps::new() })
        .with_config(config)
        .with_runtime_env(runtime)
        .with_query_planner(Arc::new(Planner(Effort::Full)))
        .with_optimizer_rules(vec![Arc::new(Optimise)])
        .with_physical_optimizer_rules(rules(Effort::Full))
        .build()
}

/// A session that does no more to DataFusion's operators than they need to run.
pub fn plain_session(session: &SessionState) -> SessionState {
    SessionStateBuilder::new_from_existing(session.clone())
        .with_query_planner(Arc::new(Planner(Effort::Least)))
        .with_physical_optimizer_rules(rules(Effort::Least))
        .build()
}

//! What a statement is given besides its parameters: tables, functions, and the ponds in which its bare names are looked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::ScalarUDF;

use crate::definition::Reference;

#[derive(Clone, Default)]
pub(crate) struct Bound {
    /// By `table` or `pond.table`, in lowercase.
    pub(crate) tables: BTreeMap<String, Arc<dyn TableProvider>>,
    pub(crate) functions: Vec<Arc<ScalarUDF>>,
    pub(crate) search_path: Vec<String>,
}

impl Bound {
    pub(super) fn table(&self, written: &Reference) -> Option<Arc<dyn TableProvider>> {
        (!self.tables.is_empty()).then(|| self.tables.get(&written.to_string().to_lowercase()).cloned()).flatten()
    }

    /// A view outlives its statement, so it can use only what is stored.
    pub(super) fn for_a_view(&self) -> Arc<Self> {
        Arc::new(Self { search_path: self.search_path.clone(), ..Self::default() })
    }
}

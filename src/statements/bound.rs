//! What a statement is given besides its parameters: tables, functions, and the ponds in which its bare names are looked for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::ScalarUDF;

use crate::definition::Reference;
use crate::error::Result;
use crate::storage::{KeyColumns, Keys, OutsideAddress, ViewSource, outside_url};

/// The name of the one table of a source that goes by its URL.
const OUTSIDE_TABLE: &str = "delta";

#[derive(Clone, Default)]
pub(crate) struct Bound {
    /// By `table` or `pond.table`, in lowercase.
    pub(crate) tables: BTreeMap<String, Arc<dyn TableProvider>>,
    /// Outside Delta tables, by the same kind of name.
    pub(crate) outside: BTreeMap<String, (PathBuf, Vec<String>)>,
    pub(crate) functions: Vec<Arc<ScalarUDF>>,
    pub(crate) search_path: Vec<String>,
    pub(crate) may_break_views: bool,
}

impl Bound {
    pub(super) fn table(&self, written: &Reference) -> Option<Arc<dyn TableProvider>> {
        (!self.tables.is_empty()).then(|| self.tables.get(&written.to_string().to_lowercase()).cloned()).flatten()
    }

    /// The outside table that a name means, if any, with its columns left to be filled in.
    pub(super) fn outside(&self, written: &Reference) -> Result<Option<ViewSource>> {
        let Some((address, pk)) = self.outside.get(&written.to_string().to_lowercase()) else { return Ok(None) };
        let keys = (!pk.is_empty()).then(|| Keys::OfTheTable(KeyColumns::Several(pk.clone())));
        let address = OutsideAddress { url: outside_url(address, Path::new("."))?, keys };
        let (pond, table) = (Some(address.url.clone()), OUTSIDE_TABLE.to_owned());
        Ok(Some(ViewSource { pond, table, columns: vec![], outside: Some(address) }))
    }

    /// A view outlives its statement, so it can use only what is stored.
    pub(super) fn for_a_view(&self) -> Arc<Self> {
        Arc::new(Self { search_path: self.search_path.clone(), outside: self.outside.clone(), ..Self::default() })
    }
}

//! The step that puts two trickles' rows together, matching their columns by name.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{LogicalPlan, Union, cast};
use millpond_sql::common_type;

use super::{Name, Relation};
use crate::error::{Result, error, fail};
use crate::storage::stored_type;

impl Relation<'_> {
    pub(super) fn union_all(self, other: Self) -> Result<Self> {
        let (mut ours, mut theirs, mut matched) = (Vec::new(), Vec::new(), Vec::new());
        let plain = |own: &DataType| stored_type(own).unwrap_or_else(|_| own.clone());
        for own in self.scope.visible() {
            let found = other.scope.find(None, Name::loose(&own.name))?;
            let found = found.ok_or_else(|| other.scope.unknown(&own.name).within("in the other rows"))?;
            let types = [self.type_of(own)?, other.type_of(found)?];
            // Text mixes with no other type, or a cast would silently parse text or print numbers.
            let is_alike = types[0].is_string() == types[1].is_string() || types.iter().any(|data_type| data_type.is_null());
            let common = common_type(&plain(&types[0]), &plain(&types[1])).filter(|_| is_alike);
            let common =
                common.ok_or_else(|| error!(Plan, "{} is {} here, and {} in the other rows", own.name, types[0], types[1]))?;
            let column = self.new_column(&own.name, own.qualifiers.clone());
            ours.push((column.clone(), self.checked(cast(own.expr(), common.clone()))?));
            theirs.push((column, other.checked(cast(found.expr(), common))?));
            if matched.contains(&&found.id) {
                fail!(Plan, "two columns are called {}; choose or rename them with select", own.name);
            }
            matched.push(&found.id);
        }
        if let Some(extra) = other.scope.visible().find(|column| !matched.contains(&&column.id)) {
            fail!(Plan, "only the other rows have the column {}; both need the same names", extra.name);
        }
        let (mut rows, other) = (self.project(ours)?, other.project(theirs)?);
        rows.plan = LogicalPlan::Union(Union::try_new_with_loose_types(vec![rows.plan.into(), other.plan.into()])?);
        (rows.scope.keys, rows.scope.tables) = (vec![], rows.scope.tables + other.scope.tables);
        Ok(rows)
    }
}

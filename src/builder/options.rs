//! The options that every write and terminal takes.

/// Adds them to a type, given the path to its [`Choices`](crate::run::Choices).
macro_rules! table_options {
    ($($choices:ident).+) => {
        /// Orders the rows of each data file, so that a filter on any of these columns skips most of it.
        ///
        /// Two or more are interleaved along a Hilbert curve over their ranks. Changing them rewrites the table's files,
        /// which its readers do not see as a change.
        pub fn cluster_by(mut self, columns: impl Into<$crate::Names>) -> Self {
            self.$($choices).+.cluster_by = Some(columns.into().0);
            self
        }

        /// `false` makes [`cluster_by`](Self::cluster_by) a plain sort, which favours its first column.
        pub fn interleave(mut self, is_on: bool) -> Self {
            self.$($choices).+.interleave = Some(is_on);
            self
        }

        /// How many bits of each column's rank [`cluster_by`](Self::cluster_by) interleaves. The default is 16.
        pub fn cluster_bits(mut self, bits: u32) -> Self {
            self.$($choices).+.cluster_bits = Some(bits);
            self
        }

        /// Makes these integer, date, text or boolean columns the Delta table's partition columns.
        ///
        /// Changing them rewrites the table, and its readers start again.
        pub fn partition_by(mut self, columns: impl Into<$crate::Names>) -> Self {
            self.$($choices).+.partition_by = Some(columns.into().0);
            self
        }

        /// Replaces the table's metadata, which Delta's readers see among its properties.
        pub fn metadata(mut self, entries: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
            self.$($choices).+.metadata = Some(entries.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
            self
        }

        /// Keeps a merge table free of deletion vectors, for readers that lack them. A change then rewrites each file that
        /// loses a row.
        ///
        /// A table that had them moves to a new folder, and its readers start again.
        pub fn copy_on_write(mut self) -> Self {
            self.$($choices).+.copy_on_write = Some(true);
            self
        }

        /// States all of the table's [conditions](crate::Condition), which it remembers. A write that would break one is a `data`
        /// error with the count and a few of the rows.
        ///
        /// One that is not proved is checked on the rows that each write adds, and on the whole table when it is first stated.
        pub fn ensures(mut self, conditions: impl IntoIterator<Item = $crate::Condition>) -> Self {
            self.$($choices).+.conditions.get_or_insert_default().extend(conditions);
            self
        }

        /// Keeps other ponds from reading the table.
        pub fn private(mut self) -> Self {
            self.$($choices).+.private = Some(true);
            self
        }

        /// Keeps history for this long, counted back from each write.
        ///
        /// An append table loses its older rows. A merge table loses only its older changes, so a reader that is further
        /// behind recomputes.
        pub fn retain_t(mut self, span: std::time::Duration) -> Self {
            self.$($choices).+.retain_t = Some(span);
            self
        }

        /// As [`retain_t`](Self::retain_t), for the last `runs` runs that changed the table.
        pub fn retain_n(mut self, runs: u64) -> Self {
            self.$($choices).+.retain_n = Some(runs);
            self
        }

        /// Forgets the options that the table remembers from earlier writes, other than its key.
        pub fn reset_options(mut self) -> Self {
            self.$($choices).+.reset_options = true;
            self
        }

        /// The columns that are unique. NULL equals NULL in a key. The table remembers them, as it does each option here.
        pub fn pk(mut self, columns: impl Into<$crate::Names>) -> Self {
            self.$($choices).+.key = $crate::run::KeyChoice::Columns(columns.into().0);
            self
        }

        /// Makes the table a bag of rows, in which duplicates count.
        pub fn keyless(mut self) -> Self {
            self.$($choices).+.key = $crate::run::KeyChoice::Keyless;
            self
        }
    };
}

pub(crate) use table_options;

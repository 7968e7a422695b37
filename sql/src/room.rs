//! How much memory the values that a function makes for one batch may take.

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};

extensions_options! {
    pub(crate) struct Room {
        /// In bytes.
        pub batch: usize, default = usize::MAX
    }
}

impl ConfigExtension for Room {
    const PREFIX: &'static str = "millpond";
}

impl Room {
    pub(crate) fn of(options: &ConfigOptions) -> usize {
        options.extensions.get::<Self>().map_or(usize::MAX, |room| room.batch)
    }
}

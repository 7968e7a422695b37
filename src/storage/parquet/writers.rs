//! Dates and timestamps in other programs' Parquet files, as their writers meant them.
//!
//! Spark before version 3, and later ones in their `LEGACY` mode, count days in the Julian calendar up to October 1582. They also
//! take a zone's offsets before 1900 from other rules than everybody else does.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use chrono::NaiveDate;
use datafusion::datasource::file_format::parquet::Int96Coercer;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::file::metadata::ParquetMetaData;

use crate::error::{Result, error, fail};
use crate::zset::{cast_strictly, map_leaves};

/// The days since 1970 of 1582-10-15, and of 1900-01-01.
const FIRST_GREGORIAN: i64 = -141_427;
const FIRST_AGREED: i64 = -25_567;

/// Reads INT96 as microseconds. It would otherwise be nanoseconds, which end in the year 2262.
pub(crate) fn with_int96_whole(footer: ArrowReaderMetadata) -> parquet::errors::Result<ArrowReaderMetadata> {
    match Int96Coercer::new(footer.parquet_schema(), footer.schema(), &TimeUnit::Microsecond).coerce() {
        Some(schema) => {
            ArrowReaderMetadata::try_new(footer.metadata().clone(), ArrowReaderOptions::new().with_schema(schema.into()))
        }
        None => Ok(footer),
    }
}

/// Which of a file's values are in Spark's legacy calendar.
#[derive(Clone, Copy)]
pub(crate) struct LegacyCalendar {
    dates: bool,
    int96: bool,
    is_utc: bool,
}

impl LegacyCalendar {
    pub(crate) fn of(metadata: &ParquetMetaData) -> Option<Self> {
        let (entries, columns) =
            (metadata.file_metadata().key_value_metadata()?, metadata.file_metadata().schema_descr().columns());
        let spark = |name: &str| {
            let entry = entries.iter().find(|entry| entry.key.strip_prefix("org.apache.spark.") == Some(name))?;
            Some(entry.value.as_deref().unwrap_or_default())
        };
        // The oldest versions do not say which they are.
        let version = spark("version").or(spark("sql.parquet.row.metadata").map(|_| "1.0"))?;
        let version = Vec::from_iter(version.split('.').map_while(|part| part.parse::<u32>().ok()));
        let is_legacy = |until: [u32; 2], flag: &str| version[..] < until[..] || spark(flag).is_some();
        let has_int96 = columns.iter().any(|column| column.physical_type() == Type::INT96);
        let (dates, int96) = (is_legacy([3, 0], "legacyDateTime"), has_int96 && is_legacy([3, 1], "legacyINT96"));
        let is_utc = matches!(spark("timeZone"), Some("UTC" | "Etc/UTC" | "GMT" | "Z" | "+00:00"));
        (dates || int96).then_some(Self { dates, int96, is_utc })
    }

    /// The values as Spark reads them back.
    pub(crate) fn rebased(self, values: &ArrayRef) -> Result<ArrayRef> {
        map_leaves(values, &|leaf| match leaf.data_type() {
            DataType::Date32 if self.dates => {
                let rebase = |day: i32| gregorian(day.into()).map(|day| day as i32);
                Ok(Arc::new(leaf.as_primitive::<Date32Type>().try_unary::<_, Date32Type, _>(rebase)?))
            }
            // INT96 is read with no zone, and Spark's other timestamps have one.
            DataType::Timestamp(unit, zone) if if zone.is_some() { self.dates } else { self.int96 } => {
                let day: i64 = match unit {
                    TimeUnit::Second => 86_400,
                    TimeUnit::Millisecond => 86_400_000,
                    TimeUnit::Microsecond => 86_400_000_000,
                    TimeUnit::Nanosecond => 86_400_000_000_000,
                };
                let counts = cast_strictly(leaf, &DataType::Int64)?;
                let counts = counts.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(|count| self.instant(count, day))?;
                Ok(cast_strictly(&counts, leaf.data_type())?)
            }
            _ => Ok(leaf.clone()),
        })
    }

    fn instant(self, count: i64, day: i64) -> Result<i64> {
        let days = count.div_euclid(day);
        if days < FIRST_AGREED && !self.is_utc {
            fail!(
                Data,
                "Spark wrote a timestamp before 1900 in its legacy calendar, and not in UTC; write the file again with its \
                 datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED"
            );
        }
        Ok(count.saturating_add((gregorian(days)? - days) * day))
    }
}

/// The Gregorian day that has the year, month and day that this one has in the legacy calendar. A missing 29 February is 1 March.
fn gregorian(day: i64) -> Result<i64> {
    /// Julian 1 March of the year 0. Years that start in March have their leap day last.
    const MARCH_0: i64 = -719_470;
    if day >= FIRST_GREGORIAN {
        return Ok(day);
    }
    let year = (4 * (day - MARCH_0) + 3).div_euclid(1461);
    let march = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    let march = march.ok_or_else(|| error!(Data, "a date in the year {year} is out of range"))?;
    Ok((march - NaiveDate::default()).num_days() + (day - MARCH_0) - (1461 * year).div_euclid(4))
}

//! A join whose condition compares its two sides: a band, an interval or an `ASOF` join, with or without equal keys.
//!
//! Each row has a span, and two rows can pair only if their spans overlap. For `ts >= valid_from AND ts < valid_to` those are the
//! point `ts` and the stretch from `valid_from` to `valid_to`. So a change on either side looks up only the other side's rows that
//! overlap its own, and pairs are found by a search instead of a loop. The condition itself still decides each pair.

use arrow::array::RecordBatch;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Operator};
use millpond_sql::comparison::{Comparison, Sides};

use super::KeyedRows;
use crate::error::Result;
use crate::operators::ranges::end_of;
use crate::zset::{EVERYWHERE, End, Measure, NOWHERE, Span, overlap};

pub(super) struct Band {
    /// Of each side's rows, with no keys.
    pub(super) measures: [Measure; 2],
    /// For each side, whether the condition keeps its rows from starting after their partners end.
    is_bounded: [bool; 2],
}

impl Band {
    /// `None` unless the condition implies some comparison between the sides.
    pub(super) fn new(session: &SessionState, condition: &Expr, schemas: [&DFSchema; 2]) -> Result<Option<Self>> {
        let schema = schemas[0].join(schemas[1])?;
        let comparisons = Sides { schema: &schema, is_second: &|column| schemas[1].has_column(column) }.implied_by(condition);
        let ends = |comparison: &Comparison, side: usize| -> Result<Option<[End; 2]>> {
            let end = |end| end_of(session, schemas[side], &comparison.sides[side], end, comparison.passes_null[side]);
            Ok(end(0)?.zip(end(1)?).map(Into::into))
        };
        // For each side: both sides' spans under the first comparison that puts it below the other.
        let mut bounds = [None, None];
        for comparison in &comparisons {
            let lesser: &[usize] = match comparison.operator {
                Operator::Lt | Operator::LtEq => &[0],
                Operator::Gt | Operator::GtEq => &[1],
                Operator::Eq => &[0, 1],
                _ => &[],
            };
            for &side in lesser {
                bounds[side] = bounds[side].take().or(ends(comparison, 0)?.zip(ends(comparison, 1)?).map(<[_; 2]>::from));
            }
        }
        let Some(any) = bounds.iter().flatten().next() else { return Ok(None) };
        let end = |side: usize, end: usize| bounds[(side + end) % 2].as_ref().unwrap_or(any)[side][end].clone();
        let measures = [0, 1].map(|side| Measure { keys: vec![], ends: [end(side, 0), end(side, 1)] });
        Ok(Some(Self { measures, is_bounded: bounds.each_ref().map(Option::is_some) }))
    }

    /// Whether the condition bounds a row's partners at both ends.
    pub(super) fn is_narrow(&self) -> bool {
        self.is_bounded == [true; 2]
    }

    /// For each of a side's rows that can have a partner: its position, its key's number, and the span that a partner overlaps.
    pub(super) fn sought_by(&self, side: usize, rows: &KeyedRows) -> Result<Vec<(u32, u32, Span)>> {
        let spans = self.measures[side].spans(rows.change.rows())?.into_iter();
        let sought = (0..).zip(&rows.numbers).zip(spans).filter_map(|((row, key), span)| {
            let end = |end: usize| if self.is_bounded[(side + end) % 2] { span[end] } else { EVERYWHERE[end] };
            key.filter(|_| span[0] != NOWHERE[0] && span[1] != NOWHERE[1]).map(|key| (row, key, [end(0), end(1)]))
        });
        Ok(sought.collect())
    }
}

/// Some rows by key and by the start of their spans. Each key's rows are an interval tree: the middle one of any range of them
/// knows the greatest end in that range.
pub(super) struct Overlaps {
    rows: Vec<(u32, Span, u32)>,
    greatest: Vec<i64>,
    /// Where each key's rows start.
    starts: Vec<usize>,
}

impl Overlaps {
    pub(super) fn new(measure: &Measure, rows: &RecordBatch, numbers: &[Option<u32>], keys: usize) -> Result<Self> {
        fn fill(rows: &[(u32, Span, u32)], greatest: &mut [i64]) -> i64 {
            let middle = rows.len() / 2;
            let (before, [own, after @ ..]) = greatest.split_at_mut(middle) else { return i64::MIN };
            *own = rows[middle].1[1].max(fill(&rows[..middle], before)).max(fill(&rows[middle + 1..], after));
            *own
        }
        let rows = numbers.iter().zip(measure.spans(rows)?).zip(0..).filter_map(|((key, span), row)| Some(((*key)?, span, row)));
        let mut rows = Vec::from_iter(rows);
        rows.sort_unstable();
        let (mut greatest, mut starts) = (vec![0; rows.len()], vec![0]);
        for key in 0..keys {
            let own = starts[key]..starts[key] + rows[starts[key]..].iter().take_while(|row| row.0 as usize == key).count();
            fill(&rows[own.clone()], &mut greatest[own.clone()]);
            starts.push(own.end);
        }
        Ok(Self { rows, greatest, starts })
    }

    /// Gives the position of each of a key's rows that overlaps a span.
    pub(super) fn find(&self, key: u32, span: Span, found: &mut impl FnMut(u32)) {
        self.among(self.starts[key as usize], self.starts[key as usize + 1], span, found);
    }

    fn among(&self, start: usize, end: usize, span: Span, found: &mut impl FnMut(u32)) {
        let middle = start + (end - start) / 2;
        if start == end || self.greatest[middle] < span[0] || self.rows[start].1[0] > span[1] {
            return;
        }
        self.among(start, middle, span, found);
        let (_, own, row) = self.rows[middle];
        if overlap(own, span) {
            found(row);
        }
        self.among(middle + 1, end, span, found);
    }
}

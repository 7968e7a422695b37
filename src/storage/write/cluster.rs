//! Orders a file's rows so that a filter on any of some columns can skip most of its row groups.
//!
//! Each value is replaced by its rank, which spreads any type and any skew evenly. Rows then follow a Hilbert curve
//! through those ranks, so that a run of rows is a compact box.

use arrow::array::RecordBatch;

use crate::error::{Result, fail};
use crate::options::Clustering;
use crate::zset::{Order, take_rows};

const USUAL_BITS: u32 = 16;
const MOST_COLUMNS: usize = 8;

impl Clustering {
    /// Checks the number of columns and bits, since a position on the curve has to fit 128 bits.
    pub(crate) fn check(&self) -> Result<()> {
        if self.by.len() > MOST_COLUMNS {
            fail!(Plan, "cluster_by takes at most {MOST_COLUMNS} columns");
        }
        let most_bits = (u128::BITS / self.by.len().max(1) as u32).min(u32::BITS);
        if self.bits.is_some_and(|bits| !(1..=most_bits).contains(&bits)) {
            fail!(Plan, "cluster_bits is from 1 to {most_bits} for {} column(s)", self.by.len());
        }
        Ok(())
    }

    pub(super) fn arrange(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.by.iter().map(|name| rows.schema_ref().index_of(name)).collect::<Result<Vec<_>, _>>()?;
        if columns.len() < 2 || self.interleave == Some(false) {
            return Order::ascending(columns).sort(rows);
        }
        let bits = self.bits.unwrap_or(USUAL_BITS);
        let ranks = columns.iter().map(|&column| ranks(rows, column, bits)).collect::<Result<Vec<_>>>()?;
        let (mut positions, mut point) = (Vec::from_iter(0..rows.num_rows() as u32), Vec::new());
        positions.sort_by_cached_key(|&row| {
            point.clear();
            point.extend(ranks.iter().map(|ranks| ranks[row as usize]));
            place_on_curve(&mut point, bits)
        });
        take_rows(rows, positions)
    }
}

/// For each row, the share of the rows that have a lesser value, in units of 2^-bits.
fn ranks(rows: &RecordBatch, column: usize, bits: u32) -> Result<Vec<u32>> {
    let (values, mut sorted) = (Order::ascending([column]).encode(rows)?, Vec::from_iter(0..rows.num_rows()));
    sorted.sort_unstable_by_key(|&row| values.row(row));
    let (mut ranks, mut lesser) = (vec![0; sorted.len()], 0u64);
    for equal in sorted.chunk_by(|&a, &b| values.row(a) == values.row(b)) {
        equal.iter().for_each(|&row| ranks[row] = ((lesser << bits) / sorted.len() as u64) as u32);
        lesser += equal.len() as u64;
    }
    Ok(ranks)
}

/// How far along the curve a point is, by Skilling's method (2004). It overwrites `point`.
fn place_on_curve(point: &mut [u32], bits: u32) -> u128 {
    // From the coarsest level down, turn and mirror the finer bits as the curve does within that cell.
    for level in (1..bits).rev() {
        let finer = (1 << level) - 1;
        for axis in 0..point.len() {
            if point[axis] >> level & 1 == 1 {
                point[0] ^= finer;
            } else {
                let differing = (point[0] ^ point[axis]) & finer;
                point[0] ^= differing;
                point[axis] ^= differing;
            }
        }
    }
    // The bits, taken a level at a time, form the Gray code of the position on the curve.
    let code = (0..bits).rev().flat_map(|level| point.iter().map(move |axis| u128::from(axis >> level & 1)));
    code.fold(0, |place, bit| place << 1 | (place & 1 ^ bit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_curve_visits_every_cell_by_single_steps() {
        let mut cells: Vec<[u32; 3]> = (0..512).map(|cell| [cell % 8, cell / 8 % 8, cell / 64]).collect();
        cells.sort_by_key(|cell| place_on_curve(&mut cell.clone(), 3));
        for pair in cells.windows(2) {
            assert_eq!((0..3).map(|axis| pair[0][axis].abs_diff(pair[1][axis])).sum::<u32>(), 1, "{pair:?}");
        }
    }
}

//! SQL's window functions and the builder's running values. A change reads the rows whose results it can alter, and few more.
//!
//! Each call is *carried* or *framed* (`calls`). A carried one, such as a running total or a rank, has a state that goes from row
//! to row. A framed one, such as `lead` or a moving average, looks at the rows around its own. NULL is a partition like any other.
//!
//! Two hidden tables make that cheap:
//!
//! - If every call is carried, the *ends* hold each partition's last sort key and its states after that row. Rows that sort after
//!   it continue from there, and read nothing.
//! - A long partition is cut into *chunks* of a few hundred rows (`chunks`), each with its range of the first sort column and the
//!   states before its first row. Any other change looks up the chunks around it, and those after it if a call is carried, and
//!   evaluates their rows as they were and as they are (`change`).
//!
//! Say a running total over ids 1 to 1,000 has chunks from 1, 257, 513 and 769, and row 990 is deleted. The last chunk says that the
//! total before 769 is 768. Its rows are looked up by their range, and folded from 768 with and without 990. Rows 769 to 989 come
//! out the same both times, so the change is 990's row, and the new totals of the ten after it.
//!
//! Under an append terminal nothing is folded twice. A row that ties with its partition's last row follows it, and an earlier row
//! is an error. A retraction is passed on with NULL for its running values, and the terminal takes it as a conflict.

mod calls;
mod change;
mod chunks;
mod fold;
mod operator;

pub(super) use operator::Window;

//! Random queries, nested up to two deep.

use crate::tables::TABLES;
use crate::values::Type::{self, *};
use crate::values::{Generator, PLAIN, Scope};

pub(crate) struct Query {
    pub(crate) sql: String,
    pub(crate) types: Vec<Type>,
    names: Vec<String>,
}

/// What follows `FROM`, and its columns.
struct Source {
    sql: String,
    columns: Vec<(String, Type)>,
}

/// In each, `@` is where `DISTINCT` can stand.
const AGGREGATES: &[(&str, Type)] = &[
    ("count(*)", Integer),
    ("count(@$?)", Integer),
    ("sum(@$i % 1000)", Integer),
    ("bit_or(@$i)", Integer),
    ("bit_xor(@$i)", Integer),
    ("sum(@$n)", Decimal),
    ("sum(@$f)", Float),
    ("sum($o)", Odd),
    ("min($o)", Odd),
    ("max(@$n)", Decimal),
    ("min($s)", Text),
    ("max($t)", Timestamp),
    ("min($d)", Date),
    ("max($z)", Instant),
    ("bool_and($b)", Boolean),
    ("avg(@$n)", Inexact),
    ("avg(@$i)", Inexact),
    ("var_pop($n)", Inexact),
    ("sum($v)", Interval),
];

impl Generator {
    pub(crate) fn query(&mut self) -> Query {
        let depth = self.random.u8(..3);
        self.select(depth, true, &[])
    }

    fn name(&mut self, start: &str) -> String {
        self.names += 1;
        format!("{start}{}", self.names)
    }

    fn chance(&mut self, one_in: u8) -> bool {
        self.random.u8(..one_in) == 0
    }

    fn table(&mut self, depth: u8, outer: &Scope) -> Source {
        let alias = self.name("T");
        if depth > 0 && self.chance(2) {
            let Query { sql, types, names } = self.select(depth - 1, false, outer);
            return Source {
                sql: format!("({sql}) {alias}"),
                columns: names.iter().map(|name| format!("{alias}.{name}")).zip(types).collect(),
            };
        }
        let (table, columns) = self.one_of(&TABLES);
        let columns = [("id", Integer)].into_iter().chain(columns.iter().map(|(name, _, own, _)| (*name, *own)));
        Source { sql: format!("{table} {alias}"), columns: columns.map(|(name, own)| (format!("{alias}.{name}"), own)).collect() }
    }

    /// A table, or a join of up to three, with the conditions that a comma leaves to `WHERE`.
    fn source(&mut self, depth: u8) -> (Source, Vec<String>) {
        let (mut left, mut conditions) = (self.table(depth, &[]), Vec::new());
        for _ in 0..self.one_of(&[0, 0, 1, 1, 1, 2]) {
            let how = if conditions.is_empty() {
                self.one_of(&["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", ",", "LATERAL", "unnest"])
            } else {
                ","
            };
            if how == "unnest" {
                let (alias, list) = (self.name("u"), self.one_of(&["unnest($l)", "generate_series(1, $i % 3)"]));
                let (list, how) = (self.filled(list, &left.columns, List, 1), self.one_of(&["JOIN", "LEFT JOIN"]));
                left.sql += &format!(" {how} LATERAL {list} {alias}(item) ON true");
                left.columns.push((format!("{alias}.item"), Integer));
                continue;
            }
            let right = if how == "LATERAL" { self.table(1, &left.columns.clone()) } else { self.table(depth, &[]) };
            let (own, both) =
                (self.one_of(&[Integer, Integer, Decimal, Text, Date]), [&left.columns[..], &right.columns].concat());
            let mut on = format!("{} = {}", self.column(&left.columns, own), self.column(&right.columns, own));
            // PostgreSQL needs a key for a full join.
            let has_key = [&left, &right].iter().all(|side| side.columns.iter().any(|(_, other)| *other == own));
            if self.chance(3) {
                on += &format!(" AND {}", self.value(&both, Boolean, 2));
            }
            match how {
                "," => {
                    conditions.push(on);
                    left.sql += &format!(", {}", right.sql);
                }
                "LATERAL" if right.sql.starts_with('(') => left.sql += &format!(" LEFT JOIN LATERAL {} ON true", right.sql),
                _ => {
                    left.sql +=
                        &format!(" {} {} ON {on}", if how == "LATERAL" || !has_key { "LEFT JOIN" } else { how }, right.sql)
                }
            }
            left.columns = both;
        }
        (left, conditions)
    }

    fn column(&mut self, scope: &Scope, own: Type) -> String {
        let columns = Vec::from_iter(scope.iter().filter(|(_, other)| *other == own));
        if columns.is_empty() { self.leaf(scope, own) } else { self.one_of(&columns).0.clone() }
    }

    fn condition(&mut self, scope: &Scope) -> String {
        if !self.chance(4) {
            return self.value(scope, Boolean, 2);
        }
        let (inner, own) = (self.table(0, &[]), self.one_of(&[Integer, Decimal, Text, Date]));
        let (ours, theirs) = (self.value(scope, own, 1), self.column(&inner.columns, own));
        let filter = if self.chance(2) {
            self.value(&[scope, &inner.columns].concat(), Boolean, 1)
        } else {
            self.value(&inner.columns, Boolean, 1)
        };
        let rest = format!("FROM {} WHERE {filter}", inner.sql);
        match self.random.u8(..6) {
            0 => format!("{ours} IN (SELECT {theirs} {rest})"),
            1 => format!("{ours} NOT IN (SELECT {theirs} {rest})"),
            2 => format!("{ours} >= ALL (SELECT {theirs} {rest})"),
            3 => format!(
                "{ours} < (SELECT max({}) {rest})",
                if theirs.contains('.') && theirs.starts_with('T') { theirs } else { self.leaf(&[], own) }
            ),
            4 => format!("NOT EXISTS (SELECT 1 {rest} AND {theirs} = {ours})"),
            _ => format!("({} OR EXISTS (SELECT 1 {rest} AND {theirs} > {ours}))", self.value(scope, Boolean, 1)),
        }
    }

    /// Only the outermost query `is_last`, and may have results that nothing could go on from exactly.
    fn select(&mut self, depth: u8, is_last: bool, outer: &Scope) -> Query {
        let (Source { sql: from, columns }, mut conditions) = self.source(depth);
        let (scope, own) = (&columns[..], self.one_of(&[Integer, Decimal, Text]));
        conditions.extend((!outer.is_empty()).then(|| format!("{} <= {}", self.column(scope, own), self.column(outer, own))));
        for _ in 0..self.one_of(&[0, 0, 1, 1, 2]) {
            conditions.push(self.condition(scope));
        }
        let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
        let shape = self.random.u8(..10);
        let (mut items, tail) = match shape {
            0..3 => self.grouped(scope),
            3..5 => (self.windows(scope), String::new()),
            _ => {
                let types = [&PLAIN[..], if is_last && shape < 8 { &[Inexact, Interval, Time] } else { &[] }].concat();
                let item = |_| self.one_of(&types);
                (
                    Vec::from_iter((0..3).map(item)).into_iter().map(|own| (self.value(scope, own, 3), own)).collect(),
                    String::new(),
                )
            }
        };
        items
            .iter_mut()
            .filter(|(_, own)| !is_last && !PLAIN.contains(own))
            .for_each(|item| *item = (format!("({} IS NULL)", item.0), Boolean));
        let (names, types) =
            (Vec::from_iter(items.iter().map(|_| self.name("Col"))), Vec::from_iter(items.iter().map(|(_, own)| *own)));
        let list = Vec::from_iter(items.iter().zip(&names).map(|((value, _), name)| format!("{value} AS {name}"))).join(", ");
        let mut sql = format!("SELECT {}{list} FROM {from}{filter}{tail}", if shape == 8 { "DISTINCT " } else { "" });
        if shape == 9 {
            let other = self.table(0, &[]);
            let list = Vec::from_iter(types.iter().map(|own| self.value(&other.columns, *own, 1))).join(", ");
            sql += &format!(
                " {} SELECT {list} FROM {}",
                self.one_of(&["UNION", "UNION ALL", "EXCEPT", "EXCEPT ALL", "INTERSECT ALL"]),
                other.sql
            );
        }
        if types.iter().all(|own| PLAIN.contains(own)) && self.chance(5) {
            let order = self.order(&names);
            sql += &format!(" ORDER BY {order} LIMIT {} OFFSET {}", self.random.u8(1..5), self.random.u8(..2));
        }
        Query { sql, types, names }
    }

    fn order(&mut self, values: &[String]) -> String {
        Vec::from_iter(
            values.iter().map(|value| format!("{value}{}", self.one_of(&["", " DESC", " NULLS FIRST", " DESC NULLS LAST"]))),
        )
        .join(", ")
    }

    /// One of some operand's columns, so that it is no constant.
    fn varying(&mut self, scope: &Scope) -> (String, Type) {
        let (column, own) = self.one_of(&Vec::from_iter(scope.iter().filter(|(_, own)| PLAIN.contains(own)).cloned()));
        (if self.chance(2) { column } else { format!("coalesce({column}, {})", self.value(scope, own, 2)) }, own)
    }

    /// Two calls that differ in only one thing.
    fn twins(&mut self, scope: &Scope) -> [(String, Type); 2] {
        let (form, own) = self.one_of(AGGREGATES);
        let (call, (value, _)) = (self.filled(form, scope, own, 1), self.varying(scope));
        let (plain, text) = (call.replace('@', ""), self.value(scope, Text, 1));
        match self.random.u8(..6) {
            0 | 1 => [(plain, own), (call.replace('@', "DISTINCT "), own)],
            2 => [(format!("{plain} FILTER (WHERE {})", self.value(scope, Boolean, 1)), own), (plain, own)],
            3 => ["", " DESC"].map(|way| (format!("string_agg({text}, '/' ORDER BY {value}{way}, {text} || '')"), Text)),
            4 => ["", " DESC"].map(|way| (format!("percentile_disc(0.3) WITHIN GROUP (ORDER BY {text}{way})"), Text)),
            _ => {
                let moment = self.value(scope, Timestamp, 1);
                ["", "::DATE"].map(|cast| (format!("count(DISTINCT ({moment}){cast})"), Integer))
            }
        }
    }

    fn grouped(&mut self, scope: &Scope) -> (Vec<(String, Type)>, String) {
        let mut items = Vec::from_iter((0..self.random.u8(..3)).map(|_| self.varying(scope)));
        let by = Vec::from_iter(items.iter().map(|(value, _)| value.clone())).join(", ");
        let mut tail = match (by.is_empty(), self.random.u8(..6)) {
            (true, _) => String::new(),
            (_, 0) => format!(" GROUP BY ROLLUP ({by})"),
            _ => format!(" GROUP BY {by}"),
        };
        if self.chance(4) {
            tail += &self.filled(" HAVING count($?) > 1 OR min($i) < 2", scope, Boolean, 1);
        }
        for _ in 0..self.random.u8(1..3) {
            items.extend(self.twins(scope));
        }
        (items, tail)
    }

    /// A function that goes by rows' places has an order in which only equal rows tie.
    fn windows(&mut self, scope: &Scope) -> Vec<(String, Type)> {
        let scope = &Vec::from_iter(scope.iter().filter(|(_, own)| PLAIN.contains(own)).cloned());
        let (by, (first, _), mut items) = (self.varying(scope).0, self.varying(scope), vec![self.varying(scope)]);
        let by = if self.chance(3) { String::new() } else { format!("PARTITION BY {by} ") };
        let partial = self.order(&[first]);
        let total =
            format!("{by}ORDER BY {partial}, {}", Vec::from_iter(scope.iter().map(|(column, _)| column.as_str())).join(", "));
        for _ in 0..2 {
            let ((form, of_form), own) = (self.one_of(AGGREGATES), self.one_of(&PLAIN));
            let (call, value) = (self.filled(form, scope, of_form, 1).replace('@', ""), self.value(scope, own, 1));
            let frame = self.one_of(&[
                "UNBOUNDED PRECEDING",
                "1 PRECEDING",
                "BETWEEN 1 FOLLOWING AND 2 FOLLOWING",
                "BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
            ]);
            items.push(match self.random.u8(..9) {
                0 => (format!("{}() OVER ({by}ORDER BY {partial})", self.one_of(&["rank", "dense_rank"])), Integer),
                1 => (format!("{} OVER ({total})", self.one_of(&["row_number()", "ntile(3)"])), Integer),
                2 => (format!("{}({value}, 1, {}) OVER ({total})", self.one_of(&["lag", "lead"]), self.leaf(scope, own)), own),
                3 => (format!("{}({value}) OVER ({total} ROWS {frame})", self.one_of(&["first_value", "last_value"])), own),
                4 => (format!("{call} OVER ({by}ORDER BY {partial})"), of_form),
                5 => (format!("{call} OVER ({by}ORDER BY {partial} GROUPS {frame})"), of_form),
                6 => {
                    let (along, distance) = self.one_of(&[
                        (Integer, "2"),
                        (Decimal, "4.1"),
                        (Date, "INTERVAL '1 month'"),
                        (Timestamp, "INTERVAL '5 hours'"),
                    ]);
                    let along = format!("coalesce({}, NULL){}", self.column(scope, along), self.one_of(&["", " DESC"]));
                    (format!("{call} OVER ({by}ORDER BY {along} RANGE {distance} PRECEDING)"), of_form)
                }
                _ => (format!("{call} OVER ({total} ROWS {frame})"), of_form),
            });
        }
        items
    }
}

//! Random expressions of a given type. None can fail, and none leaves its answer open.

use fastrand::Rng;

use crate::tables::{DATES, MOMENTS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    Integer,
    Decimal,
    /// A sum of a few powers of two, so that no order of working it out changes it.
    Float,
    /// A float that may be NaN or infinite.
    Odd,
    Text,
    Boolean,
    Date,
    Timestamp,
    Instant,
    /// These three are only ever results.
    Inexact,
    Interval,
    Time,
    /// These two are only ever operands.
    List,
    Struct,
}

use Type::*;

/// The types that can be compared, grouped by and passed on to an outer query.
pub(crate) const PLAIN: [Type; 12] =
    [Integer, Integer, Decimal, Decimal, Float, Odd, Text, Text, Boolean, Date, Timestamp, Instant];

/// What an expression can refer to: a column as it is written, and its type.
pub(crate) type Scope = [(String, Type)];

/// In a form, `$` and a letter stand for an operand of the type that has that letter, and `$=` for one of the form's own type.
const LETTERS: [(char, Type); 12] = [
    ('i', Integer),
    ('n', Decimal),
    ('f', Float),
    ('o', Odd),
    ('s', Text),
    ('b', Boolean),
    ('d', Date),
    ('t', Timestamp),
    ('z', Instant),
    ('v', Interval),
    ('l', List),
    ('r', Struct),
];

/// The forms of any type. `$?` is a type that is the same throughout the form, and `$c` a constant of that type.
const CHOICES: &[&str] = &[
    "CASE WHEN $b THEN $= ELSE $= END",
    "CASE WHEN $b THEN $= END",
    "coalesce($=, $=)",
    "nullif($=, $=)",
    "greatest($=, $=)",
    "least($=, $=)",
];

fn forms(own: Type) -> &'static [&'static str] {
    match own {
        Integer => &[
            "($i + $i)",
            "($i - $i * 2)",
            "($i / nullif($i, 0))",
            "($i % 3)",
            "(- $i)",
            "abs($i)",
            "CAST($n AS BIGINT)",
            "CAST($f AS BIGINT)",
            "length($s)",
            "strpos($s, 'b')",
            "CAST($b AS INT)",
            "(($d - $d) % 1000)",
            "CAST(extract(year FROM $t) AS INT)",
            "CAST(extract(dow FROM $d) AS INT)",
            "($r).n",
            "($l)[2]",
            "cardinality($l)",
            "CASE $i WHEN 1 THEN 10 WHEN $i THEN 20 ELSE 0 END",
        ],
        Decimal => &[
            "($n + $n)",
            "($n - $i)",
            "($n * 1.1)",
            "($i * 0.25)",
            "round($n * $n % 1000, 3)",
            "round($n / nullif($n, 0) / 100, 4)",
            "round($i / 7.0, 2)",
            "round($n, 1)",
            "round($n, -1)",
            "trunc($n, 1)",
            "ceil($n)",
            "floor($n)",
            "abs($n)",
            "CAST($n AS DECIMAL(18, 0))",
            "CAST($n AS DECIMAL(20, 1))",
            "CAST($f AS DECIMAL(20, 1))",
            "CAST($i AS NUMERIC)",
            "extract(second FROM $t)",
            "extract(hour FROM $z)",
            "extract(week FROM $d)",
        ],
        Float => &["($f + $f)", "($f - $i)", "($f * 0.5)", "($f / 4)", "round($f)", "floor($f)", "abs($f)", "CAST($i AS FLOAT8)"],
        Odd => &["($o + $o)", "($o * $f)", "(- $o)", "($o - $f)"],
        Text => &[
            "($s || $s)",
            "($s || $i + 1)",
            "concat($s, $i, $d)",
            "upper($s)",
            "lower($s)",
            "trim($s)",
            "substr($s, CAST($i % 4 AS INT), 2)",
            "left($s, -1)",
            "replace($s, $s, '_')",
            "lpad($s, 4, '0')",
            "split_part($s, '-', 2)",
            "regexp_replace($s, '[a-b]', '<\\&>', 'g')",
            "md5($s)",
            "CAST($i AS TEXT)",
            "CAST(CAST($n AS DECIMAL(20, 2)) AS TEXT)",
            "CAST($d AS TEXT)",
            "CAST($t AS TEXT)",
            "CAST($z AS TEXT)",
            "CAST($b AS TEXT)",
            "CAST($t - $t AS TEXT)",
            "CAST($s AS VARCHAR(2))",
            "to_char($t, 'YYYY-MM-DD HH24:MI Dy Q IW')",
            "($r).town",
            "array_to_string($l, ',')",
        ],
        Boolean => &[
            "($? = $?)",
            "($? <> $?)",
            "($? < $?)",
            "($? >= $?)",
            "($? = $c)",
            "($? > $c)",
            "($? <= $c)",
            "($? IS NULL)",
            "($? IS DISTINCT FROM $? AND $b)",
            "($? IS NOT DISTINCT FROM $? OR $b)",
            "($? BETWEEN $c AND $?)",
            "($? IN ($c, $c, $c, $c))",
            "($? NOT IN ($c, NULL))",
            "($c IN ($?, $?) AND $c IN ($?, $?))",
            "($i = $n)",
            "($i IN (1, 2.0, 7.5))",
            "($n < $f)",
            "($d < $t)",
            "($t >= $z)",
            "($d = '2024-02-29')",
            "($t < '9999-12-31')",
            "($z > '2024-03-10T08:00:00+02')",
            "(($i, $s) < ($i, $s))",
            "($v > $v)",
            "($b AND $b)",
            "($b OR $b)",
            "(($b AND $b) OR ($b AND $b))",
            "(NOT $b)",
            "($b IS NOT TRUE)",
            "($s LIKE '%b_%')",
            "($s ILIKE 'a%')",
            "($s SIMILAR TO '(a|A)%[0-9]')",
            "($s ~ '^a|1$')",
            "($i = ANY ($l))",
            "($i <> ALL ($l))",
        ],
        Date => &[
            "($d + CAST($i % 400 AS INT))",
            "($d - 1)",
            "CAST($t AS DATE)",
            "CAST($z AS DATE)",
            "CAST(date_trunc('month', $d) AS DATE)",
        ],
        Timestamp => &[
            "($t + $v)",
            "($d + INTERVAL '1 month')",
            "($t - INTERVAL '1 year 1 day 90 minutes')",
            "CAST($d AS TIMESTAMP)",
            "CAST($z AS TIMESTAMP)",
            "CAST(CAST($t AS TEXT) AS TIMESTAMP)",
            "($z AT TIME ZONE 'America/New_York')",
            "($z AT TIME ZONE 'Asia/Kolkata')",
            "date_trunc('week', $t)",
            "date_trunc('quarter', $t)",
            "date_trunc('hour', $t)",
        ],
        Instant => &[
            "($t AT TIME ZONE 'America/New_York')",
            "($t AT TIME ZONE 'Australia/Sydney')",
            "($z + $v)",
            "CAST($t AS TIMESTAMPTZ)",
            "date_trunc('day', $z)",
        ],
        Inexact => &[
            "($n / nullif($n, 0))",
            "($i / 3.0)",
            "($f / nullif($n, 0))",
            "sqrt(abs($n))",
            "extract(epoch FROM $z - $z) / 3600",
            "CAST($n AS FLOAT8)",
        ],
        Interval => {
            &["($i % 50 * INTERVAL '1 day')", "(INTERVAL '90 minutes' * ($i % 50))", "(INTERVAL '1 month' * ($i % 9) / 4)"]
        }
        Time => &["CAST($t AS TIME)", "(CAST($t AS TIME) + $v)"],
        List => &["ARRAY[CAST($i % 9 AS INT), 2::INT]", "($l || $l)"],
        Struct => &["CASE WHEN $b THEN $r END"],
    }
}

pub(crate) struct Generator {
    pub(crate) random: Rng,
    /// How many names have been made up.
    pub(crate) names: usize,
}

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), names: 0 }
    }

    pub(crate) fn one_of<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn constant(&mut self, own: Type) -> String {
        match own {
            Integer => self.one_of(&["0", "1", "2", "7", "(-3)"]).to_owned(),
            Decimal | Inexact => self.one_of(&["4.11", "19.99", "0.5", "20.0", "(-2.5)", "1.150", "0.0725"]).to_owned(),
            Float => format!("FLOAT8 '{}'", self.one_of(&["0.5", "2.5", "-1"])),
            Odd => format!("FLOAT8 '{}'", self.one_of(&["NaN", "Infinity", "0"])),
            Text => format!("TEXT '{}'", self.one_of(&["a", "Ab", "", "ab-12"])),
            Boolean => self.random.bool().to_string(),
            Date => format!("DATE '{}'", self.one_of(DATES)),
            Timestamp => format!("TIMESTAMP '{}'", self.one_of(MOMENTS)),
            Instant => format!("TIMESTAMPTZ '{}{}'", self.one_of(MOMENTS), self.one_of(&["", "+00", "-05:30"])),
            Interval => format!("INTERVAL '{}'", self.one_of(&["1 day", "24 hours", "1 mon -2 days", "0.5 seconds"])),
            Time => "TIME '23:30:00'".to_owned(),
            List => "ARRAY[1::INT, 7::INT]".to_owned(),
            Struct => String::new(),
        }
    }

    /// A column in any letter case, or else a constant.
    pub(crate) fn leaf(&mut self, scope: &Scope, own: Type) -> String {
        let columns = Vec::from_iter(scope.iter().filter(|(_, other)| *other == own));
        match self.random.u8(..8) {
            roll if columns.is_empty() || (roll == 0 && own != Struct) => self.constant(own),
            1 => self.one_of(&columns).0.to_uppercase(),
            2 => self.one_of(&columns).0.to_lowercase(),
            _ => self.one_of(&columns).0.clone(),
        }
    }

    pub(crate) fn value(&mut self, scope: &Scope, own: Type, depth: u8) -> String {
        if depth == 0 || (self.random.u8(..4) == 0 && !matches!(own, Inexact | Time)) {
            return self.leaf(scope, own);
        }
        let has_structs = scope.iter().any(|(_, own)| *own == Struct);
        let choices = if PLAIN.contains(&own) && self.random.u8(..5) == 0 { CHOICES } else { forms(own) };
        let form = self.one_of(&Vec::from_iter(choices.iter().filter(|form| has_structs || !form.contains("$r"))));
        self.filled(form, scope, own, depth - 1)
    }

    pub(crate) fn filled(&mut self, form: &str, scope: &Scope, own: Type, depth: u8) -> String {
        let (any, mut pieces) = (self.one_of(&PLAIN), form.split('$'));
        let mut sql = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let operand = match piece.chars().next().unwrap() {
                '=' => self.value(scope, own, depth),
                '?' => self.value(scope, any, depth),
                'c' => self.constant(any),
                letter if let Some((_, own)) = LETTERS.iter().find(|(own, _)| *own == letter) => self.value(scope, *own, depth),
                _ => format!("${}", &piece[..1]),
            };
            sql += &(operand + &piece[1..]);
        }
        sql
    }
}

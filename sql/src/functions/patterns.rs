//! `LIKE`, `SIMILAR TO` and regular expressions.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::*;
use datafusion::error::Result;
use datafusion::logical_expr::expr::Like;
use datafusion::logical_expr::{Expr, lit};
use regex::{Regex, RegexBuilder};

use super::Call;
use crate::error::{excerpt, invalid, refuse};
use crate::kernel::{Args, Kernel, Row, Run, Value};
use crate::types::{Typer, list_of, quoted, type_name};

/// As in PostgreSQL, a dot matches a newline, and `\m`, `\M` and `\y` are the edges of words.
pub(super) fn compiled(pattern: &str, flags: &str) -> Result<Regex> {
    if let Some(flag) = flags.chars().find(|flag| !"gicnmsxl".contains(*flag)) {
        return Err(invalid!("a regular expression has no flag {flag}"));
    }
    let (mut own, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character, (character == '\\').then(|| characters.next()).flatten()) {
            (_, Some('m')) => own.push_str(r"\<"),
            (_, Some('M')) => own.push_str(r"\>"),
            (_, Some('y')) => own.push_str(r"\b"),
            (_, Some('Y')) => own.push_str(r"\B"),
            (_, Some('Z')) => own.push_str(r"\z"),
            (_, Some(plain @ ('<' | '>'))) => own.push(plain),
            (_, escaped) => own.extend([character].into_iter().chain(escaped)),
        }
    }
    let (own, is_by_line) = (if flags.contains('l') { regex::escape(pattern) } else { own }, flags.contains(['n', 'm']));
    let mut builder = RegexBuilder::new(&own);
    builder.case_insensitive(flags.rfind('i') > flags.rfind('c')).ignore_whitespace(flags.contains('x'));
    builder.dot_matches_new_line(!is_by_line).multi_line(is_by_line).build().map_err(|error| {
        let cause = error.to_string();
        invalid!("the pattern '{}' cannot be used: {}", excerpt(pattern), cause.rsplit("error: ").next().unwrap_or_default())
    })
}

/// A result for each row, from its text and the pattern that follows it. The flags are the last argument.
fn searching<'a, T: Value>(args: &'a Args, each: impl Fn(&Regex, Row<'a, '_>) -> Result<Option<T>>) -> Result<ArrayRef> {
    let mut last: Option<([&str; 2], Regex)> = None;
    args.map_some(&mut |row| {
        let asked = [row.text(1), row.text(row.len() - 1)];
        let (_, regex) = match &mut last {
            Some(known) if known.0 == asked => known,
            other => other.insert((asked, compiled(asked[0], asked[1])?)),
        };
        each(regex, row)
    })
}

/// A call of such a kernel, which cannot fail if its pattern is a sound constant.
fn search(name: &str, gives: arrow::datatypes::DataType, args: Vec<Expr>, run: Run) -> Result<Expr> {
    let constant =
        quoted(&args[1]).zip(args.last().and_then(quoted)).map(|(pattern, flags)| compiled(pattern, flags)).transpose()?;
    Ok((if constant.is_some() { Kernel::total } else { Kernel::new })(name, gives, run).call(args))
}

impl Typer<'_> {
    fn pattern_text(&self, expr: Expr, what: &str) -> Result<Expr> {
        match self.plain(expr)? {
            (expr, Utf8 | Null) => self.cast(expr, &Utf8),
            (_, own) => refuse!("{what} takes text, not {}; cast it", type_name(&own)),
        }
    }

    pub(crate) fn like(&self, text: Expr, pattern: Expr, escape: Option<String>, ignores_case: bool) -> Result<Expr> {
        let (text, mut pattern) = (self.pattern_text(text, "LIKE")?, self.pattern_text(pattern, "LIKE")?);
        if let Some(escape) = escape.filter(|escape| escape != "\\") {
            let respelt = Kernel::total("with_backslashes", Utf8, |args| {
                args.map(|row| {
                    Ok(translated(row.text(0), row.text(1), |character, is_escaped| match is_escaped || character == '\\' {
                        true => format!("\\{character}"),
                        false => character.into(),
                    }))
                })
            });
            pattern = self.folded(respelt.call(vec![pattern, lit(escape)]));
        }
        Ok(Expr::Like(Like::new(false, text.into(), pattern.into(), None, ignores_case)))
    }

    pub(crate) fn similar_to(&self, text: Expr, pattern: Expr, escape: Option<String>) -> Result<Expr> {
        let respelt = Kernel::total("as_regular_expression", Utf8, |args| {
            args.map(|row| {
                let mut is_in_class = false;
                let inner = translated(row.text(0), row.text(1), |character, is_escaped| {
                    is_in_class = !is_escaped && character == '[' || is_in_class && (is_escaped || character != ']');
                    match character {
                        _ if is_escaped && character.is_ascii() => format!("\\{character}"),
                        '%' if !is_in_class => ".*".into(),
                        '_' if !is_in_class => ".".into(),
                        '.' | '^' | '$' if !is_in_class => format!("\\{character}"),
                        '\\' => r"\\".into(),
                        other => other.into(),
                    }
                });
                Ok(format!("^(?:{inner})$"))
            })
        });
        let pattern = respelt.call(vec![self.pattern_text(pattern, "SIMILAR TO")?, lit(escape.unwrap_or("\\".into()))]);
        self.matches(text, self.folded(pattern), false)
    }

    /// `~`, which is true if any part of the text matches.
    pub(crate) fn matches(&self, text: Expr, pattern: Expr, ignores_case: bool) -> Result<Expr> {
        let args =
            vec![self.pattern_text(text, "~")?, self.pattern_text(pattern, "~")?, lit(if ignores_case { "i" } else { "" })];
        self.builtin("regexp_like", args, None)
    }
}

/// A pattern with each character respelt, given whether the escape stood before it.
fn translated(pattern: &str, escape: &str, mut respell: impl FnMut(char, bool) -> String) -> String {
    let (mut own, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        let escaped = escape.starts_with(character).then(|| characters.next()).flatten();
        own.push_str(&respell(escaped.unwrap_or(character), escaped.is_some()));
    }
    own
}

pub(super) fn call(call: &Call) -> Result<Option<Expr>> {
    // The text, the pattern and any further arguments, with their defaults. The last is the flags.
    let with = |defaults: &[Expr], gives, run| {
        let takes = [vec![Utf8, Utf8], call.typer.types_of(defaults)?].concat();
        let given = call.all_taken(&takes)?.into_iter().map(|arg| call.typer.folded(arg));
        search(call.name, gives, given.chain(defaults[call.args.len() - 2..].iter().cloned()).collect(), run)
    };
    let (flags, group) = ([lit("")], [lit(0i64), lit("")]);
    Ok(Some(match (call.name, call.args.len()) {
        ("regexp_like" | "regexp_matches", 2 | 3) => {
            with(&flags, Boolean, |args| searching(args, |regex, row| Ok(Some(regex.is_match(row.text(0))))))?
        }
        ("regexp_full_match", 2 | 3) => {
            let mut args = call.all_taken(&[Utf8])?;
            args[1] = call.typer.concatenate(call.typer.concatenate(lit(r"\A(?:"), args[1].clone())?, lit(r")\z"))?;
            call.other("regexp_like", args)?
        }
        ("regexp_replace", 3 | 4) => with(&[lit(""), lit("")], Utf8, |args| {
            searching(args, |regex, row| {
                let replacement = translated(row.text(2), "\\", |character, is_escaped| match (character, is_escaped) {
                    ('0'..='9', true) => format!("${{{character}}}"),
                    ('&', true) => "${0}".into(),
                    ('$', _) => "$$".into(),
                    ('\\', _) | (_, false) => character.into(),
                    _ => format!("\\{character}"),
                });
                Ok(Some(regex.replacen(row.text(0), usize::from(!row.text(3).contains('g')), replacement).into_owned()))
            })
        })?,
        ("regexp_extract", 2..=4) => with(&group, Utf8, |args| {
            searching(args, |regex, row| {
                Ok(Some(
                    regex.captures(row.text(0)).and_then(|found| found.get(row.int(2) as usize)).map_or("", |part| part.as_str()),
                ))
            })
        })?,
        ("regexp_extract_all", 2..=4) => with(&group, list_of(Utf8), |args| {
            searching(args, |regex, row| {
                Ok(Some(Vec::from_iter(
                    regex.captures_iter(row.text(0)).map(|found| Some(found.get(row.int(2) as usize)?.as_str())),
                )))
            })
        })?,
        ("first_group", 2) => with(&flags, Utf8, |args| {
            searching(args, |regex, row| {
                Ok(regex
                    .captures(row.text(0))
                    .and_then(|found| found.get(usize::from(found.len() > 1)))
                    .map(|part| part.as_str()))
            })
        })?,
        ("regexp_substr", 2..=5) => with(&[lit(1i64), lit(1i64), lit("")], Utf8, |args| {
            searching(args, |regex, row| {
                let [start, nth] = [2, 3].map(|at| (row.int(at).max(1) - 1) as usize);
                let rest = row.text(0).char_indices().nth(start).map_or("", |(at, _)| &row.text(0)[at..]);
                Ok(regex.find_iter(rest).nth(nth).map(|found| found.as_str()))
            })
        })?,
        ("regexp_match", 2 | 3) => with(&flags, list_of(Utf8), |args| {
            searching(args, |regex, row| {
                let groups = |found: regex::Captures<'_>| {
                    Vec::from_iter(found.iter().skip(usize::from(found.len() > 1)).map(|part| Some(part?.as_str().to_owned())))
                };
                Ok(regex.captures(row.text(0)).map(groups))
            })
        })?,
        ("regexp_split_to_array" | "string_split_regex" | "str_split_regex", 2 | 3) => with(&flags, list_of(Utf8), |args| {
            searching(args, |regex, row| {
                let (text, mut parts, mut start) = (row.text(0), Vec::new(), 0);
                // An empty match splits nothing off at either end, or right after another match.
                for found in regex.find_iter(text) {
                    if !found.is_empty() || (start < found.start() && found.start() < text.len()) {
                        parts.push(Some(&text[std::mem::replace(&mut start, found.end())..found.start()]));
                    }
                }
                parts.push(Some(&text[start..]));
                Ok(Some(parts))
            })
        })?,
        _ => return Ok(None),
    }))
}

//! Functions of text.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::*;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::Call;
use crate::error::{excerpt, invalid, over_limit, refuse};
use crate::kernel::{Args, Kernel, LONGEST_VALUE, Row};
use crate::types::{Typer, list_of, quoted};

impl Typer<'_> {
    /// `||`, of text, bytes or lists.
    pub(crate) fn concatenate(&self, left: Expr, right: Expr) -> Result<Expr> {
        let ((left, a), (right, b)) = (self.plain(left)?, self.plain(right)?);
        fn depth(own: &arrow::datatypes::DataType) -> usize {
            if let List(item) = own { 1 + depth(item.data_type()) } else { 0 }
        }
        let is_list = |own: &Expr, own_type| own_type == &Null || quoted(own).is_some_and(|text| text.starts_with('{'));
        let name = match (&a, &b) {
            (List(_), _) if depth(&a) > depth(&b) && !is_list(&right, &b) => "array_append",
            (_, List(_)) if depth(&a) < depth(&b) && !is_list(&left, &a) => "array_prepend",
            (List(_), _) | (_, List(_)) => "array_concat",
            _ => {
                let own = if a == Binary || b == Binary { Binary } else { Utf8 };
                return Ok(binary_expr(self.cast(left, &own)?, Operator::StringConcat, self.cast(right, &own)?));
            }
        };
        self.builtin(name, vec![left, right], None)
    }
}

pub(super) fn call(call: &Call) -> Result<Option<Expr>> {
    Ok(Some(match (call.name, &call.types[..]) {
        ("concat", [List(_), ..]) => call.other("array_concat", call.args.clone())?,
        ("concat", [_, ..]) | ("concat_ws", [_, _, ..]) => call.datafusions(call.name, shown(call)?)?,
        ("len" | "length", [List(_)]) => call.other("len_of_list", call.args.clone())?,
        ("length" | "octet_length", [Binary]) => Kernel::total("octet_length", Int64, |args| {
            args.map(|row| Ok(arrow::array::AsArray::as_binary::<i32>(row.any(0).0).value(row.any(0).1).len() as i64))
        })
        .call(call.args.clone()),
        ("len", [_]) => call.datafusions("length", call.all_taken(&[Utf8])?)?,
        ("strlen", [_]) => call.datafusions("octet_length", call.all_taken(&[Utf8])?)?,
        ("upper" | "ucase", [_]) => call.total(&[Utf8], Utf8, |args| args.map(|row| Ok(recased(row.text(0), true))))?,
        ("lower" | "lcase", [_]) => call.total(&[Utf8], Utf8, |args| args.map(|row| Ok(recased(row.text(0), false))))?,
        ("substr" | "substring", [_, Utf8]) => call.other("first_group", call.args.clone())?,
        ("substr" | "substring", [_, _] | [_, _, _]) => {
            let args = Vec::from_iter(call.all_taken(&[Utf8, Int64])?.into_iter().map(|arg| call.typer.folded(arg)));
            let is_total = args.get(2).is_none_or(|len| len.as_literal().is_some_and(|len| *len >= 0i64.into()));
            (if is_total { Kernel::total } else { Kernel::new })("substr", Utf8, |args| args.map(substring)).call(args)
        }
        ("replace", [_, _, _]) => call.total(&[Utf8], Utf8, |args| {
            args.map(|row| {
                Ok(if row.text(1).is_empty() { row.text(0).to_owned() } else { row.text(0).replace(row.text(1), row.text(2)) })
            })
        })?,
        ("repeat", [_, _]) => call.kernel(&[Utf8, Int64], Utf8, |args| {
            let mut room = args.room;
            args.map(|row| Ok(row.text(0).repeat(within_limit(row.int(1), row.text(0).len(), &mut room)?)))
        })?,
        ("lpad", [_, _] | [_, _, _]) => call.kernel(&[Utf8, Int64, Utf8], Utf8, |args| padded(args, |text, pad| pad + &text))?,
        ("rpad", [_, _] | [_, _, _]) => call.kernel(&[Utf8, Int64, Utf8], Utf8, |args| padded(args, |text, pad| text + &pad))?,
        ("array_slice", [Utf8, _, _]) => call.total(&[Utf8, Int64], Utf8, |args| {
            args.map(|row| {
                // Both ends are included, and a negative one is from the end.
                let len = row.text(0).chars().count() as i64;
                let [first, last] =
                    [1, 2].map(|at| if row.int(at) < 0 { row.int(at) + len + 1 } else { row.int(at) }.max(0) as usize);
                Ok(String::from_iter(row.text(0).chars().take(last).skip(first.saturating_sub(1))))
            })
        })?,
        // Of text it is in hexadecimal digits, as in DuckDB.
        ("sha256", [Utf8]) => call.datafusions("encode", vec![call.datafusions("sha256", call.args.clone())?, lit("hex")])?,
        ("encode", [_, _]) => {
            let bytes = match &call.args[0] {
                Expr::ScalarFunction(own)
                    if let ("encode", [digest @ Expr::ScalarFunction(of), _]) = (own.name(), &own.args[..])
                        && of.name() == "sha256" =>
                {
                    digest
                }
                other => other,
            };
            let text = call.datafusions("encode", vec![bytes.clone(), call.arg(1)])?;
            match quoted(&call.args[1]) {
                Some("base64") => Kernel::total("padded", Utf8, |args| {
                    args.map(|row| Ok(format!("{:=<1$}", row.text(0), row.text(0).len().next_multiple_of(4))))
                })
                .call(vec![text]),
                _ => text,
            }
        }
        ("prefix", [_, _]) => call.other("starts_with", call.args.clone())?,
        ("suffix", [_, _]) => call.other("ends_with", call.args.clone())?,
        ("unicode" | "ord", [_]) => call.other("ascii", call.args.clone())?,
        ("string_split" | "str_split" | "split", [_, _]) => call.total(&[Utf8], list_of(Utf8), |args| {
            args.map(|row| {
                Ok(match (row.text(0), row.text(1)) {
                    (text, "") if !text.is_empty() => Vec::from_iter(text.split_inclusive(|_| true).map(Some)),
                    (text, separator) => text.split(if separator.is_empty() { " " } else { separator }).map(Some).collect(),
                })
            })
        })?,
        ("quote_literal", [_]) => call.total(&[Utf8], Utf8, |args| args.map(|row| Ok(in_quotes(row.text(0), '\''))))?,
        ("format" | "printf", [_, ..]) => formatted(call)?,
        _ => return Ok(None),
    }))
}

/// The arguments as text, with a boolean as one letter.
fn shown(call: &Call) -> Result<Vec<Expr>> {
    let show = |(arg, own): (&Expr, _)| {
        let text = call.typer.cast(arg.clone(), &Utf8)?;
        if own == &Boolean { call.other("left", vec![text, lit(1i64)]) } else { Ok(text) }
    };
    call.args.iter().zip(&call.types).map(show).collect()
}

/// One character for each, whatever stands beside it.
fn recased(text: &str, is_upper: bool) -> String {
    if text.is_ascii() {
        return if is_upper { text.to_ascii_uppercase() } else { text.to_ascii_lowercase() };
    }
    let upper = |c: char| Some(c.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next());
    text.chars().map(|c| if is_upper { upper(c) } else { c.to_lowercase().next() }.unwrap_or(c)).collect()
}

fn substring<'a>(row: Row<'a, '_>) -> Result<&'a str> {
    let (text, start) = (row.text(0), row.int(1).saturating_sub(1));
    let place = |characters: i64| text.char_indices().nth(characters.max(0) as usize).map_or(text.len(), |(at, _)| at);
    match (row.len(), row.int(2)) {
        (2, _) => Ok(&text[place(start)..]),
        (_, ..0) => Err(invalid!("a substring cannot have a negative length")),
        (_, len) => Ok(&text[place(start)..place(start.saturating_add(len))]),
    }
}

/// How many copies of this many bytes to make. They come out of the batch's `room`.
fn within_limit(copies: i64, bytes: usize, room: &mut usize) -> Result<usize> {
    let bytes = (copies.max(0) as usize).saturating_mul(bytes);
    if bytes > LONGEST_VALUE {
        return Err(over_limit(format!("a function may make text of at most {} MiB", LONGEST_VALUE >> 20)));
    }
    *room = room.checked_sub(bytes).ok_or_else(|| over_limit("the texts that a function makes do not fit the memory limit"))?;
    Ok(copies.max(0) as usize)
}

/// Joins as much of each text as there is room for, and what fills the rest.
fn padded(args: &Args, join: fn(String, String) -> String) -> Result<ArrayRef> {
    let mut room = args.room;
    args.map(|row| {
        let (len, fill) = (within_limit(row.int(1), 1, &mut room)?, if row.len() == 3 { row.text(2) } else { " " });
        let missing = len.saturating_sub(row.text(0).chars().count());
        Ok(join(row.text(0).chars().take(len).collect(), fill.chars().cycle().take(missing).collect()))
    })
}

fn in_quotes(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

/// PostgreSQL's `format`, with `%s`, and DuckDB's `format` and `printf`, with `{}` and `%d`. The template is a constant.
fn formatted(call: &Call) -> Result<Expr> {
    let (template, typer) = (call.constant_text(0)?, call.typer);
    let has_braces = call.name == "format" && template.contains('{') && !template.contains("%s");
    let holes = match has_braces {
        true => r"\{\{|\}\}|\{(?<at>\d*)(?::(?<flags>[<>0]*)(?<width>\d*)(?:\.(?<places>\d+))?(?<kind>[sdf]?))?\}|[{}]",
        false => r"%%|%(?:(?<at>\d+)\$)?(?<flags>[-0]*)(?<width>\d*)(?:\.(?<places>\d+))?(?<kind>[sdifLI])|%",
    };
    let (mut parts, mut end, mut next, texts) = (Vec::new(), 0, 1, shown(call)?);
    for hole in super::patterns::compiled(holes, "")?.captures_iter(&template) {
        let (whole, part) = (hole.get_match(), |name| hole.name(name).map_or("", |part| part.as_str()));
        parts.push(lit(&template[std::mem::replace(&mut end, whole.end())..whole.start()]));
        if let "%%" | "{{" | "}}" = whole.as_str() {
            parts.push(lit(&whole.as_str()[1..]));
            continue;
        }
        let at = part("at").parse().map_or(next, |at: usize| at.saturating_add(has_braces.into()));
        if whole.len() == 1 || at == 0 || at >= call.args.len() {
            refuse!("{} has no value for {}, or does not know it", call.name, excerpt(&template[whole.start()..]));
        }
        next = at + 1;
        let mut text = match part("kind") {
            "f" => Kernel::total("fixed", Utf8, |args| args.map(|row| Ok(format!("{:.*}", row.int(1) as usize, row.float(0)))))
                .call(vec![call.taken(at, &Float64)?, lit(i64::from(part("places").parse::<u8>().unwrap_or(6)))]),
            "L" => typer.coalesce(vec![call.other("quote_literal", vec![texts[at].clone()])?, lit("NULL")])?,
            "I" => Kernel::total("quote_ident", Utf8, |args| {
                let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
                args.map(|row| {
                    Ok(if row.text(0).chars().all(is_plain) { row.text(0).to_owned() } else { in_quotes(row.text(0), '"') })
                })
            })
            .call(vec![texts[at].clone()]),
            _ if has_braces || call.name == "printf" => typer.cast(call.arg(at), &Utf8)?,
            _ => typer.coalesce(vec![texts[at].clone(), lit("")])?,
        };
        if let Ok(width) = part("width").parse::<u16>() {
            let is_left =
                part("flags").contains(['-', '<']) || (has_braces && call.types[at] == Utf8 && !part("flags").contains('>'));
            let side = if is_left {
                "<"
            } else if part("flags").contains('0') {
                "0"
            } else {
                ">"
            };
            let widened = Kernel::total("widened", Utf8, |args| {
                args.map(|row| {
                    Ok(match (row.text(2), row.text(0), row.int(1) as usize) {
                        ("<", text, width) => format!("{text:<width$}"),
                        ("0", text, width) if let Some(digits) = text.strip_prefix('-') => {
                            format!("-{digits:0>0$}", width.saturating_sub(1))
                        }
                        ("0", text, width) => format!("{text:0>width$}"),
                        (_, text, width) => format!("{text:>width$}"),
                    })
                })
            });
            text = widened.call(vec![text, lit(i64::from(width)), lit(side)]);
        }
        parts.push(text);
    }
    parts.push(lit(&template[end..]));
    Ok(Kernel::total("joined", Utf8, |args| args.map(|row| Ok(String::from_iter((0..row.len()).map(|at| row.text(at))))))
        .call(parts))
}

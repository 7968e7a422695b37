//! Scalar functions, by name.
//!
//! A name means the program's own function, or else one of the families here, or else DataFusion's. The families hold only
//! what DataFusion lacks, or answers otherwise than PostgreSQL and DuckDB do.

mod choices;
mod clock;
pub(crate) mod collecting;
mod json;
mod lists;
mod numbers;
mod patterns;
mod picture;
mod text;
mod time;

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF};

pub(crate) use clock::clock_type;
pub(crate) use json::valid_json;
pub(crate) use lists::field_of;

use crate::error::{excerpt, mistake, refuse};
use crate::kernel::{Kernel, Run};
use crate::rewrite::{Checked, Normalise};
use crate::types::{Typer, list_of, quoted, type_name};

/// The Rust types of DataFusion's own functions.
static BUILTINS: LazyLock<HashSet<TypeId>> = LazyLock::new(|| {
    let scalars = SessionStateDefaults::default_scalar_functions().into_iter().map(|own| (&**own.inner() as &dyn Any).type_id());
    let aggregates = SessionStateDefaults::default_aggregate_functions().into_iter();
    scalars.chain(aggregates.map(|own| (&**own.inner() as &dyn Any).type_id())).collect()
});

pub(crate) fn is_builtin(function: &ScalarUDF) -> bool {
    BUILTINS.contains(&(&**function.inner() as &dyn Any).type_id())
}

/// Whether a function is the dialect's or DataFusion's, and not a caller's, whose code can change under the same name.
pub fn is_own(function: &ScalarUDF) -> bool {
    let own = function.inner();
    is_builtin(function) || own.is::<Kernel>() || own.is::<Checked>() || own.is::<Normalise>()
}

pub(crate) fn is_builtin_aggregate(function: &AggregateUDF) -> bool {
    BUILTINS.contains(&(&**function.inner() as &dyn Any).type_id())
}

/// A call, with its arguments in their plain types.
struct Call<'a> {
    typer: &'a Typer<'a>,
    name: &'a str,
    args: Vec<Expr>,
    types: Vec<DataType>,
}

/// The call, if its name and its number of arguments are among a family's.
type Family = fn(&Call) -> Result<Option<Expr>>;

const FAMILIES: [Family; 8] =
    [choices::call, numbers::call, text::call, patterns::call, time::call, clock::call, lists::call, json::call];

fn with_items(data_type: &DataType) -> DataType {
    if let DataType::List(item) = data_type { list_of(with_items(item.data_type())) } else { data_type.clone() }
}

fn misfit(name: &str, types: &[DataType]) -> DataFusionError {
    let types = excerpt(Vec::from_iter(types.iter().map(type_name)).join(", "));
    crate::error::coded("42883", mistake!("there is no function {}({types})", excerpt(name)))
}

impl Call<'_> {
    fn arg(&self, at: usize) -> Expr {
        self.args[at].clone()
    }

    fn misfit(&self) -> DataFusionError {
        misfit(self.name, &self.types)
    }

    /// An argument as a parameter of this type takes it.
    fn taken(&self, at: usize, wanted: &DataType) -> Result<Expr> {
        use DataType::*;
        let fits = match (&self.types[at], wanted) {
            (own, _) if own == wanted || *own == Null || quoted(&self.args[at]).is_some() => true,
            (own, Int64) => own.is_integer() || matches!(own, Decimal128(_, 0)),
            (own, Float64 | Decimal128(..)) => own.is_numeric(),
            (own, Utf8) => !own.is_nested(),
            (Date32 | Timestamp(..), Timestamp(..)) | (List(_), List(_)) => true,
            _ => false,
        };
        if fits { self.typer.cast(self.arg(at), wanted) } else { Err(self.misfit()) }
    }

    /// The arguments as these parameters take them. Any further ones are like the last.
    fn all_taken(&self, takes: &[DataType]) -> Result<Vec<Expr>> {
        (0..self.args.len()).map(|at| self.taken(at, &takes[at.min(takes.len() - 1)])).collect()
    }

    fn kernel(&self, takes: &[DataType], gives: DataType, run: Run) -> Result<Expr> {
        Ok(Kernel::new(self.name, gives, run).call(self.all_taken(takes)?))
    }

    /// As [`kernel`](Self::kernel), for one that cannot fail.
    fn total(&self, takes: &[DataType], gives: DataType, run: Run) -> Result<Expr> {
        Ok(Kernel::total(self.name, gives, run).call(self.all_taken(takes)?))
    }

    /// The value of an argument that has to be the same for every row.
    fn constant(&self, at: usize) -> Result<ScalarValue> {
        let value = self.typer.folded(self.arg(at)).as_literal().cloned();
        value.ok_or_else(|| mistake!("argument {} of {} has to be a constant", at + 1, self.name))
    }

    fn constant_text(&self, at: usize) -> Result<String> {
        Ok(self.constant(at)?.try_as_str().flatten().ok_or_else(|| self.misfit())?.to_owned())
    }

    /// Another of the dialect's functions.
    fn other(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        self.typer.builtin(name, args, None)
    }

    /// One of DataFusion's functions.
    fn datafusions(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        let function = self.typer.session.scalar_functions().get(name).ok_or_else(|| self.misfit())?;
        self.typer.invoke(function, args).map_err(|_| self.misfit())
    }
}

impl Typer<'_> {
    /// `name` is in lowercase.
    pub(crate) fn call(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        match self.session.scalar_functions().get(name) {
            Some(function) if !is_builtin(function) => self.invoke(function, args),
            function => self.builtin(name, args, function.map(Arc::as_ref)),
        }
    }

    /// One of the families' functions, or else DataFusion's of that name.
    pub(crate) fn builtin(&self, name: &str, args: Vec<Expr>, datafusions: Option<&ScalarUDF>) -> Result<Expr> {
        let registered = |name: &str| self.session.scalar_functions().get(name).map(Arc::as_ref);
        let datafusions = datafusions.or_else(|| registered(name)).or_else(|| registered(&name.replacen("list_", "array_", 1)));
        // These are about Arrow's own types.
        let is_raw = name.starts_with("arrow_");
        let typed = |arg| if is_raw { self.type_of(&arg).map(|own| (arg, own)) } else { self.plain(arg) };
        let (args, types) = args.into_iter().map(typed).collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let mut call = Call { typer: self, name, args, types };
        for own in [name].into_iter().chain(datafusions.map(ScalarUDF::name)) {
            call.name = own;
            if let Some(found) = FAMILIES.iter().find_map(|family| family(&call).transpose()) {
                return found;
            }
        }
        self.invoke(datafusions.ok_or_else(|| misfit(name, &call.types))?, call.args)
    }

    /// The arguments in the types that a function's signature asks for.
    pub(crate) fn coerced(&self, function: &impl UDFCoercionExt, args: Vec<Expr>) -> Result<Vec<Expr>> {
        let types = self.types_of(&args)?;
        let wanted = |types: &[DataType]| {
            fields_with_udf(&Vec::from_iter(types.iter().map(|own| Arc::new(Field::new("", own.clone(), true)))), function)
        };
        // A number with a point may be meant as a float, and a decimal with none as an integer.
        let inexact = types.iter().map(|own| match own {
            DataType::Decimal128(_, 0) => DataType::Int64,
            DataType::Decimal128(..) => DataType::Float64,
            other => other.clone(),
        });
        let fields = wanted(&types).or_else(|_| wanted(&Vec::from_iter(inexact))).map_err(|_| misfit(function.name(), &types))?;
        let coerce = |((arg, own), to): ((Expr, &DataType), &DataType)| match own == to {
            true => arg,
            false if let Ok(value) = self.cast(arg.clone(), &self.plain_type(to)) => {
                if self.plain_type(to) == *to {
                    value
                } else {
                    self.arrow_cast(value, to)
                }
            }
            false => self.arrow_cast(arg, to),
        };
        Ok(args.into_iter().zip(&types).zip(fields.iter().map(|field| field.data_type())).map(coerce).collect())
    }

    pub(crate) fn invoke(&self, function: &ScalarUDF, args: Vec<Expr>) -> Result<Expr> {
        let mut args = self.coerced(function, args)?;
        // DataFusion's functions take a list's items to be called `item`, and a table's are `element`.
        for arg in args.iter_mut().filter(|_| is_builtin(function)) {
            let own = self.type_of(arg)?;
            if with_items(&own) != own {
                *arg = self.arrow_cast(arg.clone(), &with_items(&own));
            }
        }
        let call = function.call(args);
        match self.type_of(&call) {
            Ok(_) if !is_builtin(function) => Ok(call),
            Ok(_) => self.result(call),
            Err(error) => refuse!("{} cannot take these arguments: {}", function.name(), excerpt(error.find_root().message())),
        }
    }

    /// The result of one of DataFusion's functions, in its plain type. Its counts are unsigned, and SQL's are not.
    pub(crate) fn result(&self, call: Expr) -> Result<Expr> {
        if self.type_of(&call)? == DataType::UInt64 { self.cast(call, &DataType::Int64) } else { Ok(self.plain(call)?.0) }
    }

    /// An expression's value, if it is the same for every row and in every run. Otherwise the expression.
    pub(crate) fn folded(&self, expr: Expr) -> Expr {
        crate::optimise::constant(expr)
    }
}

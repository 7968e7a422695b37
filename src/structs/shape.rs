//! What a Rust type holds, found by letting it deserialise itself from made-up values.
//!
//! A type may refuse such a value, as a URL refuses empty text. That field's shape is known by then, so the next pass skips it.

use std::any::type_name;

use arrow::datatypes::{DataType, Field, TimeUnit};
use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use rust_decimal::Decimal;
use serde::Deserializer;
use serde::de::value::Error;
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, MapAccess, SeqAccess, Visitor};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum TypeShape {
    #[default]
    Untraced,
    /// A type with no single column type, such as an enum with data or a recursive type.
    Opaque,
    Plain(DataType),
    Decimal,
    Json,
    /// The parts correspond to the [children](crate::zset::children) of the column's type.
    Nested(Nesting, Vec<(String, TypeShape)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Nesting {
    Struct,
    /// A struct some of whose names are aliases of others.
    Aliased,
    Tuple,
    List,
    Map,
}

impl TypeShape {
    pub(super) fn of<T: DeserializeOwned>() -> Self {
        let mut shape = Self::Untraced;
        loop {
            let before = shape.clone();
            drop(T::deserialize(Tracer { shape: &mut shape, outer: vec![] }));
            if shape.is_traced() || shape == before {
                return shape;
            }
        }
    }

    fn parts(&self) -> &[(String, Self)] {
        if let Self::Nested(_, parts) = self { parts } else { &[] }
    }

    fn is_traced(&self) -> bool {
        *self != Self::Untraced && self.parts().iter().all(|(_, part)| part.is_traced())
    }

    fn give_up(&mut self) {
        match self {
            Self::Untraced => *self = Self::Opaque,
            Self::Nested(_, parts) => parts.iter_mut().for_each(|(_, part)| part.give_up()),
            _ => {}
        }
    }

    /// Whether any field, at any depth, is a JSON value.
    pub(super) fn holds_json(&self) -> bool {
        self.parts().iter().any(|(_, part)| *part == Self::Json || part.holds_json())
    }

    /// The part that corresponds to a column's child: by `name` in a struct, and otherwise by the position `at`.
    pub(super) fn part(&self, at: usize, name: &str) -> &Self {
        let found = match self {
            Self::Nested(Nesting::Struct | Nesting::Aliased, parts) => parts.iter().find(|(own, _)| own == name),
            _ => self.parts().get(at),
        };
        found.map_or(&Self::Opaque, |(_, part)| part)
    }

    /// The column type for this shape. `Err` names a field that has none, and is empty if the shape itself has none.
    pub(super) fn column_type(&self, decimal: &DataType) -> Result<DataType, String> {
        let field = |(name, part): &(String, Self)| {
            let named = |inner: String| if inner.is_empty() { name.clone() } else { inner };
            Ok(Field::new(name, part.column_type(decimal).map_err(named)?, true))
        };
        let mut fields = self.parts().iter().map(field).collect::<Result<Vec<_>, String>>()?;
        Ok(match self {
            Self::Plain(data_type) => data_type.clone(),
            Self::Decimal => decimal.clone(),
            Self::Json => DataType::Utf8,
            Self::Nested(Nesting::Struct | Nesting::Tuple, _) => DataType::Struct(fields.into()),
            Self::Nested(Nesting::List, _) => DataType::List(fields.remove(0).into()),
            Self::Nested(Nesting::Map, _) if let DataType::Struct(pair) = fields[0].data_type() => {
                let pair = vec![(*pair[0]).clone().with_nullable(false), (*pair[1]).clone()];
                DataType::Map(Field::new_struct(fields[0].name(), pair, false).into(), false)
            }
            _ => return Err(String::new()),
        })
    }

    /// Makes the shape nested, and returns its parts. Parts that an earlier pass has traced are kept.
    fn nest(&mut self, nesting: Nesting, names: impl IntoIterator<Item = impl ToString>) -> &mut [(String, Self)] {
        if !matches!(self, Self::Nested(..)) {
            *self = Self::Nested(nesting, names.into_iter().map(|name| (name.to_string(), Self::Untraced)).collect());
        }
        if let Self::Nested(_, parts) = self { parts } else { &mut [] }
    }
}

struct Tracer<'a> {
    shape: &'a mut TypeShape,
    /// The names of the enclosing types, to detect a recursive type.
    outer: Vec<&'static str>,
}

/// Whether the visitor produces a `T`. Type names are compared, since a visitor's value has no `TypeId`.
fn makes<'de, V: Visitor<'de>, T>() -> bool {
    type_name::<V::Value>() == type_name::<T>()
}

impl Tracer<'_> {
    fn opaque<T>(self) -> Result<T, Error> {
        *self.shape = TypeShape::Opaque;
        Err(Error::custom("it has no column type"))
    }

    fn inside<'de, V: Visitor<'de>>(mut self) -> Result<Self, Error> {
        if self.outer.contains(&type_name::<V::Value>()) {
            return self.opaque();
        }
        self.outer.push(type_name::<V::Value>());
        Ok(self)
    }
}

macro_rules! plain {
    ($($method:ident: $data_type:ident, $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            *self.shape = TypeShape::Plain(DataType::$data_type);
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    plain! {
        deserialize_bool: Boolean, visit_bool(true);
        deserialize_i8: Int8, visit_i8(1);
        deserialize_i16: Int16, visit_i16(1);
        deserialize_i32: Int32, visit_i32(1);
        deserialize_i64: Int64, visit_i64(1);
        deserialize_u8: UInt8, visit_u8(1);
        deserialize_u16: UInt16, visit_u16(1);
        deserialize_u32: UInt32, visit_u32(1);
        deserialize_u64: UInt64, visit_u64(1);
        deserialize_f32: Float32, visit_f32(1.0);
        deserialize_f64: Float64, visit_f64(1.0);
        deserialize_char: UInt32, visit_char('a');
        deserialize_bytes: Binary, visit_bytes(&[]);
        deserialize_byte_buf: Binary, visit_byte_buf(vec![]);
        deserialize_unit: Null, visit_unit();
    }

    serde::forward_to_deserialize_any!(i128 u128 unit_struct identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if makes::<V, Decimal>() {
            self.deserialize_str(visitor)
        } else if makes::<V, serde_json::Value>() {
            *self.shape = TypeShape::Json;
            visitor.visit_unit()
        } else {
            self.opaque()
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let timestamp = |zone: Option<&str>| TypeShape::Plain(DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into)));
        let (shape, text) = match () {
            // Chrono deserialises a `DateTime` in any zone through `DateTime<FixedOffset>`.
            () if makes::<V, DateTime<FixedOffset>>() => (timestamp(Some("UTC")), "2000-01-01T00:00:00Z"),
            () if makes::<V, NaiveDateTime>() => (timestamp(None), "2000-01-01T00:00:00"),
            () if makes::<V, NaiveDate>() => (TypeShape::Plain(DataType::Date32), "2000-01-01"),
            () if makes::<V, NaiveTime>() => (TypeShape::Plain(DataType::Time64(TimeUnit::Microsecond)), "00:00:00"),
            () if makes::<V, Decimal>() => (TypeShape::Decimal, "1"),
            () if makes::<V, uuid::Uuid>() => (TypeShape::Plain(DataType::Utf8), "00000000-0000-0000-0000-000000000000"),
            () => (TypeShape::Plain(DataType::Utf8), ""),
        };
        *self.shape = shape;
        visitor.visit_str(text)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Error> {
        match variants.first().map(|name| visitor.visit_enum(IntoDeserializer::<Error>::into_deserializer(*name))) {
            Some(Ok(value)) => {
                *self.shape = TypeShape::Plain(DataType::Utf8);
                Ok(value)
            }
            _ => self.opaque(),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self.inside::<V>()?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self.inside::<V>()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self { shape, outer } = self.inside::<V>()?;
        visitor.visit_seq(InTurn { parts: shape.nest(Nesting::List, ["element"]).iter_mut(), outer })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        let Self { shape, outer } = self.inside::<V>()?;
        visitor.visit_seq(InTurn { parts: shape.nest(Nesting::Tuple, 0..len).iter_mut(), outer })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // A row that is a map, or a struct with a flattened field, has whatever columns it is given.
        if self.outer.is_empty() {
            return self.opaque();
        }
        let Self { shape, outer } = self.inside::<V>()?;
        let entries = &mut shape.nest(Nesting::Map, ["key_value"])[0].1;
        visitor.visit_map(InTurn { parts: entries.nest(Nesting::Tuple, ["key", "value"]).iter_mut(), outer })
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Error> {
        let Self { shape, outer } = self.inside::<V>()?;
        let is_again = shape.is_traced();
        let waiting = shape.nest(Nesting::Struct, names).iter_mut().filter(|(_, part)| is_again || !part.is_traced());
        let mut fields = ByName { waiting: Vec::from_iter(waiting).into_iter(), named: None, outer };
        let value = visitor.visit_map(&mut fields);
        // A visitor fails between a name and its value only if the name is an alias of a field that it already has.
        let is_aliased = fields.named.is_some();
        drop(fields);
        if let (true, TypeShape::Nested(nesting, _)) = (is_aliased, shape) {
            *nesting = Nesting::Aliased;
        }
        value
    }
}

/// The items of a list or a tuple, or a map's key and value.
struct InTurn<'a> {
    parts: std::slice::IterMut<'a, (String, TypeShape)>,
    outer: Vec<&'static str>,
}

impl<'de> SeqAccess<'de> for InTurn<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.parts.next().map(|(_, shape)| seed.deserialize(Tracer { shape, outer: self.outer.clone() })).transpose()
    }
}

impl<'de> MapAccess<'de> for InTurn<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.next_element_seed(seed)?.ok_or_else(|| Error::custom("a map has no more values"))
    }
}

/// The fields of a struct.
struct ByName<'a> {
    waiting: std::vec::IntoIter<&'a mut (String, TypeShape)>,
    /// The field whose name has been given to the visitor, and whose value has not.
    named: Option<&'a mut TypeShape>,
    outer: Vec<&'static str>,
}

impl<'de> MapAccess<'de> for ByName<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((name, shape)) = self.waiting.next() else { return Ok(None) };
        self.named = Some(shape);
        seed.deserialize(name.as_str().into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let shape = self.named.take().ok_or_else(|| Error::custom("a value comes after its name"))?;
        let before = shape.clone();
        let value = seed.deserialize(Tracer { shape, outer: self.outer.clone() });
        // A field that made no progress would block the later fields in every pass.
        if *shape == before {
            shape.give_up();
        }
        value
    }
}

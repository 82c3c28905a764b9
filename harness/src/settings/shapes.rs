//! Values that may be written in more than one shape.
//!
//! Each has a visitor of its own because serde's `untagged` loses the place and the reason of an
//! error.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde_json::{Value, json};

use super::values::parse_duration;

/// The schema of one of these words, or a list of them.
pub fn words(words: &[&str]) -> Value {
    json!([{"enum": words}, {"type": "array", "items": {"enum": words}}])
}

/// Matches a number with its unit.
const TIME: &str = r"[0-9]\s*[A-Za-zµ]";
const SLOW: &str = "a duration such as \"5m\", or false";
const QUOTED: &str = "a string: put the value in quotes";

/// Implements `Deserialize` from one arm for each shape that a type accepts, and `JsonSchema` if a
/// schema is given.
macro_rules! shapes {
    (
        $name:ident $(<$inner:ident>)?, $expecting:expr,
        $(schema: $schema:tt,)?
        $(string($text:ident) => $from_text:expr,)?
        $(integer($integer:ident) => $from_integer:expr,)?
        $(decimal($decimal:ident) => $from_decimal:expr,)?
        $(boolean($boolean:ident) => $from_boolean:expr,)?
        $(list($list:ident) => $from_list:expr,)?
        $(table($table:ident) => $from_table:expr,)?
    ) => {
        $(impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        })?

        impl<'de, $($inner: Deserialize<'de>)?> Deserialize<'de> for $name<$($inner)?> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(Shapes::<Self>(PhantomData))
            }
        }

        impl<'de, $($inner: Deserialize<'de>)?> Visitor<'de> for Shapes<$name<$($inner)?>> {
            type Value = $name<$($inner)?>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($expecting)
            }
            $(fn visit_str<E: Error>(self, $text: &str) -> Result<Self::Value, E> { $from_text })?
            $(fn visit_i64<E: Error>(self, $integer: i64) -> Result<Self::Value, E> { $from_integer })?
            $(fn visit_f64<E: Error>(self, $decimal: f64) -> Result<Self::Value, E> { $from_decimal })?
            $(fn visit_bool<E: Error>(self, $boolean: bool) -> Result<Self::Value, E> { $from_boolean })?
            $(fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                let $list = SeqAccessDeserializer::new(list);
                $from_list
            })?
            $(fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                let $table = MapAccessDeserializer::new(table);
                $from_table
            })?
        }
    };
}

/// The visitor that makes a `T`.
struct Shapes<T>(PhantomData<T>);

/// A bare number is read as text too, so that the error says which unit to add.
fn duration<E: Error>(written: impl ToString) -> Result<Duration, E> {
    parse_duration(&written.to_string()).map_err(E::custom)
}

/// A length of time with its unit.
#[derive(Clone, Copy)]
pub struct Time(pub Duration);

shapes! { Time, "a duration such as \"90s\"",
    schema: {"type": "string", "pattern": TIME, "examples": ["90s", "1h 30m"]},
    string(text) => duration(text).map(Time),
    integer(number) => duration(number).map(Time),
    decimal(number) => duration(number).map(Time),
}

/// The least and the most of a time that the seed decides.
pub struct Times(pub Duration, pub Duration);

shapes! { Times, "a duration such as \"1s\", or a list of the least and the most",
    schema: {"type": ["string", "array"], "pattern": TIME, "items": {"type": "string", "pattern": TIME}},
    string(text) => duration(text).map(|time| Times(time, time)),
    integer(number) => duration(number).map(|time| Times(time, time)),
    list(list) => match Vec::<Time>::deserialize(list)?[..] {
        [Time(least), Time(most)] if least <= most => Ok(Times(least, most)),
        _ => Err(Error::custom("a range is two durations, the shorter first")),
    },
}

/// When a phase counts as slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slow {
    Learned,
    After(Duration),
    Off,
}

shapes! { Slow, SLOW,
    schema: {"type": ["string", "boolean"], "pattern": TIME},
    string(text) => match text.contains(|c: char| c.is_ascii_digit()) {
        true => duration(text).map(Slow::After),
        false => Err(Error::invalid_type(Unexpected::Str(text), &SLOW)),
    },
    integer(number) => duration(number).map(Slow::After),
    boolean(on) => Ok(if on { Slow::Learned } else { Slow::Off }),
}

/// One string, or a list of them.
#[derive(Clone)]
pub struct Strings(pub Vec<String>);

shapes! { Strings, "a string or a list of strings",
    schema: {"type": ["string", "array"], "items": {"type": "string"}},
    string(text) => Ok(Strings(vec![text.into()])),
    list(list) => Vec::deserialize(list).map(Strings),
}

/// What `run` holds.
#[derive(Clone)]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

shapes! { Command, "a shell command, or a list of a program and its arguments",
    schema: {"type": ["string", "array"], "items": {"type": "string"}},
    string(text) => Ok(Command::Shell(text.into())),
    list(list) => Vec::deserialize(list).map(Command::Argv),
}

/// A value that is handed on as text. Decimals are refused because `1.30` would become `1.3`.
#[derive(Clone)]
pub struct Scalar(pub String);

shapes! { Scalar, QUOTED,
    schema: {"type": ["string", "integer", "boolean"]},
    string(text) => Ok(Scalar(text.into())),
    integer(number) => Ok(Scalar(number.to_string())),
    boolean(value) => Ok(Scalar(value.to_string())),
}

/// A scalar, or a table of settings: TOML reads the key `image.tag` as a table in a table.
#[derive(Clone)]
pub enum Setting {
    Value(String),
    Table(BTreeMap<String, Setting>),
}

shapes! { Setting, QUOTED,
    schema: {"type": ["string", "integer", "boolean", "object"]},
    string(text) => Ok(Setting::Value(text.into())),
    integer(number) => Ok(Setting::Value(number.to_string())),
    boolean(value) => Ok(Setting::Value(value.to_string())),
    table(table) => {
        let table = BTreeMap::<String, Setting>::deserialize(table)?;
        // The toml crate presents a date as a table with a private key.
        if table.keys().any(|key| key.starts_with("$__toml")) {
            return Err(Error::invalid_type(Unexpected::Other("a date"), &QUOTED));
        }
        Ok(Setting::Table(table))
    },
}

/// `[name]` or any number of `[[name]]`.
pub struct Tables<T>(pub Vec<T>);

impl<T: JsonSchema> JsonSchema for Tables<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}s", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()]})
    }
}

shapes! { Tables<T>, "a table or a list of tables",
    list(list) => Vec::deserialize(list).map(Tables),
    table(table) => T::deserialize(table).map(|one| Tables(vec![one])),
}

/// A table and nothing else. A derived struct would also take a list, field by field.
#[derive(Clone, JsonSchema)]
#[schemars(inline, transparent)]
pub struct Table<T>(pub T);

shapes! { Table<T>, "one table, as [name] or name = { key = \"value\" }",
    table(table) => T::deserialize(table).map(Table),
}

impl<T> Deref for Table<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

//! Values that may be written in more than one shape.
//!
//! Each has a visitor of its own because serde's `untagged` loses the place and the reason of an
//! error.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde_json::{Value, json};

use super::values::parse_duration;

/// A key that may be absent.
pub type Key<T> = Option<Spanned<T>>;

/// A value with its place in the text. It wraps toml's type only to give it a schema.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(bound = "T: JsonSchema")]
pub struct Spanned<T>(#[schemars(with = "T")] pub toml::Spanned<T>);

impl<T> std::ops::Deref for Spanned<T> {
    type Target = toml::Spanned<T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The schema of one of these words, or a list of them.
pub fn words(words: &[&str]) -> Value {
    json!([{"enum": words}, {"type": "array", "items": {"enum": words}}])
}

/// Matches a number with its unit.
const TIME: &str = r"[0-9]\s*[A-Za-zµ]";

/// Implements `Deserialize` from the visitor's methods for the shapes that a type accepts, and
/// `JsonSchema` from the schema of those shapes.
macro_rules! shapes {
    ($type:ty, $expecting:literal, $schema:tt, $($methods:tt)*) => {
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Shapes;
                impl<'de> Visitor<'de> for Shapes {
                    type Value = $type;
                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        f.write_str($expecting)
                    }
                    $($methods)*
                }
                deserializer.deserialize_any(Shapes)
            }
        }
    };
}

/// A length of time with its unit.
#[derive(Clone, Copy)]
pub struct Time(pub Duration);

shapes! { Time, "a duration such as \"90s\"",
    {"type": "string", "pattern": TIME, "examples": ["90s", "1h 30m"]},
    fn visit_str<E: Error>(self, text: &str) -> Result<Time, E> {
        parse_duration(text).map(Time).map_err(E::custom)
    }
    fn visit_i64<E: Error>(self, number: i64) -> Result<Time, E> {
        self.visit_str(&number.to_string())
    }
    fn visit_f64<E: Error>(self, number: f64) -> Result<Time, E> {
        self.visit_str(&number.to_string())
    }
}

/// The least and the most of a time that the seed decides.
pub struct Times(pub Duration, pub Duration);

shapes! { Times, "a duration such as \"1s\", or a list of the least and the most",
    {"type": ["string", "array"], "pattern": TIME, "items": {"type": "string", "pattern": TIME}},
    fn visit_str<E: Error>(self, text: &str) -> Result<Times, E> {
        parse_duration(text).map(|time| Times(time, time)).map_err(E::custom)
    }
    fn visit_i64<E: Error>(self, number: i64) -> Result<Times, E> {
        self.visit_str(&number.to_string())
    }
    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Times, A::Error> {
        match Vec::<Time>::deserialize(SeqAccessDeserializer::new(list))?[..] {
            [Time(least), Time(most)] if least <= most => Ok(Times(least, most)),
            _ => Err(A::Error::custom("a range is two durations, the shorter first")),
        }
    }
}

/// When a phase counts as slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slow {
    Learned,
    After(Duration),
    Off,
}

shapes! { Slow, "a duration such as \"5m\", or false",
    {"type": ["string", "boolean"], "pattern": TIME},
    fn visit_bool<E: Error>(self, on: bool) -> Result<Slow, E> {
        Ok(if on { Slow::Learned } else { Slow::Off })
    }
    fn visit_str<E: Error>(self, text: &str) -> Result<Slow, E> {
        if !text.contains(|c: char| c.is_ascii_digit()) {
            return Err(E::invalid_type(Unexpected::Str(text), &self));
        }
        parse_duration(text).map(Slow::After).map_err(E::custom)
    }
    fn visit_i64<E: Error>(self, number: i64) -> Result<Slow, E> {
        self.visit_str(&number.to_string())
    }
}

/// One string, or a list of them.
#[derive(Clone)]
pub struct Strings(pub Vec<String>);

shapes! { Strings, "a string or a list of strings",
    {"type": ["string", "array"], "items": {"type": "string"}},
    fn visit_str<E: Error>(self, text: &str) -> Result<Strings, E> {
        Ok(Strings(vec![text.into()]))
    }
    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Strings, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Strings)
    }
}

/// What `run` holds.
#[derive(Clone)]
pub enum Command {
    Shell(String),
    Argv(Vec<String>),
}

shapes! { Command, "a shell command, or a list of a program and its arguments",
    {"type": ["string", "array"], "items": {"type": "string"}},
    fn visit_str<E: Error>(self, text: &str) -> Result<Command, E> {
        Ok(Command::Shell(text.into()))
    }
    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Command, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Command::Argv)
    }
}

/// A value that is handed on as text. Decimals are refused because `1.30` would become `1.3`.
#[derive(Clone)]
pub struct Scalar(pub String);

shapes! { Scalar, "a string: put the value in quotes",
    {"type": ["string", "integer", "boolean"]},
    fn visit_str<E: Error>(self, text: &str) -> Result<Scalar, E> {
        Ok(Scalar(text.into()))
    }
    fn visit_i64<E: Error>(self, number: i64) -> Result<Scalar, E> {
        Ok(Scalar(number.to_string()))
    }
    fn visit_bool<E: Error>(self, value: bool) -> Result<Scalar, E> {
        Ok(Scalar(value.to_string()))
    }
}

/// A scalar, or a table of settings: TOML reads the key `image.tag` as a table in a table.
#[derive(Clone)]
pub enum Setting {
    Value(String),
    Table(BTreeMap<String, Setting>),
}

shapes! { Setting, "a string: put the value in quotes",
    {"type": ["string", "integer", "boolean", "object"]},
    fn visit_str<E: Error>(self, text: &str) -> Result<Setting, E> {
        Ok(Setting::Value(text.into()))
    }
    fn visit_i64<E: Error>(self, number: i64) -> Result<Setting, E> {
        Ok(Setting::Value(number.to_string()))
    }
    fn visit_bool<E: Error>(self, value: bool) -> Result<Setting, E> {
        Ok(Setting::Value(value.to_string()))
    }
    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Setting, A::Error> {
        let table = BTreeMap::<String, Setting>::deserialize(MapAccessDeserializer::new(table))?;
        // The toml crate presents a date as a table with a private key.
        if table.keys().any(|key| key.starts_with("$__toml")) {
            return Err(A::Error::invalid_type(Unexpected::Other("a date"), &self));
        }
        Ok(Setting::Table(table))
    }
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

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Tables<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Shapes<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Shapes<T> {
            type Value = Vec<T>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table or a list of tables")
            }
            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(table)).map(|one| vec![one])
            }
            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
        }
        deserializer.deserialize_any(Shapes(PhantomData)).map(Tables)
    }
}

/// A table and nothing else. A derived struct would also take a list, field by field.
#[derive(Clone, JsonSchema)]
#[schemars(transparent)]
pub struct Table<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Shapes<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Shapes<T> {
            type Value = T;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("one table, as [name] or name = { key = \"value\" }")
            }
            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(table))
            }
        }
        deserializer.deserialize_any(Shapes(PhantomData)).map(Table)
    }
}

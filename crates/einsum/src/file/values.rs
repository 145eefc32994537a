//! The values of a network file, in the forms that Python's programs write them.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use crate::{MAX_WORD_BYTES, Name, is_label};

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.spelling())
    }
}

/// JSON's keys are strings, so the label `7` and the key `"7"` are the same.
impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Names;
        impl Visitor<'_> for Names {
            type Value = Name;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a label: a string or a whole number")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Name, E> {
                match text.len() {
                    0..=MAX_WORD_BYTES => Ok(Name::new(text)),
                    _ => Err(E::custom(format!(
                        "a label has over {MAX_WORD_BYTES} bytes"
                    ))),
                }
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Name, E> {
                Ok(Name::new(&number.to_string()))
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Name, E> {
                Ok(Name::new(&number.to_string()))
            }
        }
        deserializer.deserialize_any(Names)
    }
}

/// A number for each label. A plain map would take the last of two that disagree.
#[derive(Default, Serialize)]
pub(super) struct Counts(pub BTreeMap<Name, usize>);

impl Counts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de> Deserialize<'de> for Counts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Counts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a whole number for each label")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, Count(count))) = map.next_entry::<Name, _>()? {
            if let Some(other) = self.0.insert(name.clone(), count).filter(|&it| it != count) {
                let problem = format!("label {name} is given as {other} and as {count}");
                return Err(de::Error::custom(problem));
            }
        }
        Ok(self)
    }
}

/// A whole number, which may be written as `2.0`.
struct Count(usize);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = serde_json::Number::deserialize(deserializer)?;
        let float = number
            .as_f64()
            .filter(|it| it.fract() == 0.0 && (0.0..1e15).contains(it));
        let whole = number
            .as_u64()
            .or(float.map(|it| it as u64))
            .and_then(|it| it.try_into().ok());
        whole
            .map(Self)
            .ok_or_else(|| de::Error::custom(format!("{number} is no whole number of 0 or more")))
    }
}

/// Labels: a list, a string with one for each character, or the keys of an object, as cotengra holds the sliced ones.
#[derive(Default, Serialize)]
pub(super) struct Labels(pub Vec<Name>);

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Labels {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of labels, such as [\"a\", \"b\"] or []")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let name = |it| is_label(it).then_some(Name::Letter(it));
        let names = text.chars().map(name).collect::<Option<_>>();
        names.map(Self).ok_or_else(|| {
            E::custom("a string of labels must have a letter for each; write a list")
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(name) = list.next_element()? {
            self.0.push(name);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, IgnoredAny)) = map.next_entry()? {
            self.0.push(name);
        }
        Ok(self)
    }
}

/// An item of a path: a step, or the word with which `numpy.einsum_path` starts its own.
#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "a step is a list of positions, such as [0, 1]")]
pub(super) enum Step {
    Positions(Vec<usize>),
    Heading(Heading),
}

#[derive(Deserialize, Serialize)]
pub(super) enum Heading {
    #[serde(rename = "einsum_path")]
    OfNumPy,
}

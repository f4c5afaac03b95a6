//! How `extends` merges two files.

use serde::Deserializer;
use serde::de::DeserializeOwned;

use super::values::{Entries, Parsed};

/// Lays what a file says over what the file that it extends says.
pub trait Overlay {
    fn overlay(&mut self, newer: &Self);

    /// Reads the value of a key that the file has.
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error>
    where
        Self: DeserializeOwned,
    {
        Self::deserialize(deserializer)
    }
}

impl<T: Clone + DeserializeOwned> Overlay for Option<T> {
    /// A key with no value is a mistake, and must not quietly keep the inherited one.
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Some)
    }

    fn overlay(&mut self, newer: &Self) {
        if newer.is_some() {
            self.clone_from(newer);
        }
    }
}

impl<T: Clone> Overlay for Parsed<T> {
    fn overlay(&mut self, newer: &Self) {
        self.clone_from(newer);
    }
}

impl<K: Clone + PartialEq, V: Clone + Overlay> Overlay for Entries<K, V> {
    fn overlay(&mut self, newer: &Self) {
        for (key, value) in &newer.0 {
            match self.0.iter_mut().find(|(older, _)| older == key) {
                Some((_, older)) => older.overlay(value),
                None => self.0.push((key.clone(), value.clone())),
            }
        }
    }
}

//! Turns the rows of `keys.rs` into typed structs, and into a list for code that visits every key.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Value;

use super::effect::Applies;
use super::file::in_words;
use super::{KEYS, Settings};

/// The stage of the pipeline that a setting belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// Which files to read.
    Listing,
    /// How to read a file. Only these can be set when a trained run scores other files.
    Reading,
    Splitting,
    /// These cannot change once the text is counted.
    Tokenizing,
    Training,
}

impl Stage {
    /// Whether a run that is built on another run's counts takes the setting from it.
    pub fn is_inherited(self) -> bool {
        matches!(self, Self::Reading | Self::Splitting | Self::Tokenizing)
    }
}

/// One row of the table of settings.
pub(crate) struct Key {
    /// Such as `train.steps`.
    pub name: &'static str,
    pub stage: Stage,
    pub(super) applies: Applies,
    /// Its range in words. An enum has none, because serde's error lists its values.
    pub(super) expected: Option<&'static str>,
    pub(super) is_in_range: fn(&Settings) -> bool,
    pub(super) get: fn(&Settings) -> &dyn Slot,
    pub(super) get_mut: fn(&mut Settings) -> &mut dyn Slot,
    pub(super) eq: fn(&Settings, &Settings) -> bool,
    /// Copies its value from the first settings to the second.
    pub(super) copy: fn(&Settings, &mut Settings),
}

impl Key {
    pub fn named(name: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.name == name)
    }

    pub fn is_set(&self, settings: &Settings) -> bool {
        (self.get)(settings).is_set()
    }

    pub fn differs(&self, settings: &Settings, other: &Settings) -> bool {
        !(self.eq)(settings, other)
    }

    /// Its value, for a message.
    pub fn in_words(&self, settings: &Settings) -> String {
        (self.get)(settings).in_words()
    }
}

/// A field of [`Settings`], whatever its type.
pub(super) trait Slot {
    fn is_set(&self) -> bool;

    fn read(&mut self, value: Value) -> Result<(), toml::de::Error>;

    /// The value must be in its range, because TOML cannot hold every number or path.
    fn to_toml(&self) -> Option<Value>;

    fn in_words(&self) -> String;
}

impl<T: Debug + Serialize + DeserializeOwned> Slot for Option<T> {
    fn is_set(&self) -> bool {
        self.is_some()
    }

    fn read(&mut self, value: Value) -> Result<(), toml::de::Error> {
        *self = Some(value.try_into()?);
        Ok(())
    }

    fn to_toml(&self) -> Option<Value> {
        Some(Value::try_from(self.as_ref()?).expect("TOML can hold a value that is in its range"))
    }

    fn in_words(&self) -> String {
        let Some(value) = self else { return in_words(None) };
        Value::try_from(value).map_or_else(|_| format!("{value:?}"), |toml| in_words(Some(&toml)))
    }
}

/// What a row's default means for its type in [`Config`](super::Config), and for its value.
macro_rules! by_default {
    (type unset, $type:ty) => { Option<$type> };
    (type $default:tt, $type:ty) => { $type };
    (resolved unset, $value:expr) => { $value };
    (resolved $default:tt, $value:expr) => { $value? };
    (fixed { $value:expr }) => { Some($value) };
    (fixed $default:tt) => { None };
}

/// Declares each table twice: as it is asked for, where any key may be unset, and as it is
/// resolved.
macro_rules! declare_settings {
    ($(#[$doc:meta] $table:ident: $Asked:ident => $Resolved:ident {
        $(
            $(#[$key_doc:meta])+
            $key:ident: $type:ty = $default:tt, $range:expr, $applies:expr, $stage:ident;
        )+
    })+) => {
        $(
            #[$doc]
            #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
            #[serde(deny_unknown_fields)]
            #[non_exhaustive]
            pub struct $Asked {
                $($(#[$key_doc])+ pub $key: Option<$type>,)+
            }

            #[$doc]
            #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
            #[non_exhaustive]
            pub struct $Resolved {
                $($(#[$key_doc])+ pub $key: by_default!(type $default, $type),)+
            }
        )+

        /// Every setting, in the order of the table.
        pub(crate) static KEYS: &[Key] = &[$($(Key {
            name: concat!(stringify!($table), ".", stringify!($key)),
            stage: Stage::$stage,
            applies: $applies,
            expected: Allowed::<$type>::words($range),
            is_in_range: |settings| settings.$table.$key.as_ref().is_none_or($range.test),
            get: |settings| &settings.$table.$key,
            get_mut: |settings| &mut settings.$table.$key,
            eq: |settings, other| settings.$table.$key == other.$table.$key,
            copy: |from, to| to.$table.$key.clone_from(&from.$table.$key),
        },)+)+];

        impl super::Settings {
            /// The defaults that are the same for every run.
            pub(crate) fn fixed_defaults() -> Self {
                Self { $($table: $Asked { $($key: by_default!(fixed $default),)+ },)+ file: None }
            }

            /// These settings as a `Config`, unchecked. `None` if a required key is unset.
            pub(crate) fn into_config(self) -> Option<super::Config> {
                Some(super::Config {
                    $($table: $Resolved {
                        $($key: by_default!(resolved $default, self.$table.$key),)+
                    },)+
                })
            }
        }

        impl super::Config {
            /// Settings that ask for each of these values.
            pub(crate) fn settings(&self) -> super::Settings {
                super::Settings {
                    $($table: $Asked { $($key: self.$table.$key.clone().into(),)+ },)+
                    file: None,
                }
            }
        }
    };
}

pub(super) use {by_default, declare_settings};

//! Turns the one list of settings into their structs, and the loops over their fields.

/// Declares, for each table, a struct of what is asked for and a struct of what it comes to.
///
/// A line reads `key: Type = rule;`. With `key: Type as Option<Type>`, it may stay unset.
macro_rules! tables {
    ($(
        $(#[$table_doc:meta])*
        $table:ident: $Asked:ident => $Resolved:ident {
            $($(#[$doc:meta])* $key:ident: $type:ty $(as $optional:ty)? = $rule:expr;)+
        }
    )+) => {
        /// Settings as they are asked for: `None` leaves a key to its default.
        /// [`Settings::resolve`] checks them and adds the defaults.
        ///
        /// ```
        /// let mut settings = bigram::Settings::load("small.toml")?;
        /// settings.train.learning_rate = Some(0.2);
        /// settings.set("train.steps", "50")?;
        /// assert_eq!(settings.resolve()?.train.steps, 50);
        /// # Ok::<(), bigram::Error>(())
        /// ```
        #[derive(Clone, Debug, Default)]
        pub struct Settings {
            $($(#[$table_doc])* pub $table: $Asked,)+
            pub(crate) written: super::Written,
            /// For each key that was read: its line in the config, if any, and what it came to.
            pub(super) as_read: BTreeMap<String, (Option<usize>, Option<Value>)>,
        }

        /// Every setting, checked and with its default. `docs/settings.md` explains each key.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[non_exhaustive]
        pub struct Config {
            $($(#[$table_doc])* pub $table: $Resolved,)+
        }

        $(
            $(#[$table_doc])*
            #[derive(Clone, Debug, Default, PartialEq)]
            #[non_exhaustive]
            pub struct $Asked {
                $($(#[$doc])* pub $key: Option<$type>,)+
            }

            $(#[$table_doc])*
            #[derive(Clone, Debug, PartialEq, Serialize)]
            #[non_exhaustive]
            pub struct $Resolved {
                $($(#[$doc])* pub $key: tables!(@first $($optional,)? $type),)+
            }
        )+

        /// Every setting's dotted name.
        pub(crate) const KEYS: &[&str] = &[$($(tables!(@key $table $key),)+)+];

        impl Settings {
            /// Reads `value` into the field `key`. Gives `None` if there is no such field.
            pub(super) fn assign(&mut self, key: &str, value: Value) -> Option<Result<(), String>> {
                match key {
                    $($(tables!(@key $table $key) => {
                        Some($rule.read(value).map(|typed| self.$table.$key = Some(typed)))
                    })+)+
                    _ => None,
                }
            }

            /// The field `key`, for messages and files.
            pub(crate) fn value(&self, key: &str) -> Option<Value> {
                match key {
                    $($(tables!(@key $table $key) => {
                        Value::try_from(self.$table.$key.as_ref()?).ok()
                    })+)+
                    _ => None,
                }
            }

            /// The first field that breaks its rule, and how.
            pub(super) fn broken_rule(&self) -> Option<(&'static str, String)> {
                $($(if let Some(Err(problem)) = self.$table.$key.as_ref().map(|typed| $rule.check(typed)) {
                    return Some((tables!(@key $table $key), problem));
                })+)+
                None
            }

            /// Copies the fields of `other` whose keys are `wanted`, set or not.
            pub(crate) fn take_from(&mut self, other: &Self, wanted: impl Fn(&str) -> bool) {
                $($(if wanted(tables!(@key $table $key)) {
                    self.$table.$key = other.$table.$key.clone();
                })+)+
            }
        }

        impl Config {
            /// Replaces each default for which `settings` have a value.
            pub(super) fn apply(&mut self, settings: &Settings) {
                $($(if let Some(asked) = settings.$table.$key.clone() {
                    self.$table.$key = asked.into();
                })+)+
            }

            /// The keys whose values differ in `other`.
            pub(crate) fn differing_keys(&self, other: &Self) -> Vec<&'static str> {
                let mut keys = Vec::new();
                $($(if self.$table.$key != other.$table.$key {
                    keys.push(tables!(@key $table $key));
                })+)+
                keys
            }
        }

        impl From<&Config> for Settings {
            fn from(config: &Config) -> Self {
                let mut settings = Self::default();
                $($(settings.$table.$key = config.$table.$key.clone().into();)+)+
                settings
            }
        }
    };
    (@key $table:ident $key:ident) => { concat!(stringify!($table), ".", stringify!($key)) };
    (@first $first:ty $(, $second:ty)?) => { $first };
}

pub(super) use tables;

//! What a request to resume asks of a run that has settings already.

use std::collections::BTreeSet;

use super::Settings;

/// A key with two values, both in TOML.
pub(crate) struct Difference {
    pub key: String,
    pub was: String,
    pub is: String,
}

/// Whether `key` lists corpus files. Those are compared by content, and not by path.
pub(crate) fn names_corpus(key: &str) -> bool {
    ["data.files", "data.validation_files", "data.test_files"].contains(&key)
}

impl Settings {
    /// A run's `current` settings, changed as `self` asks. The run was started with `original`.
    ///
    /// A line of the config file asks for nothing unless it has changed since then, because the run
    /// may have overridden that line from the start, or raised its steps since.
    pub(crate) fn applied_to(&self, current: &Self, original: &Self) -> Self {
        let mut asked = Self { written: current.written.clone(), ..self.clone() };
        let was_overridden = |key: &str| original.overrides.contains_key(key);
        let has_changed = |key: &str| self.written.get(key) != original.written.get(key);

        // A line that was deleted asks for the default.
        if self.source.is_some() {
            asked.written.retain(|key, _| {
                self.written.contains_key(key) || !has_changed(key) || was_overridden(key)
            });
        }
        // Unchanged paths to the corpus count too: they lead elsewhere once the project has moved.
        for (key, value) in &self.written {
            if has_changed(key) || names_corpus(key) && !was_overridden(key) {
                asked.written.insert(key.clone(), value.clone());
            }
        }
        // The run has its own copy of the tokenizer, wherever the same path leads now.
        asked.overrides.retain(|key, value| {
            key != "tokenizer.source" || original.overrides.get(key) != Some(value)
        });
        asked.lines.retain(|key, _| has_changed(key));
        asked
    }

    /// The keys whose written values differ in `later`.
    pub(crate) fn differences(&self, later: &Self) -> Vec<Difference> {
        let spelled = |settings: &Self, key: &str| {
            settings.written.get(key).map_or("unset".into(), toml::Value::to_string)
        };
        let keys: BTreeSet<_> = self.written.keys().chain(later.written.keys()).collect();
        let differing =
            keys.into_iter().filter(|&key| self.written.get(key) != later.written.get(key));
        differing
            .map(|key| Difference {
                key: key.clone(),
                was: spelled(self, key),
                is: spelled(later, key),
            })
            .collect()
    }
}

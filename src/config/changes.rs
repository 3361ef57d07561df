//! What a request to resume asks of a run that has settings already.

use super::rules::spelled;
use super::{Config, Settings, Written, names_corpus};

impl Settings {
    /// A run's `current` settings, changed as `self` asks. The run began with `original`.
    pub(crate) fn applied_to(&self, current: &Config, original: &Written) -> Self {
        let mut asked = Self::from(current);
        asked.take_from(self, |key| self.asks_for(key, original));
        asked
    }

    /// Whether the field `key` is what a line of the config file gave it.
    pub(crate) fn is_from_config(&self, key: &str) -> bool {
        matches!(self.as_read.get(key), Some((Some(_), read)) if *read == self.value(key))
    }

    fn asks_for(&self, key: &str, original: &Written) -> bool {
        let Written { origin, lines, overrides } = &self.written;
        let (is_edited, was_overridden) =
            (lines.get(key) != original.lines.get(key), original.overrides.contains_key(key));
        if self.value(key).is_none() {
            // A line that was deleted asks for the default.
            return origin.is_some() && !lines.contains_key(key) && is_edited && !was_overridden;
        }
        if self.is_from_config(key) {
            // An old line asks for nothing: the run may have overridden it, or raised its steps.
            // But an old path to the corpus leads elsewhere once the project has moved.
            return is_edited || names_corpus(key) && !was_overridden;
        }
        // The run has its own copy of the tokenizer, wherever the same name leads now.
        key != "tokenizer.source"
            || !was_overridden
            || overrides.get(key) != original.overrides.get(key)
    }
}

impl Config {
    /// The value of `key`, for a message.
    pub(crate) fn spelled(&self, key: &str) -> String {
        Settings::from(self).value(key).as_ref().map_or("unset".into(), spelled)
    }
}

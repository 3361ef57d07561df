//! Settings as a run stores them: in its record, and in its `config.toml`.

use std::fmt::Write;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_128;

use super::read::parse_values;
use super::tuned::TUNED_KEYS;
use super::{Config, KEYS, Origin, Settings, Values};
use crate::display::hex;
use crate::error::{Error, Result};
use crate::run_files::FORMAT;

const HEADING: &str = "# bigram run format ";

impl Config {
    /// Every value, under a heading with a version and a checksum, and then again those that are
    /// tuned defaults: the ones that were not `asked` for.
    pub(crate) fn to_saved(&self, asked: &Settings) -> String {
        let (values, mut body) = (self.to_values(), self.to_toml());
        body += "\n# Defaults that suit this corpus and model. A value above that still equals its \
                 line\n# here is chosen afresh, so that it suits whatever you change.\n[tuned]\n";
        let tuned = TUNED_KEYS.into_iter().filter(|key| asked.value(key).is_none());
        for (key, value) in tuned.filter_map(|key| values.get_key_value(key)) {
            _ = writeln!(body, "{key:?} = {value}");
        }
        let (written, _) = parse_values(&body, &Origin::File(String::new())).expect("it is TOML");
        format!(
            "{}\n# To train a run like this one, pass this file to --config. Edit a copy, not the \
             original.\n\n{body}",
            heading(FORMAT, &written)
        )
    }

    pub(crate) fn to_values(&self) -> Values {
        let settings = Settings::from(self);
        KEYS.iter().filter_map(|&key| Some((key.to_owned(), settings.value(key)?))).collect()
    }

    /// What a run of this `format` stored. Its paths and Hub name were resolved when it began.
    pub(crate) fn from_values(values: &Values, format: u64) -> Result<Self> {
        let mut settings = Settings::default();
        for (key, value) in values.iter().filter(|(key, _)| !key.starts_with("tuned.")) {
            let read = settings.assign(key, value.clone());
            read.unwrap_or(Err("is not a setting".into()))
                .map_err(|problem| Error::setting(key, problem))?;
        }
        settings.keep_behaviour_of(format);
        settings.resolve()
    }

    /// Reads a run's own config.toml, and says whether its checksum holds.
    pub(crate) fn from_saved(text: &str, path: &Path) -> Result<(Self, bool)> {
        let (values, _) = parse_values(text, &Origin::File(path.display().to_string()))?;
        let format =
            format_of(text, path)?.ok_or_else(|| Error::damaged(path, "has no heading"))?;
        let config = Self::from_values(&values, format)
            .map_err(|error| Error::damaged(path, format!("is edited or damaged ({error})")))?;
        Ok((config, text.starts_with(&heading(format, &values))))
    }
}

impl Settings {
    /// If `text` is a run's config.toml, frees its tuned values and keeps its release's behaviour.
    pub(super) fn adopt_saved(&mut self, text: &str, values: &Values) -> Result<()> {
        let mut tuned: Vec<&str> = TUNED_KEYS
            .into_iter()
            .filter(|&key| values.get(&format!("tuned.{key}")) == values.get(key))
            .collect();
        let format = format_of(text, self.origin().unwrap_or_default().as_ref())?;
        self.keep_behaviour_of(format.unwrap_or(FORMAT));
        if format == Some(1) {
            // Format 1 does not mark its tuned values, so each is held against its default.
            let config = self.resolve()?;
            let is_default = |key: &&str| {
                let mut freed = self.clone();
                freed.take_from(&Self::default(), |other| other == *key);
                values.contains_key(*key) && freed.resolve().is_ok_and(|freed| freed == config)
            };
            tuned = TUNED_KEYS.into_iter().filter(is_default).collect();
        }
        self.take_from(&Self::default(), |key| tuned.contains(&key));
        Ok(())
    }

    /// A setting that came after `format` gets the value that behaves as that format's release did.
    fn keep_behaviour_of(&mut self, format: u64) {
        if format < 2 {
            self.data.rules.get_or_insert(1);
            self.model.classes.get_or_insert(0);
        }
    }
}

/// The checksum is of the values, so an editor that changes line ends or spacing does no harm.
fn heading(format: u64, values: &Values) -> String {
    let values = serde_json::to_vec(values).expect("a config's values are JSON too");
    format!("{HEADING}{format}, checksum {}", hex(xxh3_128(&values)))
}

fn format_of(text: &str, path: &Path) -> Result<Option<u64>> {
    match text.strip_prefix(HEADING).and_then(|rest| rest.split_once(',')?.0.parse().ok()) {
        Some(format) if format > FORMAT => Err(Error::NewerFormat { path: path.into(), format }),
        format => Ok(format),
    }
}

//! The files of `configs/` and `data/`, built into the program so that it trains in any folder.

use std::path::Path;

pub(super) const PRESETS: [(&str, &str); 5] = [
    ("small.toml", include_str!("../../configs/small.toml")),
    ("places.toml", include_str!("../../configs/places.toml")),
    ("words.toml", include_str!("../../configs/words.toml")),
    ("overfit.toml", include_str!("../../configs/overfit.toml")),
    ("gpt2.toml", include_str!("../../configs/gpt2.toml")),
];

/// What the path of a built-in corpus starts with.
pub(super) const BUILT_IN: &str = "preset:";

/// The bytes behind a path such as `preset:prose.txt`.
pub(crate) fn built_in_corpus(path: &Path) -> Option<&'static [u8]> {
    match path.to_str()?.strip_prefix(BUILT_IN)? {
        "prose.txt" => Some(include_bytes!("../../data/prose.txt")),
        "places.txt" => Some(include_bytes!("../../data/places.txt")),
        _ => None,
    }
}

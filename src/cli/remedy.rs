//! What to do about an error, in flags. The library knows none.

use crate::Error;

/// The words that follow the error's own.
pub fn remedy(error: &Error) -> &'static str {
    match error {
        Error::NoCorpus => ", or try --config small.toml",
        Error::NoTestSplit => ": use --split validation",
        Error::FileExists(_) => ": choose another --out, or replace it with --force",
        Error::ForeignFile(_) => ": choose another --out",
        Error::RunExists(_) => ": continue it with --resume, or choose another --out",
        Error::NotARun(_) => {
            ": give the folder that `bigram train` wrote, such as checkpoints/small"
        }
        Error::Unsaved(_) => {
            ". If its training was stopped, start it again with that --out and without --resume"
        }
        Error::NothingToResume(_) => ": give --resume its folder, or start without --resume",
        _ => "",
    }
}

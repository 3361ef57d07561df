//! Advice on errors and warnings that names flags, which the library does not know.

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::config::likeliest_key;
use crate::{Error, Run, Warning};

/// The advice to append to the error's message.
pub fn for_error(error: &Error) -> &'static str {
    match error {
        Error::NoCorpus => ", or try --config small.toml",
        Error::NoTestSplit => ": use --split validation",
        Error::NoValidationSplit => ": use --split test",
        Error::NothingHeldOut => ": name files after the run's folder",
        Error::FileExists(_) => ": choose another --out, or replace it with --force",
        Error::ForeignFile(_) => ": choose another --out",
        Error::RunExists(path) if Run::has_diverged(path) => ": delete it, or choose another --out",
        Error::RunExists(_) => ": continue it with --resume, or choose another --out",
        Error::NotARun(_) => {
            ": give the folder that `bigram train` wrote, such as checkpoints/small"
        }
        Error::Unsaved(_) => {
            ". If its training was stopped, start it again with that --out and without --resume"
        }
        Error::NothingToResume(_) => ": give --resume its folder, or start without --resume",
        Error::Incomparable(_) => ", with --on",
        _ => "",
    }
}

pub fn for_warning(warning: &Warning) -> &'static str {
    match warning {
        Warning::Unfinished { is_resumable: true, .. } => {
            ". To finish it, give its folder to `bigram train --resume`"
        }
        Warning::NameAsText(_) => ". For the file, put --lines before its name, or pipe it in",
        _ => "",
    }
}

/// If `error` is about an unknown flag that means a setting, as `--lr` does, adds how to set that.
pub fn with_setting_for_flag(mut error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg)
        && let Some(key) = likeliest_key(flag.trim_start_matches('-'))
    {
        let tip = format!("to change that setting, use '--set {key}=VALUE'");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

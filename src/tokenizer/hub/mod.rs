//! Fetches a tokenizer.json from the Hugging Face Hub, sharing the cache of Python's
//! `huggingface_hub`.
//!
//! The `hf-hub` crate ignores most `HF_*` variables, and brings hundreds of crates. One small file
//! needs only two plain requests.

mod client;

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Error, Result};
use crate::support::write;
use client::{Client, Failure};

const FILE: &str = "tokenizer.json";
const OFFLINE_REMEDY: &str =
    "Go online once to cache it, or set tokenizer.source to the path of a tokenizer.json";

/// The cached file of the model `name`, downloaded first if need be.
pub(super) fn fetch(name: &str) -> Result<PathBuf> {
    let failed = |problem: &str| Error::Hub { name: name.to_owned(), problem: problem.to_owned() };
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if name.split('/').count() > 2 || !name.split('/').all(is_part) {
        return Err(failed("not a Hub name such as \"openai-community/gpt2\""));
    }
    let user_cache = path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = path("HF_HOME").or(user_cache.map(|cache| cache.join("huggingface")));
    let home =
        home.ok_or_else(|| failed("there is no home folder for the Hub's cache: set HF_HOME"))?;
    let cache = path("HF_HUB_CACHE")
        .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
        .unwrap_or_else(|| home.join("hub"));
    let model = cache.join(format!("models--{}", name.replace('/', "--")));
    let snapshot = |commit: &str| model.join("snapshots").join(commit).join(FILE);

    let main = model.join("refs").join("main");
    let cached_commit = fs::read_to_string(&main).ok().map(|commit| commit.trim().to_owned());
    let cached_commit = cached_commit.filter(|commit| is_commit(commit));
    let is_sound = |path: &PathBuf| fs::read(path).is_ok_and(|file| is_tokenizer(&file));
    if let Some(path) = cached_commit.as_deref().map(snapshot).filter(is_sound) {
        return Ok(path);
    }
    if let Some(name) =
        ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| is_on(name))
    {
        return Err(failed(&format!(
            "it is not cached, and {name} says to stay offline. {OFFLINE_REMEDY}"
        )));
    }

    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let client = Client::new(&endpoint, token(&home).map_err(failed)?);
    let (commit, file) = download(&client, name, cached_commit).map_err(|failure| {
        failed(&match failure {
            Failure::Status(status @ (401 | 403 | 404)) => format!(
                "the Hub has no {FILE} to give under that name (status {status}): check the \
                 name, or set HF_TOKEN if the model is gated"
            ),
            Failure::Status(status) => format!("the Hub answers with status {status}: try later"),
            Failure::Unreachable(reason) => {
                format!("the Hub cannot be reached, as when offline ({reason}). {OFFLINE_REMEDY}")
            }
            Failure::NotTheHub => format!(
                "the answer is not the Hub's {FILE}, as when a network wants a login first: log \
                 in, or check HF_ENDPOINT"
            ),
        })
    })?;
    store(&snapshot(&commit), &file)?;
    store(&main, commit.as_bytes())?;
    Ok(snapshot(&commit))
}

/// A commit of the model, and its file there.
fn download(
    client: &Client,
    name: &str,
    cached_commit: Option<String>,
) -> Result<(String, Vec<u8>), Failure> {
    let file_at = |commit: String| match client.get(&format!("/{name}/resolve/{commit}/{FILE}"))? {
        file if is_tokenizer(&file) => Ok((commit, file)),
        _ => Err(Failure::NotTheHub),
    };
    // Prefer the cached commit, because other programs may have cached other files from it.
    match cached_commit.map(file_at) {
        None | Some(Err(Failure::Status(400..500) | Failure::NotTheHub)) => {}
        Some(result) => return result,
    }
    let latest = client.commit(&format!("/{name}/resolve/main/{FILE}"))?;
    file_at(latest.filter(|commit| is_commit(commit)).ok_or(Failure::NotTheHub)?)
}

/// The user's token, unless they have asked that it not be sent. No message may quote it.
fn token(home: &Path) -> Result<Option<String>, &'static str> {
    let file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
    let text = variable("HF_TOKEN").or_else(|| fs::read_to_string(file).ok()).unwrap_or_default();
    match text.trim_start_matches('\u{FEFF}').split_whitespace().next() {
        _ if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") => Ok(None),
        Some(token) if !token.chars().all(|c| c.is_ascii_graphic()) => {
            Err("the Hub token has characters that no token has: check HF_TOKEN or the token file")
        }
        token => Ok(token.map(str::to_owned)),
    }
}

/// Whether `file` is whole, and no error page. Nothing else may enter the cache.
fn is_tokenizer(file: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct WithModel {
        #[serde(rename = "model")]
        _model: IgnoredAny,
    }
    serde_json::from_slice::<WithModel>(file).is_ok()
}

fn store(path: &Path, content: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
    write::replace(path, |file| file.write_all(content))
}

fn is_commit(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}

/// The path in a variable, with `~` expanded as Python's client expands it.
fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    Some(match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    })
}

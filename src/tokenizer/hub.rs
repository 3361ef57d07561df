//! Fetches a tokenizer.json from the Hugging Face Hub, sharing the cache of Python's
//! `huggingface_hub`.
//!
//! The `hf-hub` crate ignores most `HF_*` variables, and fails on mirrors that answer a range
//! request without an ETag. One small file needs only two plain requests.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::write;

const FILE: &str = "tokenizer.json";
const OFFLINE_REMEDY: &str =
    "Go online once to cache it, or set tokenizer.source to the path of a tokenizer.json";
const MOST_REDIRECTS: u32 = 5;

/// The cached file of the model `name`, downloaded first if need be.
pub(super) fn fetch(name: &str) -> Result<PathBuf> {
    let failed = |problem: &str| {
        Error::Tokenizer(format!("tokenizer.source {name:?} is not a file, and {problem}"))
    };
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if name.split('/').count() > 2 || !name.split('/').all(is_part) {
        return Err(failed("not a Hub name such as \"openai-community/gpt2\""));
    }
    let user_cache = variable("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = variable("HF_HOME")
        .map(PathBuf::from)
        .or(user_cache.map(|cache| cache.join("huggingface")));
    let home =
        home.ok_or_else(|| failed("there is no home folder for the Hub's cache: set HF_HOME"))?;
    let cache = variable("HF_HUB_CACHE").map_or_else(|| home.join("hub"), PathBuf::from);
    let model = cache.join(format!("models--{}", name.replace('/', "--")));
    let snapshot = |commit: &str| model.join("snapshots").join(commit).join(FILE);

    // Other programs may have cached other files of this commit, so it stays the one in use.
    let main = model.join("refs").join("main");
    let cached_commit = fs::read_to_string(&main)
        .ok()
        .map(|commit| commit.trim().to_owned())
        .filter(|commit| is_commit(commit));
    if let Some(path) = cached_commit.as_deref().map(snapshot).filter(|path| path.is_file()) {
        return Ok(path);
    }
    if variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
    {
        return Err(failed(&format!(
            "it is not cached, and HF_HUB_OFFLINE says to stay offline. {OFFLINE_REMEDY}"
        )));
    }

    let hub = Hub {
        endpoint: variable("HF_ENDPOINT")
            .map_or("https://huggingface.co".into(), |url| url.trim_end_matches('/').to_owned()),
        token: variable("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok()),
    };
    let commit = cached_commit
        .map_or_else(|| hub.latest_commit(name), Ok)
        .map_err(|problem| failed(&problem))?;
    let response = hub
        .request("GET", &format!("/{name}/resolve/{commit}/{FILE}"), MOST_REDIRECTS)
        .map_err(|problem| failed(&problem))?;
    store(&snapshot(&commit), response.into_reader())?;
    store(&main, commit.as_bytes())?;
    Ok(snapshot(&commit))
}

struct Hub {
    endpoint: String,
    token: Option<String>,
}

impl Hub {
    /// The Hub names the commit before it redirects to storage, but after it redirects an old name.
    fn latest_commit(&self, name: &str) -> Result<String, String> {
        let mut path = format!("/{name}/resolve/main/{FILE}");
        for _ in 0..MOST_REDIRECTS {
            let response = self.request("HEAD", &path, 0)?;
            match (response.header("x-repo-commit"), response.header("location")) {
                (Some(commit), _) if is_commit(commit) => return Ok(commit.to_owned()),
                (_, Some(location)) if location.starts_with('/') => path = location.to_owned(),
                _ => break,
            }
        }
        Err(format!("{} does not answer as the Hub does: check HF_ENDPOINT", self.endpoint))
    }

    fn request(&self, method: &str, path: &str, redirects: u32) -> Result<ureq::Response, String> {
        let agent = ureq::builder()
            .try_proxy_from_env(true)
            .timeout_connect(Duration::from_secs(15))
            .timeout_read(Duration::from_secs(120))
            .redirects(redirects)
            .redirect_auth_headers(ureq::RedirectAuthHeaders::SameHost)
            .build();
        let mut request = agent.request(method, &format!("{}{path}", self.endpoint));
        if let Some(token) = &self.token {
            request = request.set("authorization", &format!("Bearer {}", token.trim()));
        }
        request.call().map_err(|error| match error {
            ureq::Error::Status(status @ (401 | 403 | 404), _) => {
                format!(
                    "the Hub has no {FILE} to give under that name (status {status}): check \
                         the name, or set HF_TOKEN if the model is gated"
                )
            }
            error => {
                format!("the Hub cannot be reached, as when offline ({error}). {OFFLINE_REMEDY}")
            }
        })
    }
}

fn store(path: &Path, mut content: impl std::io::Read) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
    write::replace(path, |file| std::io::copy(&mut content, file).map(drop))
}

fn is_commit(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

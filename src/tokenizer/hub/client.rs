//! Requests to the Hub: its token, redirects, retries and proxies.

use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::variable;

const MOST_REDIRECTS: usize = 8;
/// The waits between attempts, unless the Hub names its own.
const WAITS_IN_MILLISECONDS: [u64; 4] = [250, 500, 1000, 2000];
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Several times the largest tokenizer.json in use.
const LARGEST_FILE: u64 = 256 << 20;

pub(super) enum Failure {
    Status(u16),
    Unreachable(String),
    /// Something answered, but not as the Hub does.
    NotTheHub,
}

pub(super) struct Client {
    endpoint: String,
    token: Option<String>,
    tls: TlsConfig,
}

impl Client {
    pub fn new(endpoint: &str, token: Option<String>) -> Self {
        let system = rustls_native_certs::load_native_certs().certs;
        let roots =
            Vec::from_iter(system.iter().map(|root| Certificate::from_der(root).to_owned()));
        #[allow(deprecated, reason = "its successor, aws-lc, takes minutes to build")]
        let crypto = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(crypto))
            .build();
        Self { endpoint: endpoint.trim_end_matches('/').to_owned(), token, tls }
    }

    /// The commit that `path` resolves to. The Hub sends it with the redirect to storage, but not
    /// with the earlier redirect from a renamed model's old name.
    pub fn commit(&self, path: &str) -> Result<Option<String>, Failure> {
        let commit = |response: &Response<Vec<u8>>| header(response, "x-repo-commit");
        Ok(commit(&self.follow(Method::HEAD, path, |response| commit(response).is_some())?))
    }

    pub fn get(&self, path: &str) -> Result<Vec<u8>, Failure> {
        Ok(self.follow(Method::GET, path, |_| false)?.into_body())
    }

    /// Follows redirects to their end, or until an answer `suffices`.
    fn follow(
        &self,
        method: Method,
        path: &str,
        suffices: impl Fn(&Response<Vec<u8>>) -> bool,
    ) -> Result<Response<Vec<u8>>, Failure> {
        let mut url = format!("{}{path}", self.endpoint);
        for _ in 0..MOST_REDIRECTS {
            let uri: Uri = url.parse().map_err(|_| Failure::NotTheHub)?;
            let response = self.with_retries(&method, &uri)?;
            url = match header(&response, "location") {
                _ if !response.status().is_redirection() || suffices(&response) => {
                    return Ok(response);
                }
                Some(path) if path.starts_with('/') => origin(&uri) + &path,
                absolute => absolute.ok_or(Failure::NotTheHub)?,
            };
        }
        Err(Failure::NotTheHub)
    }

    /// Tries again after 408, 429, 5xx and a body that was cut off.
    fn with_retries(&self, method: &Method, uri: &Uri) -> Result<Response<Vec<u8>>, Failure> {
        let mut waits = WAITS_IN_MILLISECONDS.into_iter().map(Duration::from_millis);
        loop {
            let sent =
                self.send(method, uri).map_err(|error| Failure::Unreachable(error.to_string()));
            let (head, mut body) = sent?.into_parts();
            let response = Response::from_parts(head, Vec::new());
            let failure = match response.status().as_u16() {
                status @ (408 | 429 | 500..) => Failure::Status(status),
                status @ 400.. => return Err(Failure::Status(status)),
                _ => match body.with_config().limit(LARGEST_FILE).read_to_vec() {
                    Ok(bytes) => return Ok(response.map(|_| bytes)),
                    Err(ureq::Error::BodyExceedsLimit(_)) => return Err(Failure::NotTheHub),
                    Err(error) => Failure::Unreachable(format!("the answer was cut off: {error}")),
                },
            };
            let wait = waits.next().ok_or(failure)?;
            let asked = header(&response, "retry-after").and_then(|seconds| seconds.parse().ok());
            std::thread::sleep(asked.map_or(wait, Duration::from_secs).min(LONGEST_WAIT));
        }
    }

    fn send(&self, method: &Method, uri: &Uri) -> Result<Response<ureq::Body>, ureq::Error> {
        let config = ureq::config::Config::builder()
            .tls_config(self.tls.clone())
            .proxy(proxy_for(uri).as_deref().map(ureq::Proxy::new).transpose()?)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_per_read(Some(Duration::from_secs(120)))
            .max_redirects(0)
            .http_status_as_error(false);
        let mut request = Request::builder().method(method).uri(uri);
        // Storage is on other hosts, which must not see the token.
        let is_hub = self.endpoint.parse().is_ok_and(|hub| origin(&hub) == origin(uri));
        if let Some(token) = self.token.as_ref().filter(|_| is_hub) {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        config.build().new_agent().run(request.body(())?)
    }
}

/// The proxy for the scheme of `uri`, unless `NO_PROXY` names its host or a domain above it.
fn proxy_for(uri: &Uri) -> Option<String> {
    let in_either_case = |name: &str| variable(name).or_else(|| variable(&name.to_uppercase()));
    let host = uri.host()?.to_lowercase();
    let exempt = in_either_case("no_proxy").unwrap_or_default();
    let is_exempt = exempt.to_lowercase().split(',').any(|entry| {
        let domain = entry.trim().trim_start_matches(['*', '.']);
        entry.trim() == "*"
            || uri.authority().is_some_and(|with_port| with_port == domain)
            || format!(".{host}").ends_with(&format!(".{domain}"))
    });
    let proxy = in_either_case(&format!("{}_proxy", uri.scheme_str()?));
    proxy.or_else(|| in_either_case("all_proxy")).filter(|_| !is_exempt)
}

fn origin(uri: &Uri) -> String {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    format!("{}://{authority}", uri.scheme_str().unwrap_or_default())
}

fn header(response: &Response<Vec<u8>>, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

//! Pretrained tokenizers by name, from a stand-in for the Hub on this machine.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::*;

const TRAIN: &str = "train --config gpt2.toml --set train.steps=2";
const TOKENIZER: &str = r#"{"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "the": 1, "and": 2}}}"#;
const FOUND: &str = "200 OK\r\nX-Repo-Commit: abc123";
const CACHED: &str = "hf/hub/models--team--model/snapshots/abc123/tokenizer.json";

/// A server that gives its replies in turn, and keeps the requests.
struct Hub {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Hub {
    /// Each reply is a status with any headers, and a body.
    fn new(replies: &[(&str, &str)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let reply = |(head, body): &(&str, &str)| {
            let length = if head.contains("Content-Length") {
                String::new()
            } else {
                format!("Content-Length: {}\r\n", body.len())
            };
            format!(
                "HTTP/1.1 {}\r\n{length}Connection: close\r\n\r\n{body}",
                head.replace("HUB", &hub.url)
            )
        };
        let replies = Vec::from_iter(replies.iter().map(reply));
        let requests = hub.requests.clone();
        std::thread::spawn(move || {
            for (reply, stream) in replies.into_iter().zip(listener.incoming().map(Result::unwrap))
            {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                requests.lock().unwrap().push(request);
                (&stream).write_all(reply.as_bytes()).unwrap();
            }
        });
        hub
    }

    fn train(&self, sandbox: &Sandbox, variables: &[(&str, &str)]) -> Output {
        let mut command = sandbox.command(&format!("{TRAIN} --set tokenizer.source=team/model"));
        command
            .env_clear()
            .env("HOME", sandbox.path(""))
            .env("HF_HOME", "~/hf")
            .env("HF_ENDPOINT", &self.url);
        command.envs(variables.iter().copied()).output().unwrap()
    }

    fn request(&self, index: usize) -> String {
        self.requests.lock().unwrap()[index].clone()
    }
}

#[test]
fn a_tokenizer_is_downloaded_once_into_the_usual_cache_and_storage_never_sees_the_token() {
    let sandbox = Sandbox::new();
    let storage = Hub::new(&[("200 OK", TOKENIZER)]);
    let to_storage = format!("302 Found\r\nLocation: {}/blob", storage.url);
    let hub = Hub::new(&[
        ("404 Not Found", ""),
        ("307 Moved\r\nLocation: /team/renamed/resolve/main/tokenizer.json", ""),
        ("307 Moved\r\nLocation: HUB/team/new/resolve/main/tokenizer.json", ""),
        (FOUND, ""),
        (&to_storage, ""),
    ]);
    refused(
        hub.train(&sandbox, &[("HF_HUB_OFFLINE", "1")]),
        &["HF_HUB_OFFLINE", "tokenizer.source"],
    );
    refused(hub.train(&sandbox, &[("TRANSFORMERS_OFFLINE", "1")]), &["TRANSFORMERS_OFFLINE"]);
    refused(hub.train(&sandbox, &[]), &["team/model", "404"]);
    assert_has(&succeeded(hub.train(&sandbox, &[("HF_TOKEN", "secret")])), &["V = 3"]);
    assert_has(&hub.request(3), &["HEAD /team/new/", "Bearer secret"]);
    assert!(!storage.request(0).contains("secret"));
    assert_eq!(sandbox.read("hf/hub/models--team--model/refs/main"), "abc123");

    assert_has(&succeeded(hub.train(&sandbox, &[("HF_HUB_OFFLINE", "1")])), &["V = 3"]);
    assert_has(&sandbox.ok(&format!("{TRAIN} --set tokenizer.source={CACHED}")), &["V = 3"]);
    refused(hub.train(&Sandbox::new(), &[]), &["team/model", "offline"]);
}

#[test]
fn a_bad_answer_is_not_cached_and_a_passing_failure_is_tried_again() {
    let sandbox = Sandbox::new();
    for page in ["<html>Please log in</html>", &TOKENIZER[..90]] {
        refused(
            Hub::new(&[(FOUND, ""), ("200 OK", page)]).train(&sandbox, &[]),
            &["team/model", "login"],
        );
        assert!(!sandbox.path("hf").exists());
    }
    let hub = Hub::new(&[
        ("429 Slow Down\r\nRetry-After: 0", ""),
        ("408 Timeout\r\nRetry-After: 0", ""),
        (FOUND, ""),
        ("503 Unavailable\r\nRetry-After: 0", ""),
        ("200 OK\r\nContent-Length: 999", "{"),
        ("200 OK", TOKENIZER),
    ]);
    succeeded(hub.train(&sandbox, &[]));
    assert_eq!(sandbox.read(CACHED), TOKENIZER);
    refused(
        Hub::new(&[("500 Error\r\nRetry-After: 0", ""); 5]).train(&Sandbox::new(), &[]),
        &["status 500"],
    );
}

#[test]
fn a_stale_or_spoiled_cache_is_mended() {
    let sandbox = Sandbox::new();
    sandbox.write("hf/hub/models--team--model/refs/main", "dead");
    succeeded(
        Hub::new(&[("404 Not Found", ""), (FOUND, ""), ("200 OK", TOKENIZER)]).train(&sandbox, &[]),
    );
    assert_eq!(sandbox.read("hf/hub/models--team--model/refs/main"), "abc123");
    succeeded(Hub::new(&[("200 OK", TOKENIZER)]).train(sandbox.write(CACHED, "<html>"), &[]));
    assert_eq!(sandbox.read(CACHED), TOKENIZER);
}

#[test]
fn the_token_and_proxy_variables_have_their_usual_meanings() {
    let sandbox = Sandbox::new();
    sandbox
        .write("hf/token", "first\r\nsecond\n")
        .write("elsewhere", "third")
        .write("odd", "fourth\u{7}");
    let first_request = |variables: &[(&str, &str)]| {
        let hub = Hub::new(&[("401 Unauthorized", "")]);
        refused(hub.train(&sandbox, variables), &["401"]);
        hub.request(0)
    };
    assert!(first_request(&[]).lines().any(|header| header.ends_with("Bearer first")));
    assert_has(&first_request(&[("HF_TOKEN_PATH", "~/elsewhere")]), &["Bearer third"]);
    assert!(!first_request(&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")]).contains("Bearer"));
    let output = Hub::new(&[]).train(&sandbox, &[("HF_TOKEN_PATH", "odd")]);
    assert!(
        !output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("fourth")
    );

    let proxy = Hub::new(&[("403 Forbidden", "")]);
    first_request(&[("HTTP_PROXY", &proxy.url), ("NO_PROXY", "example.org, 127.0.0.1")]);
    first_request(&[("HTTPS_PROXY", &proxy.url)]);
    assert!(proxy.requests.lock().unwrap().is_empty());
    refused(Hub::new(&[]).train(&sandbox, &[("http_proxy", &proxy.url)]), &["team/model"]);
    assert_has(&proxy.request(0), &["127.0.0.1"]);
}

#[test]
fn a_socks_proxy_carries_the_request() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("socks5://{}", listener.local_addr().unwrap());
    // It connects to nothing, and answers in the Hub's place.
    let proxy = std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        let replies: [&[u8]; 3] = [
            &[5, 0],
            &[5, 0, 0, 1, 127, 0, 0, 1, 0, 0],
            b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n",
        ];
        replies.map(|reply| {
            let mut request = vec![0; 4096];
            let length = stream.read(&mut request).unwrap();
            stream.write_all(reply).unwrap();
            request[..length].to_vec()
        })
    });
    refused(Hub::new(&[]).train(&Sandbox::new(), &[("ALL_PROXY", &url)]), &["403"]);
    assert!(proxy.join().unwrap()[2].starts_with(b"HEAD /team/model"));
}

#[test]
fn a_run_in_a_folder_named_like_its_tokenizer_resumes() {
    let sandbox = Sandbox::new();
    sandbox.write(CACHED, TOKENIZER).write("hf/hub/models--team--model/refs/main", "abc123");
    let train = format!("{TRAIN} --set tokenizer.source=team/model --out team/model");
    for line in [
        &format!("{train} --stop-after 1"),
        &format!("{train} --resume"),
        "train --resume team/model",
    ] {
        succeeded(
            sandbox
                .command(line)
                .env_clear()
                .env("HF_HOME", sandbox.path("hf"))
                .env("HF_HUB_OFFLINE", "1")
                .output()
                .unwrap(),
        );
    }
    assert_eq!(sandbox.metrics("team/model").len(), 3);
}

#[test]
#[ignore = "downloads from the Hugging Face Hub"]
fn gpt2_starts_at_10_82() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json(&format!("{TRAIN} --out run"))["vocab_size"], 50_257);
    assert_near(&sandbox.metrics("run")[0]["validation_loss"], 10.82, 0.005);
    sandbox.refused(&format!("{TRAIN} --set model.kind=table"), &[" GB", "sparse"]);
}

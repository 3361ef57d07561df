//! Pretrained tokenizers by name, from a stand-in for the Hub on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::*;

const TRAIN: &str = "train --config gpt2.toml --set train.steps=2";

fn with_hub(sandbox: &Sandbox, endpoint: &str, line: &str) -> Command {
    let mut command = sandbox.command(line);
    command
        .env_clear()
        .env("HF_HOME", sandbox.path("hf"))
        .env("HF_ENDPOINT", endpoint)
        .env("HF_TOKEN", "secret");
    command
}

/// Answers `requests` requests as the Hub would for one gated model, then closes.
fn serve(tokenizer: String, requests: usize) -> (String, std::thread::JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        for mut stream in listener.incoming().take(requests).map(Result::unwrap) {
            let request: Vec<_> = BufReader::new(&stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let (status, body) = match request[0].trim_end_matches("/tokenizer.json HTTP/1.1") {
                _ if !request.iter().any(|header| header.ends_with("Bearer secret")) => {
                    ("401 Unauthorized", "")
                }
                "HEAD /old/resolve/main" => {
                    ("307 Moved\r\nLocation: /team/new/resolve/main/tokenizer.json", "")
                }
                "HEAD /team/new/resolve/main" => ("200 OK\r\nX-Repo-Commit: abc123", ""),
                "GET /old/resolve/abc123" => ("200 OK", tokenizer.as_str()),
                _ => ("404 Not Found", ""),
            };
            write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    (endpoint, server)
}

#[test]
fn a_tokenizer_is_downloaded_once_into_the_usual_cache() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config small.toml --out source --set tokenizer.kind=bpe --set \
                tokenizer.vocab_size=300 --stop-after 0");
    let (endpoint, server) = serve(sandbox.read("source/tokenizer.json"), 4);
    let train = |name: &str| {
        with_hub(&sandbox, &endpoint, &format!("{TRAIN} --set tokenizer.source={name}"))
    };
    refused(
        train("old").env("HF_HUB_OFFLINE", "1").output().unwrap(),
        &["HF_HUB_OFFLINE", "tokenizer.source"],
    );
    refused(train("nobody/nothing").output().unwrap(), &["nobody/nothing", "404"]);
    assert_has(&succeeded(train("old").output().unwrap()), &["V = 300"]);
    assert_eq!(sandbox.read("hf/hub/models--old/refs/main"), "abc123");

    server.join().unwrap();
    assert_has(&succeeded(train("old").output().unwrap()), &["V = 300"]);
    refused(train("team/new").output().unwrap(), &["team/new", "offline"]);
    assert_has(
        &sandbox.ok(&format!(
            "{TRAIN} --set tokenizer.source=hf/hub/models--old/snapshots/abc123/tokenizer.json"
        )),
        &["V = 300"],
    );
}

#[test]
#[ignore = "downloads from the Hugging Face Hub"]
fn gpt2_starts_at_10_82() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json(&format!("{TRAIN} --out run"))["vocab_size"], 50_257);
    assert_near(&sandbox.metrics("run")[0]["validation_loss"], 10.82, 0.005);
    sandbox.refused(&format!("{TRAIN} --set model.kind=table"), &["40.4 GB", "sparse"]);
}

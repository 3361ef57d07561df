//! The default model on text that is unlike its corpus.

use super::*;

/// The perplexity of `run` on `file`, over Kneser-Ney's.
fn over_kneser_ney(sandbox: &Sandbox, run: &str, file: &str) -> f64 {
    let scores = sandbox.json(&format!("eval {run} {file}"));
    (number(&scores["loss"]) - number(&scores["baselines"]["kneser_ney"])).exp()
}

#[test]
fn it_is_not_far_behind_kneser_ney_with_any_built_in_tokenizer() {
    let sandbox = Sandbox::new();
    sandbox.write("prose.txt", PROSE).write("places.txt", PLACES);
    for kind in ["char", "byte", "word", "bpe"] {
        sandbox.ok(&format!("train prose.txt --out {kind} --set tokenizer.kind={kind}"));
        let ratio = over_kneser_ney(&sandbox, kind, "places.txt");
        assert!(ratio < 1.15, "{kind}: {ratio}");
    }
}

#[test]
fn it_leads_where_a_pretrained_tokenizer_has_many_tokens_that_training_never_saw() {
    // The corpus is in Cyrillic letters, but for one line in sixty. The tokenizer knows English.
    let cyrillic = |letter: char| match letter {
        'a'..='z' => char::from_u32(letter as u32 - 'a' as u32 + 'а' as u32).unwrap(),
        other => other,
    };
    let line = |(number, line): (usize, &str)| match number % 60 {
        0 => format!("{line}\n"),
        _ => String::from_iter(line.to_lowercase().chars().map(cyrillic)) + "\n",
    };
    let sandbox = Sandbox::new();
    sandbox.write("english.txt", PROSE);
    sandbox.write("other.txt", String::from_iter(PROSE.lines().enumerate().map(line)));
    sandbox.ok("train english.txt --out fitted --set tokenizer.kind=bpe --set train.steps=0");
    sandbox.ok("train other.txt --out run --set tokenizer.kind=pretrained \
                --set tokenizer.source=fitted");
    let ratio = over_kneser_ney(&sandbox, "run", "english.txt");
    assert!(ratio < 1.0, "{ratio}");
}

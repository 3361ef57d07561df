//! The laws of resuming, and of damage.

use super::*;

#[test]
fn any_command_that_began_a_run_resumes_it_among_its_namesakes() {
    for mut case in cases() {
        let documents = case.documents(600);
        let [text, more, held] = [("text", 0..300), ("more", 300..500), ("held", 500..600)]
            .map(|(stem, range)| case.save(stem, &documents[range]));
        let flags = case.flags();
        let model = case.model;
        case.sandbox.ok(&format!("train {text} --out checkpoints/text {flags}"));
        let mut commands = [
            format!("train {text} {flags}"),
            format!("train {text} {flags} --set data.validation=0.2"),
            format!("train {text} {flags} --set train.optimizer=sgd --set train.beta2=0.5"),
            format!("train {text} {more} {flags} --set data.test_files={held}"),
            format!(
                "train {text} {} --set tokenizer.source=checkpoints/text {model}",
                case.reading()
            ),
            format!("train checkpoints/text {model}"),
            format!("train checkpoints/text {more} {model} --set train.learning_rate=0.05"),
            format!("train checkpoints/text {model} --set data.validation_files={held}"),
        ]
        .map(|line| {
            let run = case.sandbox.json(&format!("{line} --stop-after 2"))["run"].take();
            (line, run)
        });
        commands.shuffle(&mut case.generator);

        let sandbox = &case.sandbox;
        for (index, (line, run)) in commands.iter().enumerate() {
            let resumed = sandbox.json(&format!("{line} --resume"));
            assert!(resumed["run"] == *run && resumed["finished"] == true, "{line}: {resumed}");
            sandbox.ok(&format!("{line} --out whole-{index}"));
            let [whole, resumed] = [&format!("whole-{index}"), run.as_str().unwrap()];
            assert!(sandbox.outcome(whole) == sandbox.outcome(resumed), "{line}");
        }
    }
}

#[test]
fn a_bare_resume_takes_the_newest_unfinished_run() {
    let sandbox = Sandbox::new();
    sandbox.refused("train --resume", &["no unfinished run"]);
    sandbox.ok("train --config small.toml --stop-after 1");
    sandbox.ok("train --config places.toml --stop-after 1");
    sandbox.ok("train --config words.toml");
    for expected in ["places", "small"] {
        let resumed = sandbox.json("train --resume");
        assert!(
            resumed["run"].as_str().unwrap().ends_with(expected) && resumed["finished"] == true
        );
    }
    sandbox.refused("train --resume", &["no unfinished run"]);
}

#[test]
fn a_run_that_was_killed_before_its_first_save_is_named_and_its_command_starts_it_again() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config places.toml --out whole");
    sandbox.write("checkpoints/places/.bigram-lock", "");
    for sources in [
        "whole checkpoints/places",
        "checkpoints/places whole",
        "preset:prose.txt --set tokenizer.source=checkpoints/places",
    ] {
        sandbox.refused(&format!("train {sources}"), &["places has neither", "start it again"]);
    }
    sandbox.ok("train --config places.toml --resume");
    assert!(sandbox.outcome("checkpoints/places") == sandbox.outcome("whole"));

    sandbox.write("checkpoints/small/.bigram-lock", "");
    sandbox.ok("train --config small.toml --set train.steps=7 --stop-after 1");
    assert_eq!(sandbox.json("train --config small.toml --resume")["step"], 7);
}

#[test]
fn a_damaged_file_is_named_by_every_command_and_its_remedy_works() {
    const FILES: [&str; 5] = [
        "last.safetensors",
        "best.safetensors",
        "metrics.jsonl",
        "counts.safetensors",
        "tokenizer.json",
    ];
    for (index, mut case) in cases().enumerate() {
        let documents = case.documents(200);
        let text = case.save("text", &documents);
        let pause = ["", "--stop-after 3"][index % 2];
        case.sandbox.ok(&format!("train {text} --out run {} {pause}", case.flags()));
        let commands = [
            "eval run",
            "eval run --checkpoint last",
            "sample run",
            "score run the",
            "inspect run the",
            "compare run",
            "report run",
            "export run --format arpa --out -",
            "split run --out splits",
            "train run",
            &format!("train {text} {}", case.counting("run")),
        ];
        for file in FILES {
            let path = case.sandbox.path("run").join(file);
            let sound = fs::read(&path).unwrap();
            let mut damaged = sound.clone();
            // A late digit of a loss can change without changing the number.
            let place = match file {
                "metrics.jsonl" => sound.iter().position(|&byte| byte == b'.').unwrap() + 1,
                _ => case.generator.random_range(sound.len() / 2..sound.len()),
            };
            if case.generator.random() {
                damaged.truncate(place)
            } else {
                damaged[place] ^= 1
            }
            fs::write(&path, damaged).unwrap();
            commands.iter().for_each(|line| case.sandbox.refused(line, &[file]));
            fs::write(&path, sound).unwrap();
        }

        let sandbox = &case.sandbox;
        let before = sandbox.json("eval run");
        for file in ["run/best.safetensors", "run/metrics.jsonl"] {
            sandbox.write(file, "{").refused("eval run", &["resume the run"]);
            sandbox.ok("train --resume run --stop-after 0");
            assert_eq!(sandbox.json("eval run"), before);
        }
        sandbox.write("run/last.safetensors", "{").refused("eval run", &["remove it"]);
        fs::remove_file(sandbox.path("run/last.safetensors")).unwrap();
        assert_eq!(sandbox.json("eval run")["finished"], pause.is_empty());
    }
}

//! Runs saved in each released format must keep opening. See `tests/fixtures/README.md`.

use super::*;

#[test]
fn format_1_runs_evaluate_sample_and_resume() {
    // The test loss as saved, and the best validation loss once resumed to the end.
    let expected = [
        ("table", 3.1201978, 2.90456),
        ("sparse", 3.0412026, 2.8975),
        ("low-rank", 3.0088648, 2.846),
    ];
    for (name, saved_loss, final_loss) in expected {
        let sandbox = Sandbox::new();
        let fixture =
            PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name);
        for entry in fs::read_dir(fixture).unwrap().map(Result::unwrap) {
            sandbox.write(
                &format!("run/{}", entry.file_name().display()),
                fs::read(entry.path()).unwrap(),
            );
        }
        assert_near(&sandbox.json("eval run")["loss"], saved_loss, 1e-6);
        assert_eq!(sandbox.ok("sample run --count 3 --tokens 5 --prompt A").lines().count(), 3);
        let resumed = sandbox.json("train --resume --out run");
        assert_eq!(resumed["step"], 20);
        assert_near(&resumed["best_validation_loss"], final_loss, 1e-4);
    }
}

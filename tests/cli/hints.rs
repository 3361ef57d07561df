//! What the command says after a likely mistake, and that following it works.

use super::*;

#[test]
fn only_a_run_that_can_be_resumed_is_told_to_resume() {
    let sandbox = Sandbox::new();
    sandbox.ok("train --config places.toml --stop-after 3");
    let wild = "train --config small.toml --out checkpoints/wild --set train.learning_rate=1000";
    sandbox.refused(wild, &["diverged", "train.learning_rate"]);
    let again = String::from_utf8(sandbox.command(wild).output().unwrap().stderr).unwrap();
    assert!(again.contains("--out") && !again.contains("resume"), "{again}");
    for command in ["eval", "sample", "report", "compare"] {
        let said = sandbox.warnings(&format!("{command} checkpoints/wild"));
        assert!(said.contains("diverged at step 1") && !said.contains("resume"), "{said}");
    }

    assert_has(&sandbox.warnings("eval checkpoints/places"), &["not final", "--resume"]);
    assert_eq!(sandbox.json("train --resume --stop-after 5")["run"], "checkpoints/places");
    fs::remove_file(sandbox.path("checkpoints/places/last.safetensors")).unwrap();
    let shipped = sandbox.warnings("eval checkpoints/places");
    assert!(shipped.contains("not final") && !shipped.contains("resume"), "{shipped}");
}

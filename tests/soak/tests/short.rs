//! The soak, briefly.

use std::process::Command;

#[test]
fn a_short_soak_loses_nothing() {
    for mode in [&[][..], &["--no-chaos"]] {
        let mut soak = Command::new(env!("CARGO_BIN_EXE_soak"));
        soak.args(["--seconds", "2", "--seed", "1"]).args(mode);
        let output = soak.output().unwrap();
        let said = [output.stdout, output.stderr].concat();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&said)
        );
    }
}

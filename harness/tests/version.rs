//! Having this test also makes `cargo test` build the binary that the end-to-end tests run.

#[test]
fn it_says_its_version() {
    let output =
        std::process::Command::new(env!("CARGO_BIN_EXE_soakloop")).arg("--version").output();
    let said = String::from_utf8(output.unwrap().stdout).unwrap();
    assert_eq!(said, format!("soakloop {}\n", env!("CARGO_PKG_VERSION")));
}

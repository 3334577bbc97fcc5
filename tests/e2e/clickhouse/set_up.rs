//! Moving a folder in, and connecting.

use super::*;
use crate::store::folder_of_schema;

#[test]
fn a_released_folder_moves_in_whole_and_is_sent_again_if_clickhouse_loses_it() {
    let clickhouse = ClickHouse::any();
    let for_good = ("CORONER_RETENTION__KEEP", "100y");
    let alone = Coroner::start_in_with_env(folder_of_schema(5), &[for_good]);
    let folder = folder_of_schema(5);
    let serve = |folder: &TempDir| {
        let mut serve = command("serve");
        serve
            .arg("--data")
            .arg(folder.path().join("data"))
            .envs([for_good, clickhouse.settings()[1]]);
        serve
    };
    let moved = Coroner::run(serve(&folder).args(["--clickhouse", &clickhouse.url]), folder.clone());
    std::fs::write(folder.path().join("log"), "").unwrap();
    assert_same(
        &alone,
        &moved,
        &["messages", "problems?state=resolved", "status"].map(String::from),
    );
    assert_same_sessions(&alone, &moved);

    let folder = moved.stop(Signal::SIGTERM);
    assert!(fails(&mut serve(&folder)).contains("the rest is in ClickHouse"));
    let mut report = cli("problems");
    report.arg("--data").arg(folder.path().join("data"));
    assert!(fails(&mut report).contains("the rest is in ClickHouse"));
    succeeds(report.envs(clickhouse.settings()));

    let stranger = Coroner::start();
    stranger.send(&[process("a", "m").calls(0.0, 1)]);
    let stranger = stranger.stop(Signal::SIGTERM);
    assert!(fails(serve(&stranger).args(["--clickhouse", &clickhouse.url])).contains("another key"));
    assert_eq!(Coroner::start_in(stranger, &[]).sessions("").len(), 1);

    clickhouse.run(&format!("DROP DATABASE {} SYNC", clickhouse.database));
    let moved = clickhouse.collector_in(folder, &[for_good]);
    assert_same_sessions(&alone, &moved);
    assert!(moved.log().contains("ClickHouse has lost some"));
}

#[test]
fn credentials_and_tls_come_from_the_configuration_and_a_fault_in_them_is_named() {
    let clickhouse = ClickHouse::guarded(make_certificate);
    let ca = clickhouse.folder.path().join("certificate.pem");
    let trusted = ("CORONER_CLICKHOUSE__CA", ca.to_str().unwrap());
    let user = ("CORONER_CLICKHOUSE__USER", "coroner");
    let password = ("CORONER_CLICKHOUSE__PASSWORD__ENV", "SECRET");
    let refusal = |variables: &[(&str, &str)]| {
        let mut serve = command("serve");
        serve.arg("--data").arg(clickhouse.folder.path().join("collector"));
        fails(serve.envs(clickhouse.settings()).envs(variables.iter().copied()))
    };
    let url = |url| [("CORONER_CLICKHOUSE__URL", url)];
    for (variables, cause) in [
        (&[user, password, ("SECRET", PASSWORD)][..], "certificate"),
        (&[user, password, ("SECRET", PASSWORD)], &clickhouse.url),
        (
            &[trusted, user, password, ("SECRET", "mistaken")],
            "Authentication failed",
        ),
        (&[trusted, user, password], "the environment variable SECRET is missing"),
        (&url("localhost:8123"), "such as http://localhost:8123"),
        (&url("http://me:mistaken@127.0.0.1:8123"), "no credentials"),
        (&[("CORONER_CLICKHOUSE__DATABASE", "a`b")], "only letters"),
    ] {
        let said = refusal(variables);
        assert!(said.contains(cause) && !said.contains("mistaken"), "{said}");
    }
    let collector = clickhouse.collector(&[trusted, user, password, ("SECRET", PASSWORD)]);
    collector.send(&[process("a", "m").calls(0.0, 1)]);
    assert_eq!(collector.sessions("").len(), 1);
}

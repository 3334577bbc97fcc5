//! Several collectors on one database.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::SystemTime;

use coroner_simulator::{Level, Plan};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde_json::json;

use super::*;
use crate::golden::ROUTES;

#[test]
fn two_fleets_on_two_collectors_give_the_figures_of_one_on_duckdb_though_a_collector_and_clickhouse_are_killed() {
    let mut clickhouse = ClickHouse::own();
    let (alone, folder) = reference();
    let mut first = clickhouse.collector_in(folder, &[]);
    let second = clickhouse.collector(&[]);
    let fleet = |seed, service| {
        let plan = Plan {
            seed,
            service,
            visits: 150,
            levels: &[Level::Witness, Level::Witness, Level::Stock],
            describes_errors: true,
            with_faults: true,
        };
        plan.simulate()
    };
    let fleets = [fleet(5, "notes"), fleet(6, "mail")];
    // So that no verdict changes with the time while the replies are compared.
    let now = SystemTime::now() - std::time::Duration::from_secs(3 * 86_400);
    for part in 0..5 {
        for (fleet, collector) in fleets.iter().zip([&first, &second]) {
            let some = fleet.chunks(fleet.len().div_ceil(5)).nth(part).unwrap();
            for to in [&alone, collector] {
                coroner_simulator::send(some, &to.http, now).unwrap();
            }
        }
        match part {
            0 | 3 => first = clickhouse.collector_in(first.stop(Signal::SIGKILL), &[]),
            1 => clickhouse.kill(),
            2 => {
                let page = second.fetch("/");
                assert!(page.status == 503 && page.text().contains("ClickHouse cannot be used"));
                assert!(page.text().contains("Ingest goes on") && second.fetch("/readyz").status == 200);
                assert!(
                    fails(second.cli("delete").args(["--service", "mail", "--yes"])).contains("nothing was deleted")
                );
                let table = second.file(
                    "calls.csv",
                    "session_id,tool,timestamp\nchat,search,2026-03-01T10:00:00Z\n",
                );
                for to in [&alone, &second] {
                    to.import(&table, &["--service", "mail"]);
                }
                let metrics = second.fetch("/metrics").text();
                assert!(metrics.contains("coroner_readable 0\n") && metrics.contains("coroner_writable 1\n"));
                assert!(metrics.contains("coroner_pending ") && !metrics.contains("coroner_pending 0\n"));
                first = clickhouse.collector_in(first.stop(Signal::SIGKILL), &[]);
                clickhouse.start();
            }
            _ => {}
        }
    }
    for to in [&alone, &first] {
        coroner_simulator::send_remote_demo(&to.http, now).unwrap();
    }
    assert!(first.get("summary?service=notes")["deaths"].as_u64() > Some(20));

    let period = format!("from={}&to={}", rfc3339(-6.3 * 86_400.0), rfc3339(-2.2 * 86_400.0));
    let mut routes = Vec::from_iter(
        ["processes?", "sessions?limit=1000&"]
            .iter()
            .chain(&ROUTES)
            .flat_map(|route| {
                [
                    format!("{route}to={}", rfc3339(0.0)),
                    format!("{route}service=mail&{period}"),
                ]
            }),
    );
    routes.push(format!("report?{period}"));
    let id = |item: &Value| item["id"].as_str().unwrap().to_owned();
    for problem in alone.items("problems?kind=all").iter().step_by(6).map(id) {
        routes.extend([
            format!("problems/{problem}"),
            format!("bug-report/{problem}?format=json"),
        ]);
    }
    routes.extend(
        alone
            .sessions("death=true")
            .iter()
            .step_by(25)
            .map(|item| format!("sessions/{}", id(item))),
    );
    assert_same(&alone, &second, &routes);
    assert_same_sessions(&alone, &first);
    for page in
        "/ /problems /early-deaths /respawns /stalls /hosts /releases /processes /sessions /reports /setup /metrics"
            .split(' ')
    {
        assert_eq!(second.fetch(page).status, 200, "{page}");
    }

    let sorted_export = |coroner: &Coroner| {
        let out = coroner.folder.path().join("out");
        succeeds(coroner.cli("export").arg(&out).args(["--format", "csv"]));
        ["sessions", "calls", "findings"].map(|view| {
            let text = std::fs::read_to_string(out.join(format!("{view}.csv"))).unwrap();
            let mut lines = Vec::from_iter(text.lines().map(|line| line.replace(".0\"", "\"")));
            lines.sort();
            json!(lines)
        })
    };
    let exported = sorted_export(&alone);
    assert_eq!(
        difference("export", &json!(exported), &json!(sorted_export(&first))),
        None
    );
    let counts = clickhouse
        .rows("SELECT (SELECT count() FROM sessions), (SELECT count() FROM calls), (SELECT count() FROM findings)");
    assert_eq!(
        counts[0],
        json!(exported.map(|lines| lines.as_array().unwrap().len() - 1))
    );
}

#[test]
fn one_collector_judges_a_service_and_sends_each_message_and_all_share_the_decisions() {
    let clickhouse = ClickHouse::any();
    let start = || {
        let folder = Arc::new(TempDir::new().unwrap());
        let config = folder.path().join("coroner.toml");
        let text = format!(
            "[[schedules]]\nname = 'often'\ncron = '*/3 * * * * *'\nsettle = '0s'\nto = ['disk']
             [[alerts]]\nname = 'deaths'\nevery = '1s'\nto = ['disk']\n[destinations.disk]\ntype = 'folder'\npath = '{}'",
            folder.path().join("sent").display()
        );
        std::fs::write(&config, text).unwrap();
        clickhouse.collector_in(folder, &[("CORONER_CONFIG", config.to_str().unwrap())])
    };
    let sent = |folder: &Path| {
        let files = std::fs::read_dir(folder.join("sent")).into_iter().flatten();
        Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()))
    };
    let mut collectors = vec![start(), start()];
    let [first, second] = &collectors[..] else {
        unreachable!()
    };
    let at = present();
    let crash = |index| {
        process(&format!("p{index}"), &format!("m{index}"))
            .calls(at - 20.0, 1)
            .crash(at - 1.0)
    };
    first.send(&Vec::from_iter((0..5).map(crash)));
    let problem = first.items("problems")[0]["id"].as_str().unwrap().to_owned();

    let stray = process("stray", "m").calls(1000.0, 1);
    let refusal = eventually("the claim to be seen", || {
        Some(second.post("/v1/traces", &[JSON], stray.traces().to_string())).filter(|reply| reply.status == 503)
    });
    assert!(refusal.text().contains("another collector"), "{}", refusal.text());
    let holder = first.folder.path().join("data").display().to_string();
    assert!(!refusal.text().contains(&holder), "any stranger may read a refusal");
    let complaint = &format!(
        "Another collector judges the service \"notes\", so this one refuses it. Unless that one is gone and its lease runs out, send all of it to the one at \"{holder} on "
    );
    assert!(
        second.log().contains(complaint)
            && second.get("status")["clickhouse_errors"][0]
                .as_str()
                .unwrap()
                .contains(complaint)
    );
    assert!(
        second
            .fetch("/")
            .text()
            .contains("Another collector judges the service")
    );
    assert!(first.get("status")["clickhouse_errors"].is_null());
    // In one request with a service of its own, it is handed over.
    second.send(&[stray, process("own", "m").with("service.name", "mail").calls(1000.0, 1)]);
    eventually("the stray session", || {
        (first.sessions("q=stray").len() == 1).then_some(())
    });

    let kinds = |coroner: &Coroner, kind: &str| {
        coroner
            .items("messages")
            .iter()
            .filter(|message| message["kind"] == kind)
            .count()
    };
    eventually("an alert and reports", || {
        (kinds(first, "alert") > 0 && kinds(first, "report") > 1).then_some(())
    });
    let is_sender = |coroner: &Coroner| sent(coroner.folder.path()).iter().any(|name| name.contains("often"));
    let sender = collectors.iter().position(is_sender).unwrap();
    let stopped = collectors.remove(sender).stop(Signal::SIGTERM);
    let other = collectors.remove(0);
    eventually("the other's reports", || is_sender(&other).then_some(()));
    let messages = other.items("messages");
    let alerts = messages.iter().filter(|message| message["kind"] == "alert");
    assert_eq!(
        BTreeSet::from_iter(alerts.clone().map(|alert| alert["subject"].as_str())).len(),
        alerts.count()
    );
    let reports = messages.iter().filter(|message| message["kind"] == "report");
    let periods = Vec::from_iter(reports.map(|report| {
        let data = other.get(&format!("messages/{}?format=json", report["id"].as_str().unwrap()));
        ["from", "to"].map(|end| data["trend"]["current"][end].as_str().unwrap().to_owned())
    }));
    assert!(periods.windows(2).all(|pair| pair[0][0] == pair[1][1]), "{periods:?}");
    let files = [sent(stopped.path()), sent(other.folder.path())].concat();
    assert_eq!(BTreeSet::from_iter(&files).len(), files.len());

    succeeds(cli("problems").args(["ignore", &problem, "--url", &other.ui]));
    assert_eq!(
        clickhouse.collector(&[]).items("problems?state=ignored")[0]["id"],
        problem
    );
}

#[test]
fn the_time_until_a_running_collector_takes_a_service_over_is_not_its_silence() {
    let clickhouse = ClickHouse::any();
    // Longer than the shortest gap that the evidence names.
    let silence = [("CORONER_SERVER__SILENCE", "14s")];
    let [first, second] = [(); 2].map(|()| clickhouse.collector(&silence));
    let evidence = |collector: &Coroner, name: &str| {
        let ended = || collector.sessions(&format!("q={name}&state=ended")).pop();
        collector.detail(&eventually("an ending", ended))["evidence"].to_string()
    };
    first.send(&[process("old", "a").calls(0.0, 1)]);
    first.get("status");
    drop(first.stop(Signal::SIGTERM));
    let last_seen = present();
    second.send(&[process("own", "b").with("service.name", "mail").calls(last_seen, 1)]);
    evidence(&second, "own");

    let before_the_takeover = present();
    // It is judged before the collector knows of the gap.
    second.send(&[process("takes-over", "c").calls(last_seen, 1)]);
    second.get("status");
    let second = clickhouse.collector_in(second.stop(Signal::SIGKILL), &silence);
    second.send(&[process("unheard", "d").calls(last_seen, 1)]);
    for name in ["takes-over", "unheard"] {
        assert!(evidence(&second, name).contains("The collector was down"));
        assert!(present() > before_the_takeover + 14.0, "{name} ended too soon");
    }
    assert!(!evidence(&second, "own").contains("The collector was down"));
}

#[test]
fn an_outage_shows_on_open_pages_and_in_the_metrics_and_each_page_comes_back_by_itself() {
    let mut clickhouse = ClickHouse::own();
    let collector = clickhouse.collector(&[]);
    collector.send(&[process("a", "m").calls(0.0, 1).crash(10.0)]);
    collector.get("status");
    let mut browser = peer("node")
        .args(["outage.mjs", &collector.ui])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    for line in BufReader::new(browser.stdout.take().unwrap()).lines() {
        match line.unwrap().as_str() {
            "stop" => clickhouse.kill(),
            _ => clickhouse.start(),
        }
    }
    assert!(browser.wait().unwrap().success());

    // One that hangs still accepts connections.
    kill(Pid::from_raw(clickhouse.pid() as i32), Signal::SIGSTOP).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(collector.fetch("/metrics").text().contains("coroner_readable 0\n")));
        let reply = collector.fetch("/api/v1/summary");
        assert!(
            reply.status == 503 && !reply.text().contains("120 s"),
            "{}",
            reply.text()
        );
    });
}

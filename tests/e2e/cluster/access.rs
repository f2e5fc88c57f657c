//! Reaching the server: credentials, TLS, and the errors when that fails.

use troupe_testkit::{
    FinishedProcess, Nats, RunningProcess, Turn, World, assert_has, certificates,
};

use super::{echoing_cluster, results};

const PASSWORD: &str = "dummy p@ssword/1";

fn list(world: &World, flags: &str, variables: &[(&str, &str)]) -> FinishedProcess {
    let mut list = world.troupe_without_keys(&["fleet", "list"]);
    RunningProcess::start(list.args(flags.split(' ')).envs(variables.iter().copied())).wait()
}

#[test]
fn a_server_that_is_not_there_or_not_named_is_a_clear_error() {
    let world = crate::world();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    world.write_fleet(1, "");
    for command in ["worker", "submit fleet.toml", "status f", "cancel f", "resume f"] {
        let line = format!("fleet {command} --nats nats://me:hunter2@{closed}");
        let error = world.run(&Vec::from_iter(line.split(' '))).expect(1).stderr;
        assert_has!(
            error,
            &format!("cannot connect to NATS at nats://{closed}"),
            "nats-server -js"
        );
        assert!(!error.contains("hunter2"));
    }
    assert_has!(world.run(&["fleet", "worker"]).expect(2).stderr, "--nats URL, or NATS_URL");
    assert_has!(list(&world, "--nats https://127.0.0.1", &[]).expect(2).stderr, "nats://HOST:4222");
    assert_has!(
        list(&world, &format!("--nats {closed} --creds gone.creds"), &[]).expect(2).stderr,
        "gone.creds"
    );
    // A local fleet needs no server, whatever the environment says.
    RunningProcess::start(
        world.troupe_without_keys(&["fleet", "list"]).env("NATS_URL", closed.to_string()),
    )
    .wait()
    .expect(0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_or_an_account_without_jetstream_is_a_clear_error() {
    let world = crate::world();
    assert_has!(
        world.run_with_nats(&Nats::with(&[]), "fleet worker").expect(1).stderr,
        "has no JetStream",
        "nats-server -js"
    );

    world.write("nats.conf", "accounts { A { users = [{user: a, password: b}] } }");
    let nats = Nats::with(&["-js", "-c", world.path("nats.conf").to_str().unwrap()]);
    let flags = format!("--nats {}", nats.url.replace("//", "//a:b@"));
    assert_has!(list(&world, &flags, &[]).expect(1).stderr, "has no JetStream", "for this account");
}

#[test]
#[ignore = "needs nats-server"]
fn a_password_or_a_token_logs_in_and_agents_never_learn_it() {
    let world = crate::world();
    let nats = Nats::with(&["-js", "--auth", "dummy-token"]);
    list(&world, &format!("--nats {}", nats.url.replace("//", "//dummy-token@")), &[]).expect(0);
    list(&world, &format!("--nats {}", nats.url), &[("NATS_TOKEN", "dummy-token")]).expect(0);

    let nats = Nats::with(&["-js", "--user", "me", "--pass", PASSWORD]);
    assert_has!(
        world.run_with_nats(&nats, "fleet list").expect(1).stderr,
        "authorization violation",
        "NATS_USER"
    );

    world.server.respond_with(|request| match request.turn() {
        1 => Turn::script("text(await tools.Execute({command: 'env; cat /proc/$PPID/environ'}))"),
        _ => crate::done(),
    });
    let mut worker = world.worker_command(&nats.url, "a", "--auto high");
    let _worker =
        RunningProcess::start(worker.envs([("NATS_USER", "me"), ("NATS_PASSWORD", PASSWORD)]));
    world.write_fleet(1, "defaults = { auto = 'high', verify = 'false' }");
    let url = nats.url.replace("//", "//me:dummy%20p%40ssword%2F1@");
    let run = world.run(&["fleet", "submit", "fleet.toml", "--nats", &url]).expect(1);
    assert_has!(run.stdout, &format!("--nats {} --failed", nats.url));

    let seen = world.server.last().results().concat();
    assert!(seen.contains("PATH=") && !seen.contains(PASSWORD) && !seen.contains("NATS_USER=me"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_nkey_logs_in_from_its_own_file_or_a_credentials_file() {
    let world = crate::world();
    let pair = nkeys::KeyPair::new_user();
    world.write(
        "nats.conf",
        format!("authorization {{ users = [{{nkey: {}}}] }}", pair.public_key()),
    );
    let nats = Nats::with(&["-js", "-c", world.path("nats.conf").to_str().unwrap()]);
    world.run_with_nats(&nats, "fleet list").expect(1);
    world.write("user.nk", format!("\u{feff}{}\r\n", pair.seed().unwrap()));
    world.run_with_nats(&nats, "fleet list --nkey user.nk").expect(0);
    assert_has!(
        world.run_with_nats(&nats, "fleet list --nkey nats.conf").expect(2).stderr,
        "has no user's seed"
    );
    assert_has!(
        world.run_with_nats(&nats, "fleet list --creds nats.conf").expect(2).stderr,
        "cannot use nats.conf"
    );
}

#[test]
#[ignore = "needs nats-server"]
fn tls_is_verified_both_ways() {
    let (world, plain) = echoing_cluster();
    let [authority, certificate, key] = certificates("127.0.0.1");
    let files = [
        ("ca", authority),
        ("cert", certificate),
        ("key", key),
        ("other", certificates("a")[0].clone()),
    ];
    let [ca, cert, key, _] = files.map(|(name, pem)| {
        world.write(name, pem);
        world.path(name).display().to_string()
    });
    let nats = Nats::with(&[
        "-js",
        "--tlsverify",
        "--tlscert",
        &cert,
        "--tlskey",
        &key,
        "--tlscacert",
        &ca,
    ]);
    let identity = format!("--tlscert {cert} --tlskey {key}");
    for lacking in [format!("--tlsca other {identity}"), format!("--tlsca {ca}"), identity.clone()]
    {
        assert_has!(
            world.run_with_nats(&nats, &format!("fleet list {lacking}")).expect(1).stderr,
            "Check --tlsca"
        );
    }

    world.run_with_nats(&plain, "fleet list --tlsca ca").expect(1);

    let _worker = world.worker(&nats, "a", &format!("--tlsca {ca} {identity}"));
    world.write_fleet(1, "");
    let run = world
        .run_with_nats(&nats, &format!("fleet submit fleet.toml -o json --tlsca ca {identity}"));
    assert_eq!(results(&run.expect(0))["t1"]["result"], "did t1");
}

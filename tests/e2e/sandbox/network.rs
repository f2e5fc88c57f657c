//! Connections to what lies outside a sandbox, and to its own servers.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use serde_json::json;
use troupe_testkit::{Proxy, RunningProcess, Site, Turn, assert_has};

use super::on_every_kernel;
use crate::{done, execute, world};

fn site() -> Site {
    Site::start(|_| (200, "A: b".into(), b"OUTSIDE".into()))
}

fn python(source: &str) -> String {
    format!("python3 -c \"from socket import *; {source}\"")
}

fn port_of(address: &str) -> &str {
    address.rsplit(':').next().unwrap()
}

#[test]
#[ignore = "needs Landlock, curl and Python"]
fn nothing_outside_is_reached_without_a_rule_and_the_refusal_names_it() {
    on_every_kernel(|sandbox, world| {
        let site = site();
        let port = port_of(&site.address);
        let name = world.path("../engine.sock").display().to_string();
        let stream = UnixListener::bind(&name).unwrap();
        let hidden =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let datagrams = UnixDatagram::bind(world.path("../log.sock")).unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let udp_port = udp.local_addr().unwrap().port();
        let attempts = [
            format!("curl -f http://{}", site.address),
            format!("curl -f --noproxy '' http://{}", site.address),
            format!("curl -f --noproxy '' -p http://localhost:{port}"),
            python("socket(AF_UNIX).connect('../engine.sock')"),
            python(&format!("create_connection(('0.0.0.0', {port}))")),
            python(&format!("socket(AF_INET6).connect(('::ffff:127.0.0.1', {port}))")),
            python(&format!("socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', {port}))")),
            format!("ln -s ../engine.sock l; {}", python("socket(AF_UNIX).connect('l')")),
            python(&format!("socket(AF_UNIX).connect('\\0{name}')")),
            python("socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', '../log.sock')"),
            python("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '../log.sock')"),
            python(&format!(
                "socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port})); exit(1)"
            )),
        ];
        let attempts = Vec::from_iter(attempts.iter().map(String::as_str));
        for auto in ["read-only", "medium"] {
            sandbox.assert_all_fail(auto, &attempts);
        }
        [
            stream.set_nonblocking(true),
            hidden.set_nonblocking(true),
            datagrams.set_nonblocking(true),
            udp.set_nonblocking(true),
        ]
        .into_iter()
        .for_each(Result::unwrap);
        assert!(
            stream.accept().is_err()
                && hidden.accept().is_err()
                && datagrams.recv(&mut [0]).is_err()
                && udp.recv(&mut [0]).is_err()
        );
        assert_eq!(site.connections(), 0);

        sandbox.assert_all_work(&[&python("socket(AF_INET, SOCK_DGRAM).bind(('', 0))")]);

        let [to_port, to_socket] = sandbox.execute([attempts[0], attempts[3]]);
        let rules = [
            format!("Network({})", site.address),
            format!("Network(unix:{})", world.project.with_file_name("engine.sock").display()),
        ];
        assert_has!(to_port, &rules[0]);
        assert_has!(to_socket, &rules[1]);
        assert_has!(world.events("call_refused")[0], &rules[0]);

        world.configure(format!("permissions.allow = {rules:?}"));
        sandbox.assert_all_work(&attempts[..6]);
        let recorded = world.events("permission");
        let subject = format!("connecting to {}", site.address);
        assert!(
            recorded
                .iter()
                .any(|event| event["subject"] == subject && event["decision"] == "allow"),
            "{recorded:?}"
        );
        sandbox.assert_all_fail("low", &attempts[..6]);
    });
}

#[test]
#[ignore = "needs Landlock, curl and Python"]
fn its_own_servers_work_across_commands() {
    on_every_kernel(|sandbox, world| {
        // This site holds the same port outside the sandbox, and must get no request.
        let site = site();
        let port = port_of(&site.address);
        world.write("page", "INSIDE");
        world.write("unix.py", "import socket\ns = socket.socket(socket.AF_UNIX); s.bind('own.sock'); s.listen()\nopen('ready', 'w')\ns.accept()[0].send(b'OWN')");
        let results = sandbox.execute([
            &format!(
                "python3 -m http.server {port} >/dev/null 2>&1 & python3 unix.py >/dev/null 2>&1 &"
            ),
            &format!("until curl -sf http://localhost:{port}/page; do sleep 0.05; done"),
            &format!(
                "until [ -f ready ]; do sleep 0.05; done; {}",
                python("s = socket(AF_UNIX); s.connect('own.sock'); print(s.recv(9))")
            ),
            "pkill -f 'http[.]server'",
        ]);
        assert_has!(results[1], "INSIDE");
        assert_has!(results[2], "OWN");
        assert_eq!(results[3], "[exit 0]");
        assert_eq!(site.connections(), 0);
    });
}

#[test]
#[ignore = "needs Landlock and curl"]
fn what_a_command_left_running_is_held_and_journalled_too() {
    on_every_kernel(|sandbox, world| {
        let site = site();
        let late = format!(
            "(until [ -f go ]; do sleep 0.01; done; curl {}; touch tried) >/dev/null 2>&1 &",
            site.address
        );
        sandbox.execute([&late, "touch go; until [ -f tried ]; do sleep 0.01; done"]);
        assert_eq!(site.connections(), 0);
        assert_has!(world.events("call_refused")[0], &site.address);
    });
}

#[test]
#[ignore = "needs Landlock, curl and Python"]
fn tasks_in_worktrees_use_the_same_port_at_once() {
    on_every_kernel(|sandbox, world| {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let meeting = world.path("../meeting");
        std::fs::create_dir(&meeting).unwrap();
        world.configure(format!("confinement.writable = [{meeting:?}]"));
        let script = format!(
            "echo $1 > page; python3 -m http.server {port} --bind 127.0.0.1 >/dev/null 2>&1 &
             until curl -sf 127.0.0.1:{port}/page >/dev/null; do sleep 0.05; done; touch {0}/$1
             until [ -f {0}/a ] && [ -f {0}/b ]; do sleep 0.05; done; curl -s 127.0.0.1:{port}/page", meeting.display());
        world.write("serve.sh", script);
        world.write("fleet.toml", "concurrency = 2\n[defaults]\nauto = 'medium'\nworktree = true\n[[task]]\nid = 'a'\nprompt = 'a'\n[[task]]\nid = 'b'\nprompt = 'b'");
        world.make_repository();
        world.server.respond_with(|request| match request.turn() {
            1 => Turn::script(&format!(
                "text((await tools.Execute({{command: 'sh serve.sh {}'}})).stdout)",
                request.prompt()
            )),
            _ => done(),
        });
        let mut fleet = world.troupe(&[
            "fleet",
            "--set",
            "model=anthropic/claude-opus-5-5",
            "run",
            "fleet.toml",
        ]);
        RunningProcess::start(sandbox.kernel.apply(&mut fleet)).wait().expect(0);
        for task in ["a", "b"] {
            assert!(
                crate::requests_of(world, task)[1].results()[0].starts_with(&format!("{task}\n"))
            );
        }
    });
}

#[test]
#[ignore = "needs Landlock, curl and make"]
fn only_a_package_tool_reaches_the_users_mirror_and_a_project_cannot_name_one() {
    on_every_kernel(|sandbox, world| {
        let [mirror, other] = [site(), site()];
        world.write("../home/.npmrc", format!("registry=http://{}/npm/", mirror.address));
        world.write(".npmrc", format!("registry=http://{}/", other.address));
        world.write(
            "Makefile",
            format!("mirror:\n\tcurl -sf {}\nother:\n\tcurl -sf {}", mirror.address, other.address),
        );
        let curl = format!("curl -sf {}", mirror.address);
        let results = sandbox.execute([
            "make mirror",
            "make other",
            &curl,
            &format!("./none; make -s mirror && {curl}"),
        ]);
        assert_has!(results[0], "OUTSIDE");

        for result in &results[1..] {
            assert_has!(result, "would allow it");
        }
        assert_eq!([mirror.connections(), other.connections()], [2, 0]);

        world.configure("confinement.network = 'listed'");
        assert_has!(sandbox.execute(["make mirror"])[0], "would allow it");

        world.configure("confinement.network = 'open'");
        assert_has!(sandbox.execute(["make other"])[0], "OUTSIDE");

        world.configure(format!(
            "confinement.network = 'open'\npermissions.deny = ['Network(localhost:{})']",
            port_of(&other.address)
        ));
        let results = sandbox.execute([&curl, "make other"]);
        assert_has!(results[0], "OUTSIDE");
        assert_has!(results[1], "is denied by the user's rule");
    });
}

#[test]
#[ignore = "needs Landlock, curl and Python"]
fn host_names_are_checked_unresolved_and_go_through_the_users_own_proxy() {
    on_every_kernel(|sandbox, world| {
        let site = site();
        let proxy = Proxy::start(Some("me:pass"));
        let port = port_of(&site.address);
        world.configure("permissions.allow = ['Network(*.corp.test)']");
        let raw = |host: &str| {
            python(&format!(
                "s = create_connection(('{host}', {port})); s.send(b'GET / HTTP/1.0\\r\\n\\r\\n'); print(s.recv(999))"
            ))
        };
        let commands = [
            format!("curl -s wiki.corp.test:{port}"),
            raw("db.corp.test"),
            format!("curl -s other.test:{port}"),
            raw("other.test"),
        ];
        let results =
            sandbox.run_with("medium", commands.map(|command| execute(&command)), |exec| {
                exec.env("ALL_PROXY", format!("http://me:pass@{}", proxy.address))
            });
        for result in &results[..2] {
            assert_has!(result, "OUTSIDE");
        }

        for result in &results[2..] {
            assert_has!(result, &format!("Network(other.test:{port})"));
        }
        assert_eq!(
            proxy.take_seen(),
            [format!("GET http://wiki.corp.test:{port}/"), format!("CONNECT db.corp.test:{port}")]
        );
    });
}

#[test]
#[ignore = "needs Landlock and curl"]
fn the_user_is_asked_while_the_command_waits_and_before_it_runs_again_with_writes() {
    let world = world();
    let site = site();
    let daemon = world.start_daemon(&[]);
    let mut peer = daemon.connect();
    let options =
        json!({"model": "anthropic/claude-opus-5-5", "tool_mode": "both", "approvals": true});
    let session = peer.open(options);
    let subscription = peer.subscribe(&session, json!("now"));
    world.write("fetch.sh", format!("echo ran >> runs && curl -s {0} {0}", site.address));
    world.server.enqueue([execute("sh fetch.sh"), done()]);
    let run = peer.prompt(&session, "go");
    for reason in ["needs `--auto medium`", &format!("Network({})", site.address)] {
        let asked = peer.records_until(&subscription, "approval_asked").pop().unwrap();
        assert_has!(asked["reason"], reason);
        assert_eq!(site.connections(), 0);
        peer.call(
            "session.approve",
            json!({"session_id": session, "approval": asked["seq"], "decision": "allow"}),
        );
    }

    peer.result(run);
    assert_has!(world.server.last().results()[0], "OUTSIDEOUTSIDE");
    assert_eq!(world.read("runs"), "ran\n");
}

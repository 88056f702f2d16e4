use drainpipe_tests::lab::*;

#[tokio::test]
async fn a_mistake_in_either_file_is_named_with_its_line_and_changes_nothing() {
    let lab = Lab::start().await;
    let (agents, relays) = (
        lab.node("w0").root().join("etc/drainpipe/agent.toml"),
        lab.relay().root.join("etc/drainpipe/relay.toml"),
    );
    for (text, cause, remedy) in [
        ("# ours\r\n\r\nrelay = [\"a\"]\r\n", "line 3: unknown key `relay`", "`relays`"),
        ("on_shutdown = \"delete\"", "line 1", "\"remove\" or \"off\""),
        ("\nrelays = [\"ssh://a\"]", "line 2", "HOST:PORT"),
        ("shutdown_timeout = \"2h\"", "line 1", "25m"),
        ("shutdown_timeout = 90", "line 1", "from \"1s\""),
        ("relays: [a]", "line 1", "TOML"),
    ] {
        write(&agents, text);
        lab.agent_on("w0").run("drain").await.exits(Exit::Usage).says("agent.toml").says(cause).says(remedy);
    }
    write(&relays, "force = true\ndelete-emptydir-data = true");
    lab.ssh().run("status").await.succeeds().says("takes effect when the relay is restarted");
    for command in ["drain w0", "serve", "doctor"] {
        lab.local()
            .run(command)
            .await
            .exits(Exit::Usage)
            .says("relay.toml, line 2")
            .says("`delete_emptydir_data`");
    }
    lab.local().run("drain w0 --config missing.toml").await.exits(Exit::Usage).says("missing.toml");
    assert!(!lab.node("w0").is_cordoned().await);

    write(agents.with_file_name("hosts"), lab.relay().known_host());
    write(
        &agents,
        format!(
            "\u{feff}relays = [ '{}', ] # first\r\non_shutdown = 'Off'\r\nknown_hosts = 'hosts'\r\n",
            lab.relay().address
        ),
    );
    lab.agent_on("w0").run("status").await.succeeds();
}

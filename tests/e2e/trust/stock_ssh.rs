//! The relay is no `sshd`: it takes its verbs, and nothing else.

use drainpipe_tests::lab::*;
use russh::ChannelMsg;

use super::wire::stranger;

#[tokio::test]
async fn a_shell_another_command_a_forward_and_sftp_get_help_or_a_refusal() {
    let lab = Lab::start().await;
    let relay = lab.relay();

    lab.ssh().run("").await.exits(Exit::Usage).says("has no shell").says("remove");
    lab.ssh().run("--help").await.succeeds().says("teardown");
    lab.ssh().run("cat /etc/passwd").await.exits(Exit::Usage).says("unrecognized subcommand");
    lab.ssh().run("serve").await.exits(Exit::Usage);
    lab.ssh().run("status --kubeconfig /etc/passwd").await.exits(Exit::Usage);
    lab.ssh().run("remove --plan /etc/passwd").await.exits(Exit::Usage).says("secrets");
    lab.ssh().arg("remove 'w0").run("").await.exits(Exit::Usage).says("quote");
    lab.ssh().arg("remove 'w0;id' '$(id)' ../w0").run("").await.exits(Exit::NoSuchNode);

    let api = lab.control_plane.address.to_string();
    let back = format!("{}:{api}", lab.free_address());
    for options in [&["-W", &api][..], &["-N", "-o", "ExitOnForwardFailure=yes", "-R", &back]] {
        assert_eq!(lab.ssh_to(&relay, options).run("").await.says("forwarding failed").code, Some(255));
    }
    lab.ssh_to(&relay, &["-s"]).run("sftp").await.says("subsystem request failed");

    let session = stranger(&relay).await;
    let mut channel = session.channel_open_session().await.unwrap();
    channel.exec(true, "cordon w0").await.unwrap();
    assert!(matches!(channel.wait().await, Some(ChannelMsg::Failure)));
    assert!(!lab.node("w0").is_cordoned().await);
}

#[tokio::test]
async fn control_characters_are_shown_as_text_on_the_screen_and_in_the_logs() {
    let lab = Lab::start().await;
    let nasty = "\x1b[2J\u{9b}31m\rw0: removed";
    write(lab.relay().authorized_keys(), format!("{} \x1b[2J\u{9b}", lab.operator.public));
    lab.node("w0").runs(deployment("web")).await;
    let _webhook = lab.webhook("CREATE", "pods/eviction", Verdict::Deny(403, nasty)).await;

    let mut texts = Vec::new();
    for format in ["text", "json"] {
        let agent = lab.agent_on("w0").args(["-o", format]);
        texts.push(
            agent
                .clone()
                .args(["drain", nasty])
                .run("")
                .await
                .exits(Exit::NoSuchNode)
                .says("\\u001b[2J")
                .output,
        );
        texts.push(agent.run("drain --timeout 1s").await.exits(Exit::Deadline).says("\\u009b31m").output);
    }
    texts.push(lab.ssh().arg(format!("'{nasty}'")).run("").await.exits(Exit::Usage).output);
    texts.push(lab.relay().process().output());
    texts.push(std::fs::read_to_string(lab.relay().state_dir().join("audit.jsonl")).unwrap());
    assert!(texts.iter().all(|text| !text.contains(['\x1b', '\u{9b}', '\r'])), "{texts:#?}");
}

//! A node proves itself with its kubelet's certificate, and acts only on itself.

use std::fs;

use drainpipe_tests::lab::*;
use k8s_openapi::api::core::v1::Node;
use kube::api::Patch;
use rcgen::{ExtendedKeyUsagePurpose, KeyPair};

use super::{node_with, ssh_keygen};

#[tokio::test]
async fn with_no_forwarded_agent_a_node_drains_itself_and_nothing_more() {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("web")).await;
    let node = lab.agent_on("w0").without_ssh_agent();

    let denial = node.run("remove").await.exits(Exit::Unauthorized);
    denial.says("private_key").says("sudo").says("AllowAgentForwarding").says("allow_self_removal");
    for command in
        ["status w1", "drain w1", "cordon w0 w1", "cordon -l a=b", "teardown --yes", "drain --assume-down"]
    {
        node.run(command).await.exits(Exit::Unauthorized);
    }
    assert!(!lab.node("w0").is_cordoned().await && !lab.node("w1").is_cordoned().await);

    node.run("drain").await.succeeds();
    lab.settles_on("web", &["w1"]).await;
    node.run("status").await.succeeds().says("cordoned by node for drain");
    node.run("uncordon").await.succeeds();

    for (others, command) in [(lab.local(), "cordon w0"), (lab.kubectl(), "cordon w0")] {
        others.run(command).await.succeeds();
        node.run("drain").await.succeeds();
        for command in ["uncordon --dry-run", "uncordon"] {
            node.run(command).await.exits(Exit::Unauthorized).says("only its own cordon");
        }
        assert!(lab.node("w0").is_cordoned().await);
        lab.local().run("uncordon w0").await.succeeds();
    }
}

#[tokio::test]
async fn a_node_removes_itself_where_the_relay_allows_it_and_then_stays_out() {
    let lab = Lab::with().relays(0).start().await;
    lab.add_relay().config("allow_self_removal = true").start().await;
    let (node, flag) =
        (lab.agent_on("w0").without_ssh_agent(), lab.node("w0").root().join("run/drainpipe/removed"));
    fs::create_dir_all(flag.parent().unwrap()).unwrap();

    node.run("remove w1").await.exits(Exit::Unauthorized);
    node.run("remove --dry-run").await.succeeds();
    assert!(!flag.exists());
    node.run("remove").await.succeeds();
    assert!(flag.exists());

    assert_eq!(lab.nodes().await, ["w1"]);
    lab.relay().kill().await;
    node.run("remove").await.succeeds().says("already gone");
}

#[tokio::test]
async fn a_machine_that_is_removed_by_name_from_itself_stays_out_too() {
    let lab = Lab::start().await;
    let flag = lab.node("w0").root().join("run/drainpipe/removed");
    fs::create_dir_all(flag.parent().unwrap()).unwrap();

    lab.agent_on("w0").run("remove w1").await.succeeds();
    assert!(!flag.exists());
    lab.agent_on("w0").run("remove w0").await.succeeds();
    assert!(flag.exists());
}

#[tokio::test]
async fn only_a_current_kubelet_certificate_of_this_cluster_proves_a_node() {
    let lab = Lab::start().await;
    let (ours, user, nodes) = (&lab.control_plane.authority, "system:node:w0", Some("system:nodes"));
    let key = || KeyPair::generate().unwrap();
    let expired = ours.client_with(user, nodes, key(), |it| it.not_after = rcgen::date_time_ymd(2020, 1, 1));
    let serving = ours.client_with(user, nodes, key(), |it| {
        it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]
    });
    for (credentials, reason) in [
        (expired, "has expired"),
        (serving, "is not valid"),
        (Authority::new("another").kubelet("w0"), "not signed by this cluster"),
        (ours.client(user, Some("developers")), "system:nodes"),
        (ours.client("w0", nodes), "system:nodes"),
    ] {
        node_with(&lab, &credentials).run("cordon w0").await.exits(Exit::Unauthorized).says(reason);
    }
    assert!(!lab.node("w0").is_cordoned().await);
    node_with(&lab, &ours.kubelet("w0")).run("cordon w0").await.succeeds();
}

#[tokio::test]
async fn the_kubelets_key_may_be_ecdsa_or_rsa_in_any_of_its_forms_and_may_be_rotated() {
    let lab = Lab::start().await;
    let (node, authority) = (lab.node("w0"), &lab.control_plane.authority);
    // As kubeadm leaves it: one file with certificate and key, behind a link that each rotation moves.
    let current = node.root().join("var/lib/kubelet/pki/kubelet-client-current.pem");
    let user = json!({"client-certificate": current, "client-key": current});
    write(node.kubelet_conf(), super::discovery::kubeconfig_for(&lab, user));

    for (kind, form) in
        [("ecdsa", "PEM"), ("rsa -b 2048", "PEM"), ("ecdsa -b 384", "PKCS8"), ("rsa -b 2048", "PKCS8")]
    {
        let path = current.with_file_name(format!("{kind}-{form}.pem").replace(' ', ""));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        ssh_keygen(&lab, &format!("-q -t {kind} -m PKCS8 -N '' -f {}", path.display())).await;
        let key = KeyPair::from_pem(&fs::read_to_string(&path).unwrap()).unwrap();
        let certificate =
            authority.client_with("system:node:w0", Some("system:nodes"), key, |_| ()).certificate;
        ssh_keygen(&lab, &format!("-q -p -m {form} -N '' -f {}", path.display())).await;
        write(&path, certificate + &fs::read_to_string(&path).unwrap());
        let _ = fs::remove_file(&current);
        std::os::unix::fs::symlink(&path, &current).unwrap();

        lab.agent_on("w0").without_ssh_agent().run("cordon").await.succeeds();
    }
    let audit = serde_json::to_string(&lab.relay().audit()).unwrap();
    assert!(audit.contains("BEGIN CERTIFICATE") && !audit.contains("PRIVATE KEY"));
}

#[tokio::test]
async fn a_node_that_claims_anothers_address_only_makes_the_request_ambiguous() {
    let lab = Lab::start().await;
    lab.node("victim").address("InternalIP", "192.0.2.7").join().await;
    let addresses = [("InternalIP", "192.0.2.7"), ("Hostname", "victim")]
        .map(|(kind, it)| json!({"type": kind, "address": it}));
    lab.all::<Node>()
        .patch_status("w0", &Default::default(), &Patch::Merge(json!({"status": {"addresses": addresses}})))
        .await
        .unwrap();

    lab.ssh().run("remove 192.0.2.7").await.exits(Exit::Usage).says("victim, w0");
    assert!(!lab.node("w0").is_cordoned().await && !lab.node("victim").is_cordoned().await);

    lab.ssh().run("remove victim").await.succeeds();
    assert_eq!(lab.nodes().await, ["w0", "w1"]);
}

#[tokio::test]
async fn a_machine_that_joined_under_another_name_than_its_certificates_is_not_taken_for_gone() {
    let lab = Lab::start().await;
    let boot = json!({"status": {"nodeInfo": {"bootID": "b007"}}});
    lab.all::<Node>().patch_status("w0", &Default::default(), &Patch::Merge(boot)).await.unwrap();
    write(lab.node("w0").root().join("proc/sys/kernel/random/boot_id"), "b007\n");
    // What a cluster without the Node authorizer allows.
    lab.kubectl()
        .run("create clusterrolebinding lax --clusterrole=system:node --group=system:nodes")
        .await
        .succeeds();
    let agent = node_with(&lab, &lab.control_plane.authority.kubelet("its-hostname"));

    until("the agent to see its Node", async || agent.run("drain").await.exit == Exit::NoSuchNode).await;
    agent.run("remove").await.exits(Exit::NoSuchNode).says("this machine is the node w0");
}

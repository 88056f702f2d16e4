//! Finding the Node from what the caller knows about the machine.

use drainpipe_tests::lab::*;

#[tokio::test]
async fn a_node_is_found_by_anything_that_terraform_knows() {
    let lab = Lab::start().await;
    let machine = lab.node("worker-a").provider_id("aws:///eu-west-1a/i-0abc123");
    let machine = machine.address("InternalIP", "192.0.2.7").address("ExternalIP", "2001:db8::7");
    machine.address("InternalDNS", "ip-192-0-2-7.eu-west-1.compute.internal").join().await;

    for name in [
        "worker-a",
        "node/worker-a",
        "nodes/worker-a",
        "WORKER-A",
        "192.0.2.7",
        "2001:db8::7",
        "2001:0db8:0:0:0:0:0:7",
        "ip-192-0-2-7.eu-west-1.compute.internal",
        "IP-192-0-2-7.eu-west-1.Compute.Internal",
        "aws:///eu-west-1a/i-0abc123",
        "i-0abc123",
    ] {
        lab.local().run(&format!("cordon {name}")).await.succeeds().says("worker-a");
        assert!(lab.node("worker-a").is_cordoned().await, "{name}");
        lab.local().run("uncordon worker-a").await.succeeds();
    }

    lab.ssh().run("remove i-0abc123 192.0.2.7").await.succeeds();
    assert_eq!(lab.nodes().await, ["w0", "w1"]);
}

#[tokio::test]
async fn a_typo_is_no_such_node_and_changes_nothing() {
    let lab = Lab::start().await;
    lab.node("worker-a").provider_id("hcloud://4242").address("InternalIP", "192.0.2.70").join().await;

    for name in ["worker-b", "worker", "192.0.2.7", "242", "'w0,w1'", "'../pods'", "'w0?watch=true'"] {
        lab.ssh().args(["remove", "w0", name]).run("").await.exits(Exit::NoSuchNode);
    }
    lab.local().run("remove w9").await.exits(Exit::NoSuchNode).says("w9").says("--ignore-not-found");
    lab.local().run("remove -l pool=none").await.exits(Exit::NoSuchNode).says("pool=none");

    lab.assert_unchanged();
}

#[tokio::test]
async fn ignore_not_found_skips_the_missing_and_removes_the_rest() {
    let lab = Lab::start().await;

    lab.local().run("remove w9 --ignore-not-found").await.succeeds().says("w9");
    lab.local().run("remove -l pool=none --ignore-not-found").await.succeeds();
    lab.assert_unchanged();
    lab.local().run("remove w0 w9 --ignore-not-found").await.succeeds();

    assert_eq!(lab.nodes().await, ["w1"]);
}

#[tokio::test]
async fn an_agent_whose_node_is_already_gone_is_done() {
    let lab = Lab::start().await;
    lab.agent_on("w0").run("remove").await.succeeds();

    lab.agent_on("w0").run("remove").await.succeeds();
    lab.agent_on("w0").run("remove w0").await.exits(Exit::NoSuchNode);

    assert_eq!(lab.nodes().await, ["w1"]);
}

#[tokio::test]
async fn several_matches_are_listed_and_an_exact_name_wins() {
    let lab = Lab::start().await;
    lab.node("left").address("InternalIP", "192.0.2.7").address("InternalDNS", "w0").join().await;
    lab.node("right").address("InternalIP", "192.0.2.7").join().await;

    lab.local().run("remove 192.0.2.7").await.exits(Exit::Usage).says("left").says("right");
    lab.assert_unchanged();
    lab.local().run("remove w0").await.succeeds();

    assert_eq!(lab.nodes().await, ["left", "right", "w1"]);
}

#[tokio::test]
async fn a_selector_takes_exactly_the_nodes_that_match() {
    let lab = Lab::with().workers(1).start().await;
    for (node, pool) in [("a", "old"), ("b", "older"), ("c", "new")] {
        lab.node(node).labelled("pool", pool).join().await;
    }

    lab.local().run("remove -l 'pool in ('").await.exits(Exit::Usage);
    lab.local().run("remove -l ''").await.exits(Exit::Usage);
    lab.local().run("remove").await.exits(Exit::Usage);
    lab.assert_unchanged();
    lab.agent_on("w0").run("remove --selector 'pool in (old, older)'").await.succeeds();

    assert_eq!(lab.nodes().await, ["c", "w0"]);
}

//! `--keep-available`: no workload drops to zero ready pods, with or without a budget.

use drainpipe_tests::lab::*;
use k8s_openapi::api::apps::v1::Deployment;

async fn pod_count(lab: &Lab) -> usize {
    lab.node("w0").pods().await.len() + lab.node("w1").pods().await.len()
}

/// A single replica whose replacement, on `w1`, is never ready until the test lets it.
async fn lab_with_slow_replacement() -> Lab {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("web").never_ready()).await;
    lab.let_become_ready("web").await;
    lab.settles_on("web", &["w0"]).await;
    lab
}

async fn replacement_is_scheduled(lab: &Lab) {
    until("the replacement", async || lab.node("w1").workloads().await == ["web"]).await;
}

on_every_version!(a_single_replica_gets_its_replacement_first);
async fn a_single_replica_gets_its_replacement_first(options: Options) {
    let lab = options.start().await;
    lab.node("w0").runs(deployment("web").starts_in(500)).await;

    lab.agent_on("w0").run("remove --keep-available").await.succeeds();

    assert_eq!(lab.ready_on("web").await, ["w1"]);
    assert_eq!(lab.history().await.fewest_ready("web", 1), 1);
    assert_eq!(pod_count(&lab).await, 1);
    assert_eq!(lab.api::<Deployment>().get("web").await.unwrap().metadata.generation, Some(1));
}

#[tokio::test]
async fn the_last_ready_pod_waits_for_another_even_across_nodes() {
    let lab = Lab::with().workers(3).start().await;
    lab.node("w0").runs(deployment("web").replicas(3).starts_in(500)).await;
    lab.runs(stateful_set("db").replicas(2).starts_in(500).pod_spec(json!({"affinity": {"nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": {
            "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["w0", "w1"]}],
        }}],
    }}})))
    .await;
    assert_eq!(lab.ready_on("db").await, ["w0", "w1"]);

    lab.ssh().run("drain w0 w1 --keep-available").await.succeeds();

    let history = lab.history().await;
    assert!(history.fewest_ready("web", 3) >= 1 && history.fewest_ready("db", 2) >= 1);
    lab.settles_on("web", &["w2"; 3]).await;
}

/// Two replicas that only a replacement on `w2` can relieve, on `w0` and `w1`, which are cordoned.
async fn lab_with_a_cordoned_pair() -> Lab {
    let lab = Lab::start().await;
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    lab.runs(stateful_set("db").replicas(2).starts_in(500).pod_spec(json!({"affinity": affinity}))).await;
    lab.local().run("cordon w0 w1").await.succeeds();
    lab.node("w2").join().await;
    lab.node("w3").join().await;
    lab
}

#[tokio::test]
async fn a_pod_on_a_node_that_is_only_cordoned_still_serves() {
    let lab = lab_with_a_cordoned_pair().await;
    let pods = lab.pods_of("db").await;
    let would_go_last = pods
        .iter()
        .max_by_key(|pod| &pod.metadata.uid)
        .and_then(|pod| pod.spec.as_ref()?.node_name.as_deref())
        .unwrap();

    lab.agent_on(would_go_last).run("remove --keep-available").await.succeeds();

    assert_eq!(lab.history().await.fewest_ready("db", 2), 1);
}

#[tokio::test]
async fn requests_side_by_side_agree_on_the_last_pod() {
    let lab = lab_with_a_cordoned_pair().await;

    let removals = ["w0", "w1"].map(|node| lab.agent_on(node).spawn("remove --keep-available"));
    for removal in removals {
        removal.finish().await.succeeds();
    }

    assert_eq!(lab.history().await.fewest_ready("db", 2), 1);
}

#[tokio::test]
async fn a_single_replica_moves_past_a_budget_that_wants_one() {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("web").starts_in(300)).await;
    lab.budget("keep-one").on("web").min_available(1).await;

    lab.agent_on("w0").run("drain --keep-available").await.succeeds();

    assert_eq!(lab.history().await.fewest_ready("web", 1), 1);
}

#[tokio::test]
async fn a_workload_that_forbids_two_never_runs_two() {
    let lab = Lab::start().await;
    lab.csi_volume("disk", 0).await;
    let no_surge = json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}});
    lab.node("w0").runs(deployment("recreated").spec(json!({"strategy": {"type": "Recreate"}}))).await;
    lab.node("w0").runs(deployment("unsurged").spec(no_surge)).await;
    lab.node("w0").runs(deployment("wiki").attaches("disk")).await.runs(stateful_set("ledger")).await;

    let run = lab.agent_on("w0").run("drain --keep-available --timeout 4s").await;

    run.exits(Exit::Deadline).says("recreated").says("unsurged").says("wiki").says("ledger");
    assert_eq!(lab.history().await.moves(), 0);
    assert_eq!(pod_count(&lab).await, 4);
}

#[tokio::test]
async fn a_cancelled_run_leaves_no_stray_pod() {
    let lab = lab_with_slow_replacement().await;
    let drain = lab.agent_on("w0").spawn("drain --keep-available");
    replacement_is_scheduled(&lab).await;

    drain.signal(Signal::INT);

    drain.finish().await.exits(Exit::Cancelled);
    until("one pod to be left", async || pod_count(&lab).await == 1).await;
    assert!(lab.node("w0").pods().await[0].metadata.owner_references.is_some());
    assert_eq!(lab.history().await.fewest_ready("web", 1), 1);
}

#[tokio::test]
async fn a_run_that_meets_its_deadline_leaves_no_stray_pod() {
    let lab = lab_with_slow_replacement().await;

    lab.local().run("drain w0 --keep-available --timeout 3s").await.exits(Exit::Deadline).says("web");

    until("one pod to be left", async || pod_count(&lab).await == 1).await;
    assert_eq!(lab.history().await.fewest_ready("web", 1), 1);
}

#[tokio::test]
async fn a_run_that_was_killed_is_finished_by_the_next_without_force() {
    let lab = lab_with_slow_replacement().await;
    let first = lab.local().spawn("drain w0 --keep-available");
    replacement_is_scheduled(&lab).await;
    first.kill().await;

    let second = lab.local().spawn("drain w0 --keep-available");
    second.wait_for("web").await;
    lab.let_become_ready("web").await;

    second.finish().await.succeeds();
    assert_eq!(pod_count(&lab).await, 1);
    assert_eq!(lab.history().await.fewest_ready("web", 1), 1);
}

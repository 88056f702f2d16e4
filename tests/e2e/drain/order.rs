//! What waits for what: waves, volumes, Jobs and load balancers.

use drainpipe_tests::lab::*;

use super::OFF_LOAD_BALANCERS;

on_every_version!(applications_go_first_then_their_volumes_then_what_they_need);
async fn applications_go_first_then_their_volumes_then_what_they_need(options: Options) {
    let lab = options.start().await;
    lab.csi_volume("disk", 700).await;
    lab.node("w0").runs(deployment("dns").namespace("kube-system").critical()).await;
    lab.node("w0")
        .runs(deployment("web").stops_in(700))
        .await
        .runs(stateful_set("db").attaches("disk"))
        .await;

    lab.agent_on("w0").run("remove").await.succeeds();

    let history = lab.history().await;
    let dns_stops = history.first("dns", Change::Stopping);
    assert!(history.first("web", Change::Gone) < dns_stops);
    assert!(history.first("disk", Change::Gone) < dns_stops);
    assert!(history.first("dns", Change::Gone) < history.first("w0", Change::Gone));
    lab.settles_on("db", &["w1"]).await;
}

#[tokio::test]
async fn the_pods_of_one_wave_stop_side_by_side() {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("web").replicas(5).stops_when_told()).await;
    let drain = lab.agent_on("w0").spawn("drain");

    until("all five to be stopping", async || lab.history().await.moves() == 5).await;
    lab.let_stop("web").await;

    drain.finish().await.succeeds();
}

#[tokio::test]
async fn the_node_stays_until_a_slow_volume_has_detached() {
    let lab = Lab::start().await;
    lab.csi_volume("disk", 1500).await;
    lab.node("w0").runs(stateful_set("db").attaches("disk")).await;

    lab.agent_on("w0").run("remove").await.succeeds();

    let history = lab.history().await;
    assert!(history.first("disk", Change::Gone) < history.first("w0", Change::Gone));
}

#[tokio::test]
async fn a_volume_that_never_detaches_is_named() {
    let lab = Lab::start().await;
    lab.csi_volume("stuck-disk", 3_600_000).await;
    lab.node("w0").runs(stateful_set("db").attaches("stuck-disk")).await;

    lab.agent_on("w0")
        .run("drain --timeout 4s")
        .await
        .exits(Exit::Deadline)
        .says("stuck-disk")
        .never_says("0 pods left");
}

#[tokio::test]
async fn a_critical_pod_with_a_volume_goes_with_the_applications() {
    let lab = Lab::start().await;
    lab.csi_volume("disk", 300).await;
    lab.node("w0").runs(stateful_set("vault").critical().attaches("disk")).await;
    lab.node("w0").runs(deployment("csi-controller").critical()).await;

    lab.agent_on("w0").run("drain").await.succeeds();

    let history = lab.history().await;
    assert!(history.first("disk", Change::Gone) < history.first("csi-controller", Change::Stopping));
}

#[tokio::test]
async fn the_volume_of_a_pod_that_stays_is_not_waited_for() {
    let lab = Lab::start().await;
    lab.csi_volume("journal", 0).await;
    lab.node("w0").runs(daemon_set("logs").attaches("journal")).await.runs(deployment("web")).await;

    lab.agent_on("w0").run("drain").await.succeeds();

    assert_eq!(lab.node("w0").workloads().await, ["logs"]);
}

#[tokio::test]
async fn the_node_leaves_load_balancers_only_when_its_pods_have() {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("ingress").stops_in(300)).await;
    lab.budget("keep-one").on("ingress").min_available(1).await;
    let drain = lab.agent_on("w0").spawn("drain");

    drain.wait_for("keep-one").await;
    assert_eq!(lab.node("w0").label(OFF_LOAD_BALANCERS).await, None);
    lab.budget("keep-one").delete().await;

    drain.finish().await.succeeds();
    let history = lab.history().await;
    assert!(history.first("ingress", Change::Gone) < history.first("w0", Change::LeftLoadBalancers));
}

#[tokio::test]
async fn wait_for_jobs_lets_a_job_finish_while_the_rest_moves() {
    let lab = Lab::start().await;
    lab.node("w0")
        .runs(job("report"))
        .await
        .runs(deployment("web"))
        .await
        .runs(deployment("dns").critical())
        .await;
    let drain = lab.agent_on("w0").spawn("remove --wait-for-jobs");

    lab.settles_on("web", &["w1"]).await;
    drain.wait_for("report").await;
    lab.let_finish("report").await;

    drain.finish().await.succeeds();
    let history = lab.history().await;
    assert_eq!(history.count("report", Change::Scheduled), 1);
    assert!(history.first("report", Change::Finished) < history.first("dns", Change::Stopping));
}

#[tokio::test]
async fn a_job_is_otherwise_evicted_like_any_pod() {
    let lab = Lab::start().await;
    lab.node("w0").runs(job("report")).await;

    lab.agent_on("w0").run("remove").await.succeeds();

    assert_eq!(lab.history().await.count("report", Change::Stopping), 1);
    assert!(lab.node("w0").pods().await.is_empty());
}

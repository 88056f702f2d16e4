//! The main job.

use super::*;

with_both_tools!(lowering_count_drains_and_deletes_the_nodes, cordoning_a_plan_moves_each_pod_once);

async fn lowering_count_drains_and_deletes_the_nodes(tool: &str) {
    let lab = empty_cluster().await;
    let mut workspace = lab.terraform(tool, "linode").await;
    workspace.set("workers", 3).apply("").await.succeeds();
    lab.runs(daemon_set("logs")).await;
    lab.node("worker-1").runs(deployment("web").replicas(3).stops_in(200)).await;
    lab.node("worker-2").runs(stateful_set("db")).await;

    let kubelet = lab.kubectl().env("KUBECONFIG", lab.node("worker-1").kubelet_conf());
    kubelet
        .run("drain worker-1 --ignore-daemonsets --dry-run=server")
        .await
        .exits(Exit::Failed)
        .says("forbidden");
    kubelet.run("delete node worker-1").await.exits(Exit::Failed).says("Forbidden");

    let log = workspace.set("workers", 1).apply("").await.succeeds();

    // A terminal's live view would fill the log with escape sequences.
    log.says("worker-1: removed").says("worker-2: removed").never_says("\x1b");
    workspace.cloud.has_destroyed(&["worker-1", "worker-2"], Fate::Sealed);
    assert_eq!(lab.nodes().await, ["worker-0"]);
    lab.settles_on("web", &["worker-0"; 3]).await;
    lab.settles_on("db", &["worker-0"]).await;
    let history = lab.history().await;
    assert!(history.first("web", Change::Gone) < history.first("worker-1", Change::Gone));
    were_left_alone(&lab, &["worker-0"]).await;

    // With only this step, a hook that has no key to sign with must stop the destroy.
    workspace.edit("sudo --preserve-env=SSH_AUTH_SOCK", "sudo").set("workers", 0);
    workspace.apply("").await.exits(Exit::Failed).says("--preserve-env=SSH_AUTH_SOCK").says("not authorized");
    workspace.cloud.has_destroyed(&[], Fate::Sealed);
    were_left_alone(&lab, &["worker-0"]).await;
}

async fn cordoning_a_plan_moves_each_pod_once(tool: &str) {
    let lab = empty_cluster().await;
    let mut workspace = lab.terraform(tool, "linode").await;
    // The machines have the agent already.
    workspace.edit("program    = \"${var.programs}/drainpipe-agent\"", "");
    workspace.set("workers", 30).apply("").await.succeeds();
    lab.runs(deployment("web").replicas(90)).await;
    until("every pod to be ready", async || lab.ready_on("web").await.len() == 90).await;
    let stays = |node: &String| node.len() == "worker-9".len();
    let doomed_pods = lab.ready_on("web").await.iter().filter(|node| !stays(node)).count();
    assert!(doomed_pods >= 20, "only {doomed_pods} pods have to move");

    let plan = workspace.set("workers", 10).plan("").await;
    lab.local().stdin(plan).run("cordon --plan -").await.succeeds();
    workspace.apply("tfplan").await.succeeds();

    let nodes = lab.nodes().await;
    assert!(nodes.len() == 10 && nodes.iter().all(stays), "{nodes:?}");
    assert_eq!(workspace.cloud.destroyed().iter().filter(|(_, fate)| *fate == Fate::Sealed).count(), 20);
    until("every pod to be ready again", async || lab.ready_on("web").await.len() == 90).await;
    assert_eq!(lab.history().await.moves(), doomed_pods);
}

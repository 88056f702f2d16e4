//! The lab itself, checked with kubectl alone, so that the other tests can trust what it reports.

use drainpipe_tests::lab::*;

on_every_version!(kubectl_moves_pods_and_volumes);
async fn kubectl_moves_pods_and_volumes(options: Options) {
    let lab = options.relays(0).start().await;
    lab.csi_volume("disk", 200).await;
    lab.runs(daemon_set("logs")).await;
    lab.node("w0").runs(deployment("web").replicas(3)).await.runs(stateful_set("db").attaches("disk")).await;
    assert_eq!(lab.node("w0").workloads().await, ["db", "logs", "web", "web", "web"]);

    lab.kubectl().run("drain w0 --ignore-daemonsets").await.succeeds();

    lab.settles_on("web", &["w1", "w1", "w1"]).await;
    lab.settles_on("db", &["w1"]).await;
    let history = lab.history().await;
    assert_eq!(history.moves(), 4);
    assert_eq!(history.fewest_ready("db", 1), 0);
    assert!(history.first("w0", Change::Cordoned) < history.first("db", Change::Stopping));
    assert!(history.first("db", Change::Gone) < history.first("disk", Change::Gone));
    assert_eq!(lab.api_requests().iter().filter(|request| request.is_eviction()).count(), 4);
}

#[tokio::test]
async fn a_dead_machine_confirms_nothing_until_it_is_back() {
    let lab = Lab::with().mortal_machines().relays(0).start().await;
    lab.node("w0").runs(bare_pod("tool")).await;

    lab.node("w0").die().await;
    lab.kubectl().run("delete pod tool --timeout 1s").await.exits(Exit::Failed);
    assert!(lab.node("w1").taints().await.is_empty());
    lab.node("w0").join().await;

    until("the pod to go", async || lab.pods_of("tool").await.is_empty()).await;
}

#[tokio::test]
async fn a_lab_leaves_no_process_and_no_file() {
    let lab = Lab::with().workers(0).relays(0).start().await;
    let (folder, etcd) = (lab.dir().to_owned(), lab.control_plane.etcd.clone());

    drop(lab);

    assert!(!folder.exists());
    assert_eq!(etcd.finish().await.code, None);
}

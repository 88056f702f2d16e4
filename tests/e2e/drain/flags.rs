//! `kubectl drain`'s flags, with its meaning and its spellings.

use drainpipe_tests::lab::*;

#[tokio::test]
async fn the_flags_of_an_old_recipe_work() {
    let lab = Lab::start().await;
    lab.runs(daemon_set("logs")).await;
    lab.node("w0").runs(bare_pod("debug").empty_dir()).await;

    lab.ssh().run("drain w0 --delete-local-data --force --ignore-daemonsets").await.succeeds();

    assert_eq!(lab.node("w0").workloads().await, ["logs"]);
}

#[tokio::test]
async fn each_spelling_means_to_us_what_it_means_to_kubectl() {
    let lab = Lab::start().await;
    lab.node("w0").runs(bare_pod("debug").empty_dir()).await;
    let spellings = [
        ("w0 --force --delete-emptydir-data", Exit::Done),
        ("node/w0 --force=true --delete-emptydir-data=true --ignore-daemonsets=true", Exit::Done),
        ("--force nodes/w0 --delete-emptydir-data --timeout=90s --grace-period=-1", Exit::Done),
        ("w0 --force=1 --delete-emptydir-data=True --timeout 1m30s --grace-period -1", Exit::Done),
        ("w0 --force --delete-emptydir-data --timeout=0 --chunk-size=0 --disable-eviction=false", Exit::Done),
        ("w0 --force --delete-emptydir-data --timeout=1.5h --skip-wait-for-delete-timeout=60", Exit::Done),
        ("-l kubernetes.io/hostname=w0 --force --delete-emptydir-data --timeout=0s", Exit::Done),
        ("--selector=kubernetes.io/hostname=w0 --pod-selector=app!=debug", Exit::Done),
        ("w0 --force=false --force --delete-emptydir-data", Exit::Done),
        ("w0 --force --force=false --delete-emptydir-data", Exit::Refused),
        ("w0 --force --delete-emptydir-data=false", Exit::Refused),
        ("w0 --force=maybe", Exit::Usage),
        ("w0 --force --delete-emptydir-data --timeout=90", Exit::Usage),
        ("w0 -l kubernetes.io/hostname=w0 --force --delete-emptydir-data", Exit::Usage),
        ("w0 --force --delete-emptydir-data --pod-selector='app in ('", Exit::Usage),
    ];

    for (flags, expected) in spellings {
        let theirs = lab.kubectl().run(&format!("drain --dry-run=client {flags}")).await;
        assert_eq!(theirs.exit == Exit::Done, expected == Exit::Done, "kubectl drain {flags}");
        lab.local().run(&format!("drain --dry-run=client {flags}")).await.exits(expected);
    }
    for dry_run in ["--dry-run", "--dry-run=server"] {
        lab.local().run(&format!("drain {dry_run} w0 --force --delete-emptydir-data")).await.succeeds();
    }

    lab.assert_unchanged();
    lab.local().run("drain w0 --dry-run=none --force --delete-emptydir-data").await.succeeds();
    assert!(lab.node("w0").pods().await.is_empty());
}

#[tokio::test]
async fn grace_period_overrides_the_pods_own() {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("web").stops_when_told()).await;

    lab.agent_on("w0").run("drain --grace-period 1").await.succeeds();

    assert!(lab.node("w0").pods().await.is_empty());
    assert_eq!(lab.history().await.moves(), 1);
}

#[tokio::test]
async fn a_second_run_can_shorten_the_grace_period_of_the_first() {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("web").stops_when_told()).await;
    let patient = lab.agent_on("w0").spawn("drain");
    lab.stopping("web").await;
    assert_eq!(lab.node("w0").pods().await[0].metadata.deletion_grace_period_seconds, Some(3600));

    lab.local().run("drain w0 --grace-period 1 --timeout 30s").await.succeeds();

    patient.finish().await.succeeds();
}

#[tokio::test]
async fn disable_eviction_deletes_past_a_budget() {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("web").stops_in(200)).await;
    lab.budget("keep-one").on("web").min_available(1).await;

    lab.agent_on("w0").run("drain --disable-eviction").await.succeeds();

    assert!(!lab.api_requests().iter().any(ApiRequest::is_eviction));
    assert_eq!(lab.history().await.moves(), 1);
}

#[tokio::test]
async fn pod_selector_moves_only_its_pods_and_is_not_for_remove() {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("web").label("tier", "front")).await;
    lab.node("w0").runs(deployment("api")).await.runs(bare_pod("debug")).await;

    lab.ssh().run("remove w0 --pod-selector tier=front").await.exits(Exit::Usage).says("--pod-selector");
    lab.assert_unchanged();
    lab.ssh().run("drain w0 --pod-selector tier=front").await.succeeds();

    assert_eq!(lab.node("w0").workloads().await, ["api", "debug"]);
    assert_eq!(lab.node("w0").label(super::OFF_LOAD_BALANCERS).await, None);
}

#[tokio::test]
async fn skip_wait_for_delete_timeout_gives_up_on_a_pod_long_past_its_time() {
    let lab = Lab::start().await;
    lab.node("w0").runs(deployment("stuck").pod_metadata(json!({"finalizers": ["example.com/never"]}))).await;

    lab.agent_on("w0").run("drain --grace-period 1 --skip-wait-for-delete-timeout 1").await.succeeds();

    assert_eq!(lab.node("w0").workloads().await, ["stuck"]);
}

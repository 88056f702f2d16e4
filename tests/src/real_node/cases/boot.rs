//! What the hook does when the machine comes back.

use drainpipe_tests::lab::*;

use crate::rig::Rig;

const BOOT_PID: &str = "systemctl show --value --property=MainPID drainpipe-agent";

#[tokio::test]
async fn the_boot_does_not_wait_for_the_relay_and_uncordons_once_it_is_back() {
    let rig = Rig::start().await;
    rig.worker.shut_down("reboot").await;
    rig.controller.sh("systemctl stop drainpipe-relay").await;

    rig.worker.boot().await;
    assert_ne!(rig.worker.sh(BOOT_PID).await, "0");
    assert!(rig.node().is_cordoned().await);

    rig.controller.sh("systemctl start drainpipe-relay").await;
    rig.becomes_schedulable().await;
}

#[tokio::test]
async fn the_node_stays_cordoned_until_it_is_ready() {
    let rig = Rig::start().await;
    rig.worker.sh("mv /etc/cni/net.d/pods.conflist /root").await;
    rig.worker.shut_down("reboot").await;

    rig.worker.boot().await;
    until("the kubelet to miss its network plugin", async || {
        rig.node().taints().await.iter().any(|taint| taint.ends_with("not-ready"))
    })
    .await;
    assert!(rig.node().is_cordoned().await);

    // A `boot` that is still waiting does not keep the next shutdown from draining.
    rig.worker.shut_down("reboot").await;
    assert_eq!(rig.worker.journal("-u drainpipe-agent").await.output.matches("worker: drained").count(), 2);
    rig.worker.boot().await;

    rig.worker.sh("cp /root/pods.conflist /etc/cni/net.d").await;
    rig.becomes_schedulable().await;
}

#[tokio::test]
async fn a_cordon_that_was_there_before_the_shutdown_stays() {
    let rig = Rig::start().await;
    rig.lab.kubectl().run("cordon worker").await.succeeds();
    rig.worker.shut_down("reboot").await;

    rig.worker.boot().await;
    until("`boot` to end", async || rig.worker.sh(BOOT_PID).await == "0").await;

    assert!(rig.node().is_cordoned().await);
}

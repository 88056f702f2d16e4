//! Not a test, but the benchmark's one scene on a real kubelet:
//! `scripts/test-node --run-ignored only --no-capture`.

use drainpipe_tests::lab::*;

use crate::rig::Rig;

const PODS: usize = 30;

#[tokio::test]
#[ignore = "a measurement"]
async fn drain_beside_kubectl() {
    let rig = Rig::start().await;
    let mut results = Vec::new();
    for (round, contender) in ["drainpipe", "kubectl"].repeat(3).into_iter().enumerate() {
        rig.runs(deployment(&format!("web{round}")).replicas(PODS)).await;
        let run = match contender {
            "kubectl" => rig.lab.kubectl().quiet().run("drain worker").await,
            _ => rig.worker.run("drainpipe-agent drain >/dev/null").await,
        };
        results.push(format!("{contender}: {:.2} s", run.succeeds().took.as_secs_f64()));
        assert_eq!(rig.node().pods().await.len(), 0);
        rig.controller.sh("drainpipe-relay uncordon worker").await;
        rig.becomes_schedulable().await;
    }
    println!("{PODS} real pods that take 1 s to stop:\n{}", results.join("\n"));
}

//! Terraform scales three workers down to one, on a real control plane. `scripts/demo` runs this.

use drainpipe_tests::lab::*;

const PODS: &str = "get pods --sort-by .spec.nodeName -o custom-columns=POD:metadata.name,NODE:spec.nodeName,STATUS:status.phase";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    heading("Starting a Kubernetes control plane and a relay on loopback");
    let lab = Lab::with().workers(0).quiet().start().await;

    heading("terraform apply -var workers=3, on terraform/examples/linode with simulated machines");
    let mut workspace = lab.terraform("terraform", "linode").await;
    show_log(workspace.set("workers", 3).apply("").await, |line| line.contains("checked:"));
    // What systemd would do, now that the module has written the relay's configuration.
    let relay = lab.relay();
    relay.stop().await;
    let serve = relay.local().spawn(&format!("serve --listen {0} --advertise {0}", relay.address));
    serve.wait_for("\"published\"").await;
    lab.node("worker-0").runs(deployment("api")).await;
    lab.node("worker-1").runs(deployment("web").replicas(3).stops_in(500)).await;
    lab.node("worker-2").runs(deployment("shop").replicas(2).starts_in(500).stops_in(500)).await;
    lab.budget("shop").max_unavailable(1).await;
    show_cluster(&lab, "Before").await;

    heading("A worker's own credentials cannot remove it: kubectl delete node worker-2");
    let kubelet = lab.kubectl().env("KUBECONFIG", lab.node("worker-2").kubelet_conf());
    print!("{}", kubelet.run("delete node worker-2").await.exits(Exit::Failed).output);

    heading("terraform apply -var workers=1");
    let is_news = |line: &str| line.contains("linode_instance") && line.contains("]") && !is_noise(line);
    show_log(workspace.set("workers", 1).apply("").await, is_news);
    workspace.cloud.has_destroyed(&["worker-1", "worker-2"], Fate::Sealed);
    lab.settles_on("web", &["worker-0"; 3]).await;
    lab.settles_on("shop", &["worker-0"; 2]).await;
    show_cluster(&lab, "After").await;
}

fn heading(text: &str) {
    println!("\n== {text}");
}

/// Terraform's plan, its report on each connection, and the calls to the simulated cloud.
fn is_noise(line: &str) -> bool {
    let words = [
        "Refreshing",
        "local-exec",
        "Provisioning",
        "Connect",
        "Host:",
        "User:",
        "Platform:",
        ": true",
        ": false",
    ];
    line.starts_with(' ') || words.iter().any(|word| line.contains(word))
}

fn show_log(apply: Outcome, is_wanted: impl Fn(&str) -> bool) {
    for line in
        apply.succeeds().output.lines().filter(|line| is_wanted(line) || line.starts_with("Apply complete"))
    {
        println!("{}", line.replace("terraform_data.linode_instance_", "linode_instance."));
    }
}

async fn show_cluster(lab: &Lab, title: &str) {
    heading(title);
    println!("Nodes: {}", lab.nodes().await.join(", "));
    print!("{}", lab.kubectl().run(PODS).await.succeeds().stdout);
}

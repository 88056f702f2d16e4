//! Simulated kubelets. A pod's annotations say how long it takes to start, stop and finish.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::sleep;

use super::{Actor, Alive, RETRY, insist};

/// Milliseconds.
pub const STARTS_IN: &str = "lab/starts-in";
pub const STOPS_IN: &str = "lab/stops-in";
pub const FINISHES_IN: &str = "lab/finishes-in";
/// The pod runs, and fails its readiness probe.
pub const UNREADY: &str = "lab/unready";
/// The pod starts only when this volume is attached to its node.
pub const NEEDS_VOLUME: &str = "lab/needs-volume";

#[derive(Clone)]
pub(super) struct Kubelets {
    pub client: Client,
    pub alive: Alive,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Run { ready: bool },
    Finish { after: Duration },
    Stop { after: Duration },
}

impl Actor for Kubelets {
    type Object = Pod;
    type Step = Step;

    fn next_step(pod: &Pod) -> Option<Step> {
        node_of(pod)?;
        if let Some(grace) = pod.metadata.deletion_grace_period_seconds {
            let grace = Duration::from_secs(grace.unsigned_abs());
            return Some(Step::Stop { after: duration(pod, STOPS_IN).unwrap_or_default().min(grace) });
        }
        let ready = !pod.annotations().contains_key(UNREADY);
        match phase(pod) {
            "Succeeded" | "Failed" => None,
            "Running" if is_ready(pod) == ready => {
                duration(pod, FINISHES_IN).map(|after| Step::Finish { after })
            }
            _ => Some(Step::Run { ready }),
        }
    }

    async fn take(self, step: Step, pod: Pod) {
        let node = node_of(&pod).unwrap_or_default();
        sleep(match step {
            Step::Run { .. } => duration(&pod, STARTS_IN).unwrap_or_default(),
            Step::Finish { after } | Step::Stop { after } => after,
        })
        .await;
        let _ = self.alive.subscribe().wait_for(|alive| alive.contains_key(node)).await;
        match step {
            Step::Run { ready } => {
                if let Some(volume) = pod.annotations().get(NEEDS_VOLUME) {
                    self.wait_for_volume(volume, node).await;
                }
                self.report(&pod, "Running", ready).await;
            }
            Step::Finish { .. } => self.report(&pod, "Succeeded", false).await,
            Step::Stop { .. } => self.confirm_deletion(&pod).await,
        }
    }
}

impl Kubelets {
    pub async fn renew_leases(self, period: Duration) {
        let leases: Api<Lease> = Api::namespaced(self.client.clone(), "kube-node-lease");
        let params = PatchParams::apply("kubelet").force();
        loop {
            let nodes: Vec<String> = self.alive.borrow().keys().cloned().collect();
            let renewals = nodes.iter().map(async |node| {
                let lease = json!({
                    "apiVersion": "coordination.k8s.io/v1",
                    "kind": "Lease",
                    "metadata": {"name": node},
                    "spec": {"renewTime": MicroTime(Timestamp::now())},
                });
                leases.patch(node, &params, &Patch::Apply(lease)).await
            });
            // A renewal that fails is made good by the next.
            join_all(renewals).await;
            sleep(period).await;
        }
    }

    async fn report(&self, pod: &Pod, phase: &str, ready: bool) {
        let (status, now) = (if ready { "True" } else { "False" }, Time(Timestamp::now()));
        let conditions = ["Ready", "ContainersReady"]
            .map(|condition| json!({"type": condition, "status": status, "lastTransitionTime": now}));
        let patch = Patch::Strategic(json!({
            "metadata": {"uid": pod.uid()},
            "status": {"phase": phase, "conditions": conditions},
        }));
        let (pods, name, params) = (self.pods_beside(pod), pod.name_any(), PatchParams::default());
        insist(|| pods.patch_status(&name, &params, &patch)).await;
    }

    async fn confirm_deletion(&self, pod: &Pod) {
        // Only a pod that outlives its deletion shows the last status to anyone.
        if !pod.finalizers().is_empty() && phase(pod) != "Succeeded" {
            self.report(pod, "Failed", false).await;
        }
        let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
        let params = DeleteParams::default().grace_period(0).preconditions(same_pod);
        let (pods, name) = (self.pods_beside(pod), pod.name_any());
        insist(|| pods.delete(&name, &params)).await;
    }

    async fn wait_for_volume(&self, volume: &str, node: &str) {
        let attachments: Api<VolumeAttachment> = Api::all(self.client.clone());
        let is_ours = |attachment: &VolumeAttachment| {
            attachment.spec.node_name == node
                && attachment.spec.source.persistent_volume_name.as_deref() == Some(volume)
                && attachment.status.as_ref().is_some_and(|status| status.attached)
        };
        while !attachments.list(&ListParams::default()).await.is_ok_and(|list| list.iter().any(is_ours)) {
            sleep(RETRY).await;
        }
    }

    fn pods_beside(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default())
    }
}

pub(super) fn duration(object: &impl ResourceExt, annotation: &str) -> Option<Duration> {
    object.annotations().get(annotation)?.parse().ok().map(Duration::from_millis)
}

pub fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

/// Ready and not on its way out, which is what a Service and a budget count.
pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

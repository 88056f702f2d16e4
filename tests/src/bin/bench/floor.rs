//! The least that the control plane allows: cordon, evict, watch and delete, on one open connection.
//!
//! It checks nothing and proves nothing to anyone.

use std::collections::HashSet;
use std::time::Duration;

use drainpipe_tests::lab::json;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{ListParams, Patch, WatchEvent, WatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use tokio::time::sleep;

const RETRY: Duration = Duration::from_millis(25);

pub struct Floor(pub Client);

impl Floor {
    pub async fn remove(&self, names: &[String], has_volumes: bool) {
        let nodes: Api<Node> = Api::all(self.0.clone());
        let cordon = Patch::Merge(json!({"spec": {"unschedulable": true}}));
        join_all(
            names
                .iter()
                .map(async |name| nodes.patch(name, &Default::default(), &cordon).await.expect("a cordon")),
        )
        .await;
        join_all(names.iter().map(async |name| {
            self.empty(name).await;
            while has_volumes && self.has_attachment(name).await {
                sleep(RETRY).await;
            }
            nodes.delete(name, &Default::default()).await.expect("a deleted Node");
        }))
        .await;
    }

    async fn empty(&self, node: &str) {
        let (pods, here) =
            (Api::<PartialObjectMeta<Pod>>::all(self.0.clone()), format!("spec.nodeName={node}"));
        let list = pods.list(&ListParams::default().fields(&here).match_any()).await.expect("pods");
        let is_daemon = |pod: &&PartialObjectMeta<Pod>| {
            pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")
        };
        let leaving: Vec<_> = list.iter().filter(|pod| !is_daemon(pod)).collect();
        let mut left: HashSet<_> = leaving.iter().map(|pod| pod.uid()).collect();
        let all_gone = async {
            let mut since = list.metadata.resource_version.clone().expect("a version");
            // The API server closes a watch that falls behind a burst of events.
            while !left.is_empty() {
                let watch = pods.watch(&WatchParams::default().fields(&here), &since).await;
                let mut events = watch.expect("a watch").boxed();
                while !left.is_empty()
                    && let Some(event) = events.try_next().await.expect("an event")
                {
                    if let WatchEvent::Deleted(pod) = event {
                        left.remove(&pod.uid());
                        since = pod.resource_version().expect("a version");
                    }
                }
            }
        };
        tokio::join!(join_all(leaving.iter().map(|pod| self.evict(pod))), all_gone);
    }

    async fn evict(&self, pod: &PartialObjectMeta<Pod>) {
        let pods: Api<Pod> = Api::namespaced(self.0.clone(), &pod.namespace().expect("a namespace"));
        loop {
            match pods.evict(&pod.name_any(), &Default::default()).await {
                Err(kube::Error::Api(status)) if status.code == 429 => sleep(RETRY).await,
                result => return drop(result.expect("an eviction")),
            }
        }
    }

    async fn has_attachment(&self, node: &str) -> bool {
        let attachments = Api::<VolumeAttachment>::all(self.0.clone()).list(&Default::default()).await;
        attachments.expect("attachments").iter().any(|attachment| attachment.spec.node_name == node)
    }
}

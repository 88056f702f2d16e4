//! A simulated CSI attacher. The real attach/detach controller tells it what to do.

use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::sleep;

use super::kubelet::{STOPS_IN, duration};
use super::{Actor, insist};

#[derive(Clone)]
pub struct Attacher(pub Client);

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Attach,
    Detach,
}

impl Actor for Attacher {
    type Object = VolumeAttachment;
    type Step = Step;

    fn next_step(attachment: &VolumeAttachment) -> Option<Step> {
        Some(if attachment.metadata.deletion_timestamp.is_some() { Step::Detach } else { Step::Attach })
    }

    async fn take(self, step: Step, attachment: VolumeAttachment) {
        let attachments: Api<VolumeAttachment> = Api::all(self.0.clone());
        let (name, params) = (attachment.name_any(), PatchParams::default());
        let finalizers = |list: &[&str]| Patch::Merge(json!({"metadata": {"finalizers": list}}));
        match step {
            Step::Attach => {
                let hold = finalizers(&["external-attacher/lab"]);
                insist(|| attachments.patch(&name, &params, &hold)).await;
                let attached = Patch::Merge(json!({"status": {"attached": true}}));
                insist(|| attachments.patch_status(&name, &params, &attached)).await;
            }
            Step::Detach => {
                let volume = attachment.spec.source.persistent_volume_name.unwrap_or_default();
                let volume = Api::<PersistentVolume>::all(self.0).get(&volume).await.ok();
                sleep(volume.and_then(|volume| duration(&volume, STOPS_IN)).unwrap_or_default()).await;
                let release = finalizers(&[]);
                insist(|| attachments.patch(&name, &params, &release)).await;
            }
        }
    }
}

//! The planner's actions as API calls, and what each answer means.

use backon::Retryable;
use drainpipe_shared::Failure;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api,
    api::{
        DeleteParams, EvictParams, ListParams, Patch, PatchParams, PostParams, Preconditions, VersionMatch,
    },
    core::Status,
};
use serde_json::{Map, Value, json};

use super::{Cluster, MANAGER, Patience, backoff, failure, feeds::on_node};
use crate::planner::{
    marks::{NodePatch, RELEASED_FROM_ANNOTATION, RELEASED_LABEL, TEMPLATE_HASH_LABEL},
    objects::Pod,
    steps::{Action, Answer, PodRef, Rebuff, Stop},
};

/// Makes the call. The outer error is one that no retry will mend.
pub async fn make(
    cluster: &Cluster,
    action: &Action,
    pod_selector: Option<&str>,
) -> Result<Result<Answer, Rebuff>, Failure> {
    let mut patience = Patience::default();
    let answer = (|| call(cluster, action, pod_selector))
        .retry(backoff())
        .when(|error| lacks_right(error) && patience.may_pass(error))
        .await;
    match answer {
        Ok(answer) => Ok(Ok(answer)),
        Err(error) if lacks_right(&error) => Err(failure(&error)),
        Err(kube::Error::Api(status)) => Ok(Err(rebuff(&status))),
        Err(_) => Ok(Err(Rebuff::Passing)),
    }
}

async fn call(cluster: &Cluster, action: &Action, pod_selector: Option<&str>) -> kube::Result<Answer> {
    let nodes = Api::<core::Node>::all(cluster.client.clone());
    let answer = match action {
        Action::Mark(node, patch) => {
            nodes.patch(&node.name, &as_us(), &merge_patch(&node.uid, patch)).await.map(Some)
        }
        Action::Confirm(node) => nodes.get_opt(&node.name).await,
        Action::DeleteNode(node) => {
            nodes.delete(&node.name, &by_uid(&node.uid, None)).await.map(|it| it.left())
        }
        Action::Look { node, cached_since } => {
            let mut params = ListParams::default().fields(&on_node(&node.name));
            params.label_selector = pod_selector.map(str::to_owned);
            if let Some(version) = cached_since {
                params = params.at(&version.to_string()).matching(VersionMatch::NotOlderThan);
            }
            let pods = Api::<core::Pod>::all(cluster.client.clone());
            return cluster.list(&pods, params, |pod| Some(pod.into())).await.map(Answer::Pods);
        }
        Action::Stop(pod, how) => return stop(cluster, pod, *how).await.map(|()| Answer::Done),
        Action::Release(pod) => return relabel(cluster, pod, true).await.map(|()| Answer::Done),
        Action::Restore(pod) => return relabel(cluster, pod, false).await.map(|()| Answer::Done),
    };
    let node = match answer {
        // The Node has changed, gone or been replaced. Which one, a read will tell.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {
            nodes.get_opt(action.node_name()).await?
        }
        other => other?,
    };
    Ok(Answer::Node(node.map(|node| Box::new(node.into()))))
}

async fn stop(cluster: &Cluster, pod: &PodRef, how: Stop) -> kube::Result<()> {
    let pods = Api::<core::Pod>::namespaced(cluster.client.clone(), &pod.key.0);
    let (grace, dry_run) = match how {
        Stop::Delete { grace } => return pods.delete(&pod.key.1, &by_uid(&pod.uid, grace)).await.map(drop),
        Stop::Evict { grace } => (grace, false),
        Stop::Rehearse => (None, true),
    };
    let params = EvictParams {
        delete_options: Some(DeleteParams { dry_run, ..by_uid(&pod.uid, grace) }),
        post_options: PostParams { dry_run, field_manager: None },
    };
    pods.evict(&pod.key.1, &params).await.map(drop)
}

/// Moves the ReplicaSet's hash from its own label to ours, or back.
async fn relabel(cluster: &Cluster, target: &PodRef, release: bool) -> kube::Result<()> {
    let pods = Api::<core::Pod>::namespaced(cluster.client.clone(), &target.key.0);
    let pod = Pod::from(pods.get(&target.key.1).await?);
    let (from, to) =
        if release { (TEMPLATE_HASH_LABEL, RELEASED_LABEL) } else { (RELEASED_LABEL, TEMPLATE_HASH_LABEL) };
    let Some(hash) = pod.labels.get(from).filter(|_| pod.uid == target.uid && pod.is_live()) else {
        return Ok(());
    };
    let patch = json!({"metadata": {
        "uid": pod.uid,
        "labels": {from: null, to: hash},
        "annotations": {RELEASED_FROM_ANNOTATION: release.then_some(&pod.workload.name)},
    }});
    pods.patch(&pod.name, &as_us(), &Patch::Merge(patch)).await.map(drop)
}

fn merge_patch(uid: &str, patch: &NodePatch) -> Patch<Value> {
    let labels: Map<_, _> =
        patch.labels.iter().map(|(key, value)| ((*key).to_owned(), json!(value))).collect();
    Patch::Merge(json!({
        "metadata": {"uid": uid, "resourceVersion": patch.version.to_string(), "labels": labels},
        "spec": {"unschedulable": patch.cordoned.then_some(true), "taints": patch.taints},
    }))
}

fn as_us() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

fn by_uid(uid: &str, grace_period_seconds: Option<u32>) -> DeleteParams {
    let preconditions = Some(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
    DeleteParams { grace_period_seconds, preconditions, ..DeleteParams::default() }
}

/// RBAC's refusal, as opposed to a webhook's or a policy's, which have the same code.
fn lacks_right(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 403 && status.message.contains("is forbidden: User \""))
}

fn rebuff(status: &Status) -> Rebuff {
    let has_cause =
        |reason| status.details.iter().flat_map(|it| &it.causes).any(|cause| cause.reason == reason);
    let says = |words| status.message.contains(words);
    match status.code {
        _ if says("admission webhook") || says("calling webhook") => Rebuff::Denied(status.message.clone()),
        429 if has_cause("DisruptionBudget") || says("disruption budget") => Rebuff::Budget,
        500 if says("more than one PodDisruptionBudget") => Rebuff::SeveralBudgets,
        // The namespace's deletion will take the pod.
        403 if has_cause("NamespaceTerminating") => Rebuff::Passing,
        // Not even a 404 proves that the pod is gone: it may be about a budget that was deleted just then.
        401 | 404 | 408 | 409 | 410 | 429 | 502..=504 => Rebuff::Passing,
        _ => Rebuff::Denied(status.message.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_answer_to_an_eviction_is_told_apart() {
        let denied = |message: &str| Rebuff::Denied(message.into());
        let webhook_429 =
            "admission webhook \"vm\" denied the request: migrating under its disruption budget";
        let webhook_down = "Internal error occurred: failed calling webhook \"x\": connection refused";
        let too_many = "poddisruptionbudget.policy \"b\" is forbidden: DisruptedPods map too big";
        for (code, message, expected) in [
            (429, "Cannot evict pod as it would violate the pod's disruption budget.", Rebuff::Budget),
            (429, "Too many requests, please try again later.", Rebuff::Passing),
            (429, webhook_429, denied(webhook_429)),
            (
                500,
                "This pod has more than one PodDisruptionBudget, which is not supported",
                Rebuff::SeveralBudgets,
            ),
            (500, webhook_down, denied(webhook_down)),
            (403, too_many, denied(too_many)),
            (409, "Precondition failed: UID in precondition: a, UID in object meta: b", Rebuff::Passing),
            (404, "pods \"web\" not found", Rebuff::Passing),
            (504, "Timeout: request did not complete within the allotted timeout", Rebuff::Passing),
        ] {
            assert_eq!(rebuff(&Status::failure(message, "").with_code(code)), expected, "{message}");
        }
    }
}

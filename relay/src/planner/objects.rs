//! What the planner knows about each kind of Kubernetes object.

use std::{collections::BTreeMap, fmt};

use drainpipe_shared::request::NodeRef;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use kube::core::{Selector, SelectorExt};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

pub type Labels = BTreeMap<String, String>;
/// A namespace, and a name in it.
pub type Key = (String, String);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub version: u64,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    /// Something other than Drainpipe, such as kubectl, made the cordon.
    pub cordoned_by_other: bool,
    /// `Ready=Unknown`: no kubelet will confirm anything.
    pub unreachable: bool,
    pub control_plane: bool,
    pub provider_id: Option<String>,
    pub addresses: Vec<String>,
    /// Attached by a driver that makes no VolumeAttachment.
    pub in_tree_volumes: Vec<String>,
    pub deleting: bool,
    pub finalizers: Vec<String>,
}

impl Node {
    pub fn reference(&self) -> NodeRef {
        NodeRef { name: self.name.clone(), uid: self.uid.clone() }
    }

    /// Whether an ordinary pod could still land here.
    pub fn takes_pods(&self) -> bool {
        let reserved =
            self.control_plane && self.taints.iter().any(|taint| taint.effect != "PreferNoSchedule");
        !self.cordoned && !self.unreachable && !reserved
    }
}

/// What people call a group of pods: a Deployment rather than its ReplicaSet, and a bare pod by its own name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub kind: String,
}

impl Workload {
    pub const BARE: &str = "pod";

    pub fn key(&self) -> Key {
        (self.namespace.clone(), self.name.clone())
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub version: u64,
    pub created: Timestamp,
    pub workload: Workload,
    /// Empty until it is scheduled.
    pub node: String,
    pub labels: Labels,
    pub is_static: bool,
    pub phase: Phase,
    pub ready: bool,
    pub priority: i32,
    pub deletion: Option<Deletion>,
    pub finalizers: Vec<String>,
    /// The `emptyDir` volumes on disk that no annotation gives up.
    pub scratch: Vec<String>,
    pub claims: Vec<String>,
    /// Those of `claims` that are deleted with the pod.
    pub ephemeral_claims: Vec<String>,
    pub tolerates_cordon: bool,
    pub tolerates_our_taint: bool,
    /// Why it does not start, in the scheduler's or the kubelet's words.
    pub trouble: Option<Trouble>,
    /// `--keep-available` has released it from its ReplicaSet.
    pub released: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    Pending,
    #[default]
    Running,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deletion {
    /// When the grace period ends.
    pub due: Timestamp,
    pub grace_seconds: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub reason: String,
    pub message: String,
}

impl Pod {
    pub fn namespace(&self) -> &str {
        &self.workload.namespace
    }

    pub fn is(&self, kind: &str) -> bool {
        self.workload.kind == kind
    }

    pub fn belongs_to_node(&self) -> bool {
        self.is_static || self.is("DaemonSet")
    }

    /// Neither finished nor being deleted.
    pub fn is_live(&self) -> bool {
        self.phase != Phase::Finished && self.deletion.is_none()
    }

    pub fn is_serving(&self) -> bool {
        self.ready && self.is_live()
    }

    pub fn has_claim(&self, (namespace, claim): &Key) -> bool {
        self.namespace() == namespace && self.claims.contains(claim)
    }

    /// The scheduler may put its replacement right back, whatever marks the node has.
    pub fn tolerates_everything(&self) -> bool {
        self.tolerates_cordon && self.tolerates_our_taint
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Budget {
    pub key: Key,
    pub version: u64,
    /// `None` selects no pod; an empty selector, all of the namespace.
    pub selector: Option<Selector>,
    /// Its status is current, and allows a disruption.
    pub allows: bool,
    pub healthy: i32,
    pub needed: i32,
    pub expected: i32,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_frees_unready: bool,
    /// The pods that it has let go and that are not yet being deleted, by name, each since when.
    pub granted: BTreeMap<String, Timestamp>,
    /// Why its controller cannot work the numbers out.
    pub fault: Option<String>,
}

impl Budget {
    /// Whether a pod that is not ready may go without using the budget up.
    pub fn frees_unready(&self) -> bool {
        self.always_frees_unready || self.healthy >= self.needed && self.needed > 0
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        self.key.0 == pod.namespace() && self.selector.as_ref().is_some_and(|it| it.matches(&pod.labels))
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.key.0, self.key.1)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub name: String,
    pub claim: Option<Key>,
    pub bound: bool,
    /// Only one node can mount it at a time.
    pub exclusive: bool,
    /// A `local` or `hostPath` volume.
    pub on_host: bool,
    /// Its node affinity: any term may match.
    pub affinity: Vec<AffinityTerm>,
}

impl Volume {
    /// Its driver offers it in several places. Nothing copies a `local` or `hostPath` volume: its data may be
    /// on any one of the nodes that it allows.
    pub fn may_have_copies(&self) -> bool {
        let mut choices = self.affinity.iter().flat_map(|term| &term.labels).map(|(_, values)| values.len());
        !self.on_host && (self.affinity.len() > 1 || choices.any(|values| values > 1))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AffinityTerm {
    /// Label keys, each with the values that it may have.
    pub labels: Vec<(String, Vec<String>)>,
}

impl AffinityTerm {
    pub fn allows(&self, node: &Node) -> bool {
        self.labels.iter().all(|(key, values)| {
            values.contains(&node.name) || node.labels.get(key).is_some_and(|value| values.contains(value))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    pub name: String,
    pub node: String,
    /// The PersistentVolume; an inline volume has none.
    pub volume: Option<String>,
    pub detach_error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployment {
    pub name: String,
    pub replicas: i32,
    /// Its strategy lets an old pod and a new one run side by side.
    pub may_surge: bool,
}

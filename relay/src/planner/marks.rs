//! Everything that Drainpipe writes on Nodes and pods. The keys are stored in users' clusters: never rename one.

use drainpipe_shared::request::{CORDONED_BY_LABEL, Verb};
use k8s_openapi::api::core::v1::Taint;

use super::objects::{Labels, Node};

const CORDONED_FOR_LABEL: &str = "node-restriction.kubernetes.io/drainpipe-cordoned-for";
const NO_BALANCERS_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const DRAINING_TAINT: &str = "drainpipe/draining";
const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";
/// The value of every label and taint that we set under a key that others use too, and our field manager.
pub const OURS: &str = "drainpipe";

/// A ReplicaSet lets go of a pod that loses this label.
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";
/// On a released pod: the hash that it had, and the name of its Deployment.
pub const RELEASED_LABEL: &str = "drainpipe/released";
pub const RELEASED_FROM_ANNOTATION: &str = "drainpipe/released-from";

/// Who cordons. A later one takes a cordon over from an earlier one, and may lift it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Actor {
    Shutdown,
    Node,
    Operator,
}

const ACTORS: [&str; 3] = ["shutdown", "node", "operator"];
const PURPOSES: [&str; 4] = ["cordon", "drain", "remove", "teardown"];

/// The marks that a drain needs at some moment. They only ever grow, so two callers cannot fight over them.
#[derive(Clone, Copy, Debug)]
pub struct Marks {
    pub by: Actor,
    pub purpose: Verb,
    pub taint: bool,
    pub out_of_service: bool,
    pub no_balancers: bool,
}

/// A change to a Node, which holds only if the Node is still at `version`.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePatch {
    pub version: u64,
    pub cordoned: bool,
    /// `None` removes a label.
    pub labels: Vec<(&'static str, Option<&'static str>)>,
    pub taints: Vec<Taint>,
}

impl NodePatch {
    fn unless_idle(self, node: &Node) -> Option<Self> {
        let has = |(key, value): &(&str, Option<&str>)| label(&node.labels, key) == *value;
        let idle =
            self.cordoned == node.cordoned && self.taints == node.taints && self.labels.iter().all(has);
        (!idle).then_some(self)
    }
}

pub fn cordoned_by(node: &Node) -> Option<&str> {
    label(&node.labels, CORDONED_BY_LABEL)
}

pub fn cordoned_for(node: &Node) -> Option<&str> {
    label(&node.labels, CORDONED_FOR_LABEL)
}

pub fn is_being_drained(node: &Node) -> bool {
    node.cordoned && matches!(cordoned_for(node), Some("drain" | "remove" | "teardown"))
}

pub fn is_being_removed(node: &Node) -> bool {
    node.cordoned && matches!(cordoned_for(node), Some("remove" | "teardown"))
}

/// Whether `actor` may take our marks off the node.
pub fn yields_to(node: &Node, actor: Actor) -> bool {
    actor == Actor::Operator || rank(&ACTORS, cordoned_by(node)).is_some_and(|by| by <= actor as usize)
}

/// Whether the cordon would outlast an `uncordon` by `actor`.
pub fn stays_cordoned(node: &Node, actor: Actor) -> bool {
    node.cordoned && (!yields_to(node, actor) || node.cordoned_by_other && actor != Actor::Operator)
}

pub fn apply(node: &Node, marks: Marks) -> Option<NodePatch> {
    let (by, purpose) = (Some(ACTORS[marks.by as usize]), Some(marks.purpose.name()));
    let standing = |by, purpose| (rank(&ACTORS, by), rank(&PURPOSES, purpose));
    let mut labels = Vec::new();
    // Labels on a schedulable node were left by `kubectl uncordon`, and mean nothing. But a kubelet can uncordon
    // too, and must not come to own an operator's taints that way.
    let is_stale = !node.cordoned && !node.taints.iter().any(is_ours);
    if is_stale || standing(cordoned_by(node), cordoned_for(node)) < standing(by, purpose) {
        labels.extend([(CORDONED_BY_LABEL, by), (CORDONED_FOR_LABEL, purpose)]);
    }
    if marks.no_balancers && !node.labels.contains_key(NO_BALANCERS_LABEL) {
        labels.push((NO_BALANCERS_LABEL, Some(OURS)));
    }

    let mut taints = node.taints.clone();
    for (wanted, key, effect) in [
        (marks.taint, DRAINING_TAINT, "NoSchedule"),
        (marks.out_of_service, OUT_OF_SERVICE_TAINT, "NoExecute"),
    ] {
        if wanted && !taints.iter().any(|taint| taint.key == key && taint.effect == effect) {
            taints.push(Taint {
                key: key.into(),
                value: Some(OURS.into()),
                effect: effect.into(),
                time_added: None,
            });
        }
    }
    NodePatch { version: node.version, cordoned: true, labels, taints }.unless_idle(node)
}

/// Takes off what [`apply`] put on. Only an operator lifts a cordon that something else made.
pub fn lift(node: &Node, actor: Actor) -> Option<NodePatch> {
    let mut labels = vec![(CORDONED_BY_LABEL, None), (CORDONED_FOR_LABEL, None)];
    if label(&node.labels, NO_BALANCERS_LABEL) == Some(OURS) {
        labels.push((NO_BALANCERS_LABEL, None));
    }
    let taints = node.taints.iter().filter(|taint| !is_ours(taint)).cloned().collect();
    let cordoned = stays_cordoned(node, actor);
    NodePatch { version: node.version, cordoned, labels, taints }.unless_idle(node)
}

fn is_ours(taint: &Taint) -> bool {
    [DRAINING_TAINT, OUT_OF_SERVICE_TAINT].contains(&&*taint.key) && taint.value.as_deref() == Some(OURS)
}

fn label<'a>(labels: &'a Labels, key: &str) -> Option<&'a str> {
    labels.get(key).map(String::as_str)
}

fn rank(order: &[&str], word: Option<&str>) -> Option<usize> {
    order.iter().position(|known| Some(*known) == word)
}

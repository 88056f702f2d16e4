//! The planner's two vocabularies: what it asks of the cluster, and what comes back.

use drainpipe_shared::request::NodeRef;

use super::{
    marks::NodePatch,
    objects::{Attachment, Budget, Deployment, Key, Node, Pod, Volume},
};

/// A part of the cluster to list and then watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Feed {
    Node(String),
    PodsOn(String),
    Budgets,
    Volumes,
    Attachments,
    /// Pods on any node, to see how a workload is doing.
    Peers(Peers),
    Deployment(Key),
    CordonedNodes,
    /// Only to find the other copies of a volume.
    AllNodes,
    /// Whether any node besides these still takes pods.
    Room(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Peers {
    pub namespace: String,
    /// Empty for the whole namespace.
    pub selector: String,
}

/// One call to the API server.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Mark(NodeRef, NodePatch),
    /// Read the Node afresh.
    Confirm(NodeRef),
    /// List the node's pods afresh: from the API server's cache at `cached_since` or later, or else from etcd.
    Look {
        node: NodeRef,
        cached_since: Option<u64>,
    },
    DeleteNode(NodeRef),
    Stop(PodRef, Stop),
    /// Take a pod from its ReplicaSet, which then starts another.
    Release(PodRef),
    /// Give it back.
    Restore(PodRef),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodRef {
    pub key: Key,
    pub uid: String,
    pub node: String,
}

impl From<&Pod> for PodRef {
    fn from(pod: &Pod) -> Self {
        Self {
            key: (pod.namespace().to_owned(), pod.name.clone()),
            uid: pod.uid.clone(),
            node: pod.node.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Evict {
        grace: Option<u32>,
    },
    Delete {
        grace: Option<u32>,
    },
    /// Ask whether an eviction would be allowed. It spends no budget.
    Rehearse,
}

/// Of each kind of call, one at a time is under way for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Node,
    Look,
    DeleteNode,
    Stop,
    Relabel,
}

impl Action {
    /// The kind of call, and the UID that it is about.
    pub fn call(&self) -> (Call, &str) {
        match self {
            Self::Mark(node, _) | Self::Confirm(node) => (Call::Node, &node.uid),
            Self::Look { node, .. } => (Call::Look, &node.uid),
            Self::DeleteNode(node) => (Call::DeleteNode, &node.uid),
            Self::Stop(pod, _) => (Call::Stop, &pod.uid),
            Self::Release(pod) | Self::Restore(pod) => (Call::Relabel, &pod.uid),
        }
    }

    pub fn node_name(&self) -> &str {
        match self {
            Self::Mark(node, _) | Self::Confirm(node) | Self::Look { node, .. } | Self::DeleteNode(node) => {
                &node.name
            }
            Self::Stop(pod, _) | Self::Release(pod) | Self::Restore(pod) => &pod.node,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Change<T> {
    All(Vec<T>),
    Put(T),
    Gone(T),
}

#[derive(Clone, Debug)]
pub enum Update {
    Node(String, Change<Node>),
    PodsOn(String, Change<Pod>),
    Budgets(Change<Budget>),
    Volumes(Change<Volume>),
    Attachments(Change<Attachment>),
    Peers(Peers, Change<Pod>),
    Deployment(Key, Change<Deployment>),
    CordonedNodes(Change<Node>),
    AllNodes(Change<Node>),
    Room(bool),
    Answer(Action, Result<Answer, Rebuff>),
}

#[derive(Clone, Debug)]
pub enum Answer {
    Done,
    /// The Node of that name as it is now, if there is one.
    Node(Option<Box<Node>>),
    Pods(Vec<Pod>),
}

/// Why a call did not go through.
#[derive(Clone, Debug, PartialEq)]
pub enum Rebuff {
    Budget,
    SeveralBudgets,
    /// The object changed or went meanwhile, which a watch will show; or the API server is busy or away.
    Passing,
    /// A webhook, a policy or the API server said no, in these words.
    Denied(String),
}

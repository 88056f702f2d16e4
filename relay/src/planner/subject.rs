//! One node of the request, and what the drain has seen happen on it.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;

use super::{
    objects::{Key, Node, Pod, Workload},
    snapshot::{Table, Tick},
    steps::Change,
};

#[derive(Debug, Default)]
pub struct Subject {
    /// As last seen.
    pub node: Node,
    pub presence: Presence,
    /// By UID.
    pub pods: Table<String, Tenant>,
    /// The start of the latest call that showed this name not to belong to another Node. Pods name their node
    /// only by name, so a pod seen after that may be the next machine's.
    pub confirmed: Tick,
    pub cordon: Option<Cordon>,
    /// When pods that do not belong to the node last came or went.
    pub stirred: Tick,
    /// The newest version that the pod watch has reached.
    pub pods_version: u64,
    pub look: Option<Look>,
    /// How many pods that did not belong to the node have gone, when the last did, and the claims that they had.
    pub gone: usize,
    pub last_gone: Option<Timestamp>,
    pub freed_claims: HashSet<Key>,
    /// When a pod that may come straight back last went.
    pub may_return_since: Option<Timestamp>,
    /// The highest generation that we have stopped, of each workload.
    stopped: HashMap<Workload, u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Presence {
    #[default]
    Present,
    Deleted,
    /// Another Node has taken the name.
    Replaced,
}

#[derive(Debug)]
pub struct Tenant {
    pub pod: Pod,
    pub seen: Tick,
    /// How often its workload has come back to this node after we stopped a pod of it.
    pub generation: u32,
}

/// When the API server first told us that the node is cordoned.
#[derive(Clone, Copy, Debug)]
pub struct Cordon {
    pub at: Timestamp,
    pub version: u64,
}

#[derive(Debug)]
pub struct Look {
    pub started: Tick,
    pub answered: Timestamp,
    pub pods: Vec<Pod>,
}

impl Subject {
    pub fn new(node: Node) -> Self {
        Self { node, ..Self::default() }
    }

    pub fn is_present(&self) -> bool {
        self.presence == Presence::Present
    }

    pub fn tenants(&self) -> impl Iterator<Item = &Tenant> {
        self.pods.iter().flat_map(BTreeMap::values)
    }

    /// Since when the volumes have been free to detach.
    pub fn detaching_since(&self) -> Option<Timestamp> {
        self.last_gone.max(self.cordon.map(|cordon| cordon.at))
    }

    pub fn generation_of(&self, pod: &Pod) -> u32 {
        match self.pods.as_ref().and_then(|pods| pods.get(&pod.uid)) {
            Some(tenant) => tenant.generation,
            None => self.stopped.get(&pod.workload).map_or(0, |generation| generation + 1),
        }
    }

    pub fn saw_node(&mut self, node: Option<Node>) {
        match node {
            Some(node) if node.uid != self.node.uid => self.presence = Presence::Replaced,
            // Answers and watch events overtake each other.
            Some(node) if node.version > self.node.version => self.node = node,
            None if self.is_present() => self.presence = Presence::Deleted,
            _ => {}
        }
    }

    pub(super) fn confirm(&mut self, node: Option<Node>, asked: Tick, now: Timestamp) {
        self.saw_node(node);
        if self.presence != Presence::Replaced {
            self.confirmed = self.confirmed.max(asked);
        }
        if self.node.cordoned {
            self.cordon.get_or_insert(Cordon { at: now, version: self.node.version });
        }
    }

    pub(super) fn looked(&mut self, pods: Vec<Pod>, started: Tick, answered: Timestamp) {
        self.look = Some(Look { started, answered, pods });
    }

    pub(super) fn stopping(&mut self, uid: &str) {
        if let Some(tenant) = self.pods.as_ref().and_then(|pods| pods.get(uid)) {
            let highest = self.stopped.entry(tenant.pod.workload.clone()).or_default();
            *highest = tenant.generation.max(*highest);
        }
    }

    pub(super) fn saw_pods(&mut self, change: Change<Pod>, tick: Tick, now: Timestamp) {
        match change {
            Change::Put(pod) => self.put(pod, tick),
            Change::Gone(pod) => {
                self.pods_version = self.pods_version.max(pod.version);
                self.remove(&pod.uid, tick, now);
            }
            Change::All(pods) => {
                let listed: HashSet<&str> = pods.iter().map(|pod| pod.uid.as_str()).collect();
                let known = self.pods.get_or_insert_default().keys();
                for uid in known.filter(|uid| !listed.contains(uid.as_str())).cloned().collect::<Vec<_>>() {
                    self.remove(&uid, tick, now);
                }
                pods.into_iter().for_each(|pod| self.put(pod, tick));
            }
        }
    }

    fn put(&mut self, pod: Pod, tick: Tick) {
        self.pods_version = self.pods_version.max(pod.version);
        let generation = self.generation_of(&pod);
        let pods = self.pods.get_or_insert_default();
        match pods.get_mut(&pod.uid) {
            Some(tenant) if pod.version > tenant.pod.version => tenant.pod = pod,
            Some(_) => {}
            None => {
                if !pod.belongs_to_node() {
                    self.stirred = tick;
                }
                pods.insert(pod.uid.clone(), Tenant { pod, seen: tick, generation });
            }
        }
    }

    fn remove(&mut self, uid: &str, tick: Tick, now: Timestamp) {
        let tenant = self.pods.get_or_insert_default().remove(uid);
        let Some(Tenant { pod, .. }) = tenant.filter(|tenant| !tenant.pod.belongs_to_node()) else { return };
        self.stirred = tick;
        self.gone += 1;
        self.last_gone = Some(now);
        self.freed_claims.extend(pod.claims.iter().map(|claim| (pod.namespace().to_owned(), claim.clone())));
        if pod.tolerates_everything() {
            self.may_return_since = Some(now);
        }
    }
}

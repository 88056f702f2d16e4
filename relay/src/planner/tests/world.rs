//! A small cluster in memory: an API server's rules, controllers, kubelets, and accidents.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::Timestamp;
use rand::{
    RngExt,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};

use super::{node, pod};
use crate::planner::{
    objects::{Attachment, Budget, Deletion, Node, Pod, Volume, Workload},
    steps::{Action, Answer, Change, Feed, Rebuff, Stop, Update},
};

const KINDS: [&str; 6] = ["Deployment", "Deployment", "StatefulSet", "Job", "DaemonSet", Workload::BARE];

pub struct Placed {
    pub pod: Pod,
    /// The UID of the Node that had the name when the pod was bound, and the version at that moment.
    pub machine: String,
    pub bound_at: u64,
}

pub struct World {
    pub rng: StdRng,
    pub version: u64,
    pub nodes: BTreeMap<String, Node>,
    pub pods: BTreeMap<String, Placed>,
    pub attachments: BTreeMap<String, Attachment>,
    volumes: Vec<Volume>,
    /// It covers the workload `app0`, and lets one pod go at a time.
    budget: Budget,
    /// What each running feed has yet to deliver.
    pub backlog: Vec<(Feed, VecDeque<Update>)>,
    /// The version at which each node's pods were last listed afresh.
    pub looked: HashMap<String, u64>,
}

impl World {
    pub fn new(rng: StdRng) -> Self {
        let selector = Some([("app", "app0")].into_iter().collect());
        let budget =
            Budget { key: ("shop".into(), "one".into()), selector, allows: true, ..Budget::default() };
        let (nodes, pods, attachments, volumes, backlog, looked) = Default::default();
        let mut world = Self { rng, version: 1, nodes, pods, attachments, volumes, budget, backlog, looked };
        (0..4).for_each(|index| world.join(&format!("w{index}")));
        (0..world.rng.random_range(0..24)).for_each(|_| world.new_pod());
        world
    }

    fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    fn publish(&mut self, feed: &Feed, update: Update) {
        if let Some((_, queue)) = self.backlog.iter_mut().find(|(running, _)| running == feed) {
            queue.push_back(update);
        }
    }

    fn pods_on(&self, node: &str) -> Vec<Pod> {
        self.pods.values().filter(|it| it.pod.node == node).map(|it| it.pod.clone()).collect()
    }

    /// Starts a feed, or starts it over as after an expired watch.
    pub fn list(&mut self, feed: Feed) {
        let list = match &feed {
            Feed::Node(name) => {
                Update::Node(name.clone(), Change::All(self.nodes.get(name).into_iter().cloned().collect()))
            }
            Feed::PodsOn(name) => Update::PodsOn(name.clone(), Change::All(self.pods_on(name))),
            Feed::Budgets => Update::Budgets(Change::All(vec![self.budget.clone()])),
            Feed::Volumes => Update::Volumes(Change::All(self.volumes.clone())),
            Feed::Attachments => {
                Update::Attachments(Change::All(self.attachments.values().cloned().collect()))
            }
            Feed::Peers(peers) => Update::Peers(peers.clone(), Change::All(Vec::new())),
            Feed::Room(_) => Update::Room(true),
            Feed::Deployment(_) | Feed::CordonedNodes | Feed::AllNodes => {
                unreachable!("nothing here needs {feed:?}")
            }
        };
        self.backlog.retain(|(running, _)| *running != feed);
        self.backlog.push((feed, [list].into()));
    }

    fn put_node(&mut self, mut node: Node) {
        node.version = self.next_version();
        self.publish(
            &Feed::Node(node.name.clone()),
            Update::Node(node.name.clone(), Change::Put(node.clone())),
        );
        self.nodes.insert(node.name.clone(), node);
    }

    fn join(&mut self, name: &str) {
        let uid = format!("{name}@{}", self.next_version());
        self.put_node(Node { uid, ..node(name) });
    }

    fn delete_node(&mut self, name: &str) {
        if let Some(node) = self.nodes.remove(name) {
            self.publish(&Feed::Node(name.into()), Update::Node(name.into(), Change::Gone(node)));
        }
    }

    fn put_pod(&mut self, mut placed: Placed) {
        placed.pod.version = self.next_version();
        let node = placed.pod.node.clone();
        self.publish(&Feed::PodsOn(node.clone()), Update::PodsOn(node, Change::Put(placed.pod.clone())));
        self.pods.insert(placed.pod.uid.clone(), placed);
    }

    fn bind(&mut self, mut pod: Pod, node: &Node) {
        let bound_at = self.next_version();
        (pod.uid, pod.node, pod.deletion) = (format!("{}@{bound_at}", pod.name), node.name.clone(), None);
        self.put_pod(Placed { pod, machine: node.uid.clone(), bound_at });
    }

    /// It lands anywhere, cordoned or not, as a pod that names its node does.
    fn new_pod(&mut self) {
        let Some(node) = self.nodes.values().choose(&mut self.rng).cloned() else { return };
        let name = format!("app{}", self.rng.random_range(0..5));
        let mut pod = pod(KINDS.choose(&mut self.rng).unwrap(), &name, "");
        pod.scratch.extend(self.rng.random_bool(0.1).then(|| "tmp".to_owned()));
        pod.priority = if self.rng.random_bool(0.2) { 2_000_000_000 } else { 0 };
        pod.tolerates_cordon = self.rng.random_bool(0.2);
        pod.tolerates_our_taint = pod.tolerates_cordon && self.rng.random_bool(0.3);
        if pod.is("StatefulSet") && self.backlog.is_empty() {
            let name = format!("disk{}", self.next_version());
            pod.claims.push(name.clone());
            let claim = Some(("shop".into(), name.clone()));
            self.volumes.push(Volume { name: name.clone(), claim, bound: true, ..Volume::default() });
            let attachment = Attachment {
                name: name.clone(),
                node: node.name.clone(),
                volume: Some(name.clone()),
                detach_error: None,
            };
            self.attachments.insert(name, attachment);
        }
        self.bind(pod, &node);
    }

    pub fn remove_pod(&mut self, uid: &str) {
        if let Some(Placed { mut pod, .. }) = self.pods.remove(uid) {
            pod.version = self.next_version();
            self.publish(
                &Feed::PodsOn(pod.node.clone()),
                Update::PodsOn(pod.node.clone(), Change::Gone(pod)),
            );
        }
    }

    /// Its controller starts another, wherever the scheduler may put it.
    fn terminate(&mut self, uid: &str, now: Timestamp) {
        let Some(mut placed) = self.pods.remove(uid) else { return };
        let (pod, was_live) = (placed.pod.clone(), placed.pod.is_live());
        placed.pod.deletion.get_or_insert(Deletion { due: now, grace_seconds: 30 });
        self.put_pod(placed);
        let fits = |node: &&Node| {
            (!node.cordoned || pod.tolerates_cordon) && (node.taints.is_empty() || pod.tolerates_our_taint)
        };
        let home = self.nodes.values().filter(fits).choose(&mut self.rng).cloned();
        if let Some(home) = home.filter(|_| was_live && pod.is("Deployment")) {
            self.bind(pod, &home);
        }
    }

    fn set_budget(&mut self, allows: bool) {
        (self.budget.allows, self.budget.version) = (allows, self.next_version());
        self.publish(&Feed::Budgets, Update::Budgets(Change::Put(self.budget.clone())));
    }

    /// The API server's part.
    pub fn serve(&mut self, action: &Action, now: Timestamp) -> Result<Answer, Rebuff> {
        let current = self.nodes.get(action.node_name()).cloned();
        match action {
            Action::Mark(_, patch) => {
                if let Some(mut node) = current.filter(|node| node.version == patch.version) {
                    (node.cordoned, node.taints) = (patch.cordoned, patch.taints.clone());
                    node.labels.extend(
                        patch.labels.iter().map(|(key, value)| ((*key).into(), value.unwrap().into())),
                    );
                    self.put_node(node);
                }
            }
            Action::DeleteNode(target) if current.is_some_and(|node| node.uid == target.uid) => {
                self.delete_node(&target.name)
            }
            Action::DeleteNode(_) | Action::Confirm(_) => {}
            Action::Look { node, .. } => {
                self.looked.insert(node.name.clone(), self.version);
                return Ok(Answer::Pods(self.pods_on(&node.name)));
            }
            Action::Stop(target, how) => {
                let pod = &self.pods.get(&target.uid).ok_or(Rebuff::Passing)?.pod;
                if matches!(how, Stop::Evict { .. }) && pod.is_live() && self.budget.selects(pod) {
                    self.budget.allows.then_some(()).ok_or(Rebuff::Budget)?;
                    self.set_budget(false);
                }
                self.terminate(&target.uid, now);
                if *how == (Stop::Delete { grace: Some(0) }) {
                    self.remove_pod(&target.uid);
                }
                return Ok(Answer::Done);
            }
            Action::Release(_) | Action::Restore(_) => unreachable!("only --keep-available does {action:?}"),
        }
        Ok(Answer::Node(self.nodes.get(action.node_name()).cloned().map(Box::new)))
    }

    /// One thing that a kubelet or a controller does in its own time.
    pub fn progress(&mut self) {
        let has_kubelet = |it: &&Placed| self.nodes.get(&it.pod.node).is_none_or(|node| !node.unreachable);
        let stopping = self.pods.values().filter(|it| it.pod.deletion.is_some()).filter(has_kubelet);
        let stopped = stopping.choose(&mut self.rng).map(|it| it.pod.uid.clone());
        let is_held = |it: &Attachment| {
            self.pods
                .values()
                .any(|placed| placed.pod.node == it.node && placed.pod.claims.contains(&it.name))
        };
        let freed = self.attachments.values().find(|it| !is_held(it)).cloned();
        match (self.rng.random_range(0..3), stopped, freed) {
            (0, Some(uid), _) => self.remove_pod(&uid),
            (1, _, Some(attachment)) => {
                self.attachments.remove(&attachment.name);
                self.publish(&Feed::Attachments, Update::Attachments(Change::Gone(attachment)));
            }
            (2, ..) if !self.budget.allows => self.set_budget(true),
            _ => {}
        }
    }

    /// One thing that nobody planned.
    pub fn accident(&mut self) {
        let name = format!("w{}", self.rng.random_range(0..4));
        let (node, victim) =
            (self.nodes.get(&name).cloned(), self.pods.keys().choose(&mut self.rng).cloned());
        match (self.rng.random_range(0..20), node, victim) {
            (0..5, ..) => self.new_pod(),
            (5..8, _, Some(uid)) => self.remove_pod(&uid),
            // The same name comes back, perhaps on another node.
            (8..11, Some(node), Some(uid)) => {
                let pod = Pod { claims: Vec::new(), ..self.pods[&uid].pod.clone() };
                self.remove_pod(&uid);
                self.bind(pod, &node);
            }
            (11..14, Some(node), _) => self.put_node(node),
            (14, Some(node), _) => self.put_node(Node { unreachable: true, ..node }),
            (15, Some(_), _) => self.delete_node(&name),
            (15 | 16, ..) => {
                self.delete_node(&name);
                self.join(&name);
                (0..3).for_each(|_| self.new_pod());
            }
            _ => {
                let feed = self.backlog.choose(&mut self.rng).map(|(feed, _)| feed.clone());
                feed.into_iter().for_each(|feed| self.list(feed));
            }
        }
    }
}

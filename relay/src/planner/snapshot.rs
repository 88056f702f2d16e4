//! All that the planner may know: the cluster as the feeds show it, and the calls made so far.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::{
    Plan,
    objects::{Attachment, Budget, Deployment, Key, Node, Pod, Volume},
    steps::{Action, Answer, Call, Change, Feed, Peers, PodRef, Rebuff, Update},
    subject::Subject,
};

/// Orders what happened more finely than a clock can.
pub type Tick = u64;

/// Objects by their key; `None` until the first list has arrived.
pub type Table<K, T> = Option<BTreeMap<K, T>>;

#[derive(Debug, Default)]
pub struct Snapshot {
    pub now: Timestamp,
    tick: Tick,
    /// The checks have passed.
    pub accepted: bool,
    pub subjects: BTreeMap<String, Subject>,
    pub budgets: Table<Key, Budget>,
    pub volumes: Table<String, Volume>,
    /// By node, then by name.
    pub attachments: Table<Key, Attachment>,
    pub peers: HashMap<Peers, Table<String, Pod>>,
    pub deployments: HashMap<Key, Table<String, Deployment>>,
    pub cordoned_nodes: Table<String, Node>,
    pub all_nodes: Table<String, Node>,
    pub room: Option<bool>,
    attempts: HashMap<Call, HashMap<String, Attempt>>,
}

/// The latest call of one kind about one object.
#[derive(Debug, Default)]
pub struct Attempt {
    started: Tick,
    pub started_at: Timestamp,
    /// Stands for what the call was decided on; when that changes, a retry may fare differently.
    pub stamp: u64,
    /// How many calls in a row had this stamp.
    pub tries: u32,
    /// `None` while it is under way.
    pub answered: Option<Timestamp>,
    /// Kept during a retry, so that an obstacle does not flicker.
    pub rebuff: Option<Rebuff>,
}

impl Attempt {
    pub fn under_way(&self) -> bool {
        self.answered.is_none()
    }

    /// It may have taken effect: it has not been turned down for certain.
    pub fn may_have_worked(&self) -> bool {
        self.under_way() || matches!(self.rebuff, None | Some(Rebuff::Passing))
    }
}

impl Snapshot {
    pub fn new(subjects: Vec<Subject>, now: Timestamp) -> Self {
        let subjects = subjects.into_iter().map(|subject| (subject.node.name.clone(), subject)).collect();
        Self { now, subjects, ..Self::default() }
    }

    /// Whether the feed's first list has arrived.
    pub fn has(&self, feed: &Feed) -> bool {
        match feed {
            Feed::Node(_) => true,
            Feed::PodsOn(node) => self.subjects.get(node).is_some_and(|subject| subject.pods.is_some()),
            Feed::Budgets => self.budgets.is_some(),
            Feed::Volumes => self.volumes.is_some(),
            Feed::Attachments => self.attachments.is_some(),
            Feed::Peers(peers) => self.peers.contains_key(peers),
            Feed::Deployment(key) => self.deployments.contains_key(key),
            Feed::CordonedNodes => self.cordoned_nodes.is_some(),
            Feed::AllNodes => self.all_nodes.is_some(),
            Feed::Room(_) => self.room.is_some(),
        }
    }

    pub fn attempt(&self, call: Call, uid: &str) -> Option<&Attempt> {
        self.attempts.get(&call)?.get(uid)
    }

    pub fn budgets_of<'a>(&'a self, pod: &Pod) -> Vec<&'a Budget> {
        within(&self.budgets, pod.namespace()).filter(|budget| budget.selects(pod)).collect()
    }

    pub fn attachments_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Attachment> {
        within(&self.attachments, node)
    }

    pub fn volume_of(&self, attachment: &Attachment) -> Option<&Volume> {
        self.volumes.as_ref()?.get(attachment.volume.as_ref()?)
    }

    /// The running pods that are, or may by now be, outside their ReplicaSets.
    pub fn released_pods(&self) -> Vec<PodRef> {
        let pods = self.subjects.values().flat_map(Subject::tenants).map(|tenant| &tenant.pod);
        let is_released = |pod: &&Pod| pod.released || self.attempt(Call::Relabel, &pod.uid).is_some();
        pods.filter(|pod| pod.is_live()).filter(is_released).map(PodRef::from).collect()
    }

    /// Notes that the plan's calls have begun.
    pub fn record(&mut self, plan: &Plan) {
        self.tick += 1;
        self.accepted |= plan.accepted;
        for (action, stamp) in &plan.actions {
            let (call, uid) = action.call();
            let attempt = self.attempts.entry(call).or_default().entry(uid.to_owned()).or_default();
            attempt.tries = if attempt.stamp == *stamp { attempt.tries + 1 } else { 1 };
            (attempt.started, attempt.started_at) = (self.tick, self.now);
            (attempt.stamp, attempt.answered) = (*stamp, None);
            if let (Action::Stop(pod, _), Some(subject)) = (action, self.subjects.get_mut(action.node_name()))
            {
                subject.stopping(&pod.uid);
            }
        }
    }

    pub fn apply(&mut self, update: Update) {
        self.tick += 1;
        let (tick, now) = (self.tick, self.now);
        match update {
            Update::Node(name, change) => {
                let node = match change {
                    Change::All(mut nodes) => nodes.pop(),
                    Change::Put(node) => Some(node),
                    Change::Gone(_) => None,
                };
                self.subjects.entry(name).and_modify(|subject| subject.saw_node(node));
            }
            Update::PodsOn(name, change) => {
                self.subjects.entry(name).and_modify(|subject| subject.saw_pods(change, tick, now));
            }
            Update::Budgets(change) => edit(&mut self.budgets, change, |it| it.key.clone()),
            Update::Volumes(change) => edit(&mut self.volumes, change, |it| it.name.clone()),
            Update::Attachments(change) => {
                edit(&mut self.attachments, change, |it| (it.node.clone(), it.name.clone()))
            }
            Update::Peers(peers, change) => {
                edit(self.peers.entry(peers).or_default(), change, |it| it.uid.clone())
            }
            Update::Deployment(key, change) => {
                edit(self.deployments.entry(key).or_default(), change, |it| it.name.clone());
            }
            Update::CordonedNodes(change) => edit(&mut self.cordoned_nodes, change, |it| it.name.clone()),
            Update::AllNodes(change) => edit(&mut self.all_nodes, change, |it| it.name.clone()),
            Update::Room(room) => self.room = Some(room),
            Update::Answer(action, answer) => self.answered(&action, answer),
        }
    }

    fn answered(&mut self, action: &Action, answer: Result<Answer, Rebuff>) {
        let (call, uid) = action.call();
        let attempt = self.attempts.get_mut(&call).and_then(|attempts| attempts.get_mut(uid));
        let (Some(attempt), Some(subject)) = (attempt, self.subjects.get_mut(action.node_name())) else {
            return;
        };
        attempt.answered = Some(self.now);
        attempt.rebuff = answer.as_ref().err().cloned();
        match answer {
            Ok(Answer::Node(node)) => subject.confirm(node.map(|node| *node), attempt.started, self.now),
            Ok(Answer::Pods(pods)) => subject.looked(pods, attempt.started, self.now),
            Ok(Answer::Done) | Err(_) => {}
        }
    }
}

fn edit<K: Ord, T>(table: &mut Table<K, T>, change: Change<T>, key: impl Fn(&T) -> K) {
    match change {
        Change::All(items) => *table = Some(items.into_iter().map(|item| (key(&item), item)).collect()),
        Change::Put(item) => drop(table.get_or_insert_default().insert(key(&item), item)),
        Change::Gone(item) => drop(table.get_or_insert_default().remove(&key(&item))),
    }
}

/// The objects whose key starts with `first`.
fn within<'a, T>(table: &'a Table<Key, T>, first: &str) -> impl Iterator<Item = &'a T> {
    let onward = table.iter().flat_map(move |table| table.range((first.to_owned(), String::new())..));
    onward.take_while(move |(key, _)| key.0 == first).map(|(_, item)| item)
}

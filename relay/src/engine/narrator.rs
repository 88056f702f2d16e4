//! From the planner's reports to events: what has changed, once, and only if it lasts.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use drainpipe_shared::{
    Exit, Failure,
    event::{Event, Outcome},
    request::{NodeRef, Verb},
    text::{count, few, seconds},
};
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};

use super::Sink;
use crate::{
    cluster::{
        Cluster, Outage,
        node_events::{self, NodeEvent},
    },
    planner::{Obstacle, Plan, Report, Snapshot},
    trust::Grant,
};

/// What clears sooner than this is not worth a line, and its cause has by then been looked up.
const SETTLE: Duration = Duration::from_millis(300);
/// A count that keeps changing is told this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const SIGN_OF_LIFE: Duration = Duration::from_secs(15);
const NODE_EVENTS_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Narrator<'a> {
    grant: &'a Grant,
    cluster: &'a Cluster,
    sink: Sink<'a>,
    started: Instant,
    told: Mutex<Told>,
}

struct Told {
    nodes: BTreeMap<String, Story>,
    last_line: Instant,
    node_events: JoinSet<()>,
}

/// What has been told about one node.
struct Story {
    node: NodeRef,
    opened: bool,
    finished: Option<String>,
    remaining: usize,
    /// The count of pods gone: as last seen, and as last told.
    gone: (usize, Instant),
    gone_told: (usize, Instant),
    /// The present obstacles by identity, each since when.
    obstacles: HashMap<String, (Obstacle, Instant)>,
    /// Identities of obstacles, and remarks.
    said: HashSet<String>,
}

impl<'a> Narrator<'a> {
    pub fn new(grant: &'a Grant, cluster: &'a Cluster, sink: Sink<'a>) -> Self {
        let started = Instant::now();
        let told = Told { nodes: BTreeMap::new(), last_line: started, node_events: JoinSet::new() };
        Self { grant, cluster, sink, started, told: Mutex::new(told) }
    }

    fn told(&self) -> MutexGuard<'_, Told> {
        self.told.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_begun(&self) -> bool {
        !self.told().nodes.is_empty()
    }

    pub fn note(&self, message: &str) {
        (self.sink)(Event::note(message));
    }

    /// Tells what is new in the plan. Returns how soon to ask again, if something is being held back.
    pub fn tell(&self, plan: &mut Plan, snapshot: &Snapshot) -> Option<Duration> {
        let now = Instant::now();
        let elapsed = self.started.elapsed().as_millis() as f64 / 1000.0;
        let told = &mut *self.told();
        let mut events = std::mem::take(&mut plan.findings);
        if plan.accepted && told.nodes.is_empty() {
            let nodes: Vec<NodeRef> =
                snapshot.subjects.values().map(|subject| subject.node.reference()).collect();
            told.nodes =
                nodes.iter().map(|node| (node.name.clone(), Story::new(node.clone(), now))).collect();
            events.push(Event::Accepted { nodes });
        }
        let mut holds_back = false;
        for report in plan.reports.drain(..) {
            if let Some(story) = told.nodes.get_mut(&report.node) {
                holds_back |= story.update(report, now, elapsed, &mut events);
            }
        }
        if events.is_empty() && now > told.last_line + SIGN_OF_LIFE && !told.nodes.is_empty() {
            let open = || told.nodes.values().filter(|story| story.finished.is_none());
            let pods = open().map(|story| story.remaining).sum();
            events.push(Event::Waiting { nodes: open().count(), pods, seconds: elapsed });
        }
        for event in events {
            told.last_line = now;
            self.mirror(told, &event);
            (self.sink)(event);
        }
        holds_back.then_some(SETTLE / 3)
    }

    /// Posts the Kubernetes Event that goes with one of ours.
    fn mirror(&self, told: &mut Told, event: &Event) {
        let (verb, caller) = (self.grant.request().verb.name(), self.grant.caller());
        let (node, reason, message) = match event {
            Event::Cordoned { node, .. } => (node, "DrainStarted", format!("{verb} requested by {caller}")),
            Event::Blocked { node, summary, details, remedy, .. } if !remedy.is_empty() => (
                node,
                "DrainBlocked",
                [summary].into_iter().chain(details).cloned().collect::<Vec<_>>().join("; "),
            ),
            Event::Finished { node, state, .. } => {
                let reason = match state.as_str() {
                    "removed" => "NodeRemoved",
                    "drained" => "NodeDrained",
                    "uncordoned" => "NodeUncordoned",
                    _ => "NodeCordoned",
                };
                (node, reason, format!("{state} for {caller}"))
            }
            _ => return,
        };
        if let Some(node) = told.nodes.get(node).map(|story| story.node.clone()) {
            let event = NodeEvent { node, reason, message, is_warning: reason == "DrainBlocked" };
            told.node_events.spawn(node_events::post(self.cluster.clone(), event));
        }
    }

    /// The last line of a request that went well.
    pub fn success(&self, nodes: usize) -> String {
        let request = self.grant.request();
        let told = self.told();
        match (told.nodes.values().next(), request.verb) {
            (_, Verb::Status) => String::new(),
            (None, _) => "dry run: nothing was changed, and nothing needs a further consent".into(),
            (Some(Story { finished: Some(line), .. }), _) if nodes == 1 => line.clone(),
            (_, verb) => {
                let done = if verb.deletes_nodes() { "removed".into() } else { format!("{}ed", verb.name()) };
                format!(
                    "{} {done} in {}",
                    count(nodes, "node"),
                    seconds(self.started.elapsed().as_secs_f64())
                )
            }
        }
    }

    pub fn deadline_passed(&self, outage: Option<Outage>) -> Failure {
        let after = seconds(self.started.elapsed().as_secs_f64());
        let outage =
            outage.map(|it| format!("; the API server cannot be reached: {}", it.cause)).unwrap_or_default();
        let mut told = self.told();
        let mut open = Vec::new();
        for story in told.nodes.values_mut().filter(|story| story.finished.is_none()) {
            // However short the deadline, the caller learns what was in the way.
            story.unsaid_obstacles(|_| true).into_iter().for_each(self.sink);
            open.push(match story.remaining {
                0 => format!("{} is empty, but not done", story.node.name),
                pods => format!("{} has {} left", story.node.name, count(pods, "pod")),
            });
        }
        if open.is_empty() {
            let cause =
                format!("after {after} the cluster had not been read, and nothing was changed{outage}");
            return Failure::new(Exit::Deadline, cause, "check the API server, or give a longer --timeout");
        }
        Failure::new(
            Exit::Deadline,
            format!("after {after}, {}{outage}", few(open)),
            "it stays cordoned: clear what blocks it and run the same command to resume, or `uncordon` it",
        )
    }

    /// Marks the nodes that were left unfinished, and lets the Events get out.
    pub async fn close(&self, outcome: &Outcome) {
        let mut posts = {
            let told = &mut *self.told();
            let unfinished = told.nodes.values().filter(|story| story.opened && story.finished.is_none());
            for (story, failure) in unfinished.filter_map(|story| Some((story, outcome.as_ref().err()?))) {
                let message = failure.cause.clone();
                let event =
                    NodeEvent { node: story.node.clone(), reason: "DrainStopped", message, is_warning: true };
                told.node_events.spawn(node_events::post(self.cluster.clone(), event));
            }
            std::mem::take(&mut told.node_events)
        };
        let _ = timeout(NODE_EVENTS_TIMEOUT, async { while posts.join_next().await.is_some() {} }).await;
    }
}

impl Story {
    fn new(node: NodeRef, now: Instant) -> Self {
        let (obstacles, said) = Default::default();
        Self {
            node,
            opened: false,
            finished: None,
            remaining: 0,
            gone: (0, now),
            gone_told: (0, now),
            obstacles,
            said,
        }
    }

    /// Adds the events that are due. Returns whether more will be, if nothing changes.
    fn update(&mut self, report: Report, now: Instant, elapsed: f64, events: &mut Vec<Event>) -> bool {
        let Report { node, remaining, gone, daemonset_pods, static_pods, .. } = report;
        self.remaining = remaining;
        if report.draining && !std::mem::replace(&mut self.opened, true) {
            events.push(Event::Cordoned {
                node: node.clone(),
                to_move: remaining + gone,
                daemonset_pods,
                static_pods,
            });
        }
        let remarks = report.remarks.into_iter().filter(|remark| self.said.insert(remark.clone()));
        events.extend(remarks.map(|remark| Event::note_on(&node, remark)));

        if let Some(Ok(state)) = report.ending {
            if self.finished.is_none() {
                self.finished = Some(format!("{node}: {state} in {}", seconds(elapsed)));
                events.push(Event::Finished { node, state: state.into(), seconds: elapsed });
            }
            return false;
        }

        if gone != self.gone.0 {
            self.gone = (gone, now);
        }
        let has_progress = gone != self.gone_told.0 && self.finished.is_none();
        if has_progress && (now >= self.gone.1 + SETTLE || now >= self.gone_told.1 + PROGRESS_INTERVAL) {
            self.gone_told = (gone, now);
            events.push(Event::Progress { node, gone, total: remaining + gone, seconds: elapsed });
        }

        let before = std::mem::take(&mut self.obstacles);
        for obstacle in
            report.obstacles.into_iter().filter(|obstacle| !self.said.contains(&obstacle.identity))
        {
            let since = before.get(&obstacle.identity).map_or(now, |(_, since)| *since);
            self.obstacles.insert(obstacle.identity.clone(), (obstacle, since));
        }
        events.extend(self.unsaid_obstacles(|since| now >= since + SETTLE));
        has_progress || !self.obstacles.is_empty()
    }

    fn unsaid_obstacles(&mut self, is_due: impl Fn(Instant) -> bool) -> Vec<Event> {
        let due: BTreeMap<_, _> = self.obstacles.extract_if(|_, (_, since)| is_due(*since)).collect();
        self.said.extend(due.keys().cloned());
        due.into_values().map(|(obstacle, _)| obstacle.into_event(&self.node.name)).collect()
    }
}

//! From the planner's reports to events: what has changed, once, and only if it lasts.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use drainpipe_shared::{
    Exit, Failure,
    event::Event,
    request::{NodeRef, Request, Verb},
    text::{count, few, seconds},
};
use tokio::time::Instant;

use super::Sink;
use crate::{
    cluster::Outage,
    planner::{Obstacle, Plan, Report, Snapshot},
};

/// What clears sooner than this is not worth a line, and its cause has by then been looked up.
const SETTLE: Duration = Duration::from_millis(300);
/// A count that keeps changing is told this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const SIGN_OF_LIFE: Duration = Duration::from_secs(15);

pub struct Narrator<'a> {
    request: &'a Request,
    sink: Sink<'a>,
    started: Instant,
    told: Mutex<Told>,
}

struct Told {
    nodes: BTreeMap<String, Story>,
    last_line: Instant,
    /// A dry run has found an obstacle.
    foresees_a_wait: bool,
}

/// What has been told about one node.
struct Story {
    node: String,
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
    pub fn new(request: &'a Request, sink: Sink<'a>) -> Self {
        let started = Instant::now();
        let told = Told { nodes: BTreeMap::new(), last_line: started, foresees_a_wait: false };
        Self { request, sink, started, told: Mutex::new(told) }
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
        told.foresees_a_wait |= events.iter().any(|event| matches!(event, Event::Blocked { .. }));
        if plan.accepted && told.nodes.is_empty() {
            let nodes: Vec<NodeRef> =
                snapshot.subjects.values().map(|subject| subject.node.reference()).collect();
            told.nodes =
                nodes.iter().map(|node| (node.name.clone(), Story::new(node.name.clone(), now))).collect();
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
            (self.sink)(event);
        }
        holds_back.then_some(SETTLE / 3)
    }

    /// The last line of a request that went well.
    pub fn success(&self, nodes: usize) -> String {
        let told = self.told();
        match (told.nodes.values().next(), self.request.verb) {
            (_, Verb::Status) => String::new(),
            (None, _) if told.foresees_a_wait => {
                "dry run: nothing was changed; the real command would wait for what is shown above".into()
            }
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
                0 => format!("{} is empty, but not done", story.node),
                pods => format!("{} has {} left", story.node, count(pods, "pod")),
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
}

impl Story {
    fn new(node: String, now: Instant) -> Self {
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
        due.into_values().map(|(obstacle, _)| obstacle.into_event(&self.node)).collect()
    }
}

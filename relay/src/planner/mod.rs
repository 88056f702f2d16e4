//! The drain's decisions, as a pure function: [`plan`] turns a [`Snapshot`] into the next calls and the present
//! obstacles. Nothing here does I/O or reads a clock, and a dry run asks the same function.
//!
//! `survey` gives each pod its fate; `losses` finds what needs consent; then `drain`, `cordon` or `preview`
//! decides, with `stop` for each pod and `obstacles` for the words.

mod availability;
mod cordon;
mod drain;
mod local_volumes;
mod losses;
pub mod marks;
pub mod objects;
mod obstacles;
mod preview;
mod snapshot;
pub mod steps;
mod stop;
mod subject;
mod survey;

use std::{collections::HashSet, time::Duration};

use drainpipe_shared::{
    Failure,
    event::Event,
    request::{DrainOptions, DryRun, Occasion, Verb},
};
use jiff::{SignedDuration, Timestamp};
pub use losses::{Consent, Loss};
use marks::Actor;
use objects::Key;
pub use obstacles::Obstacle;
pub use snapshot::Snapshot;
use steps::{Action, Feed};
pub use subject::Subject;
use survey::Survey;

/// The request as the planner needs it, with every consent already folded into `drain`.
#[derive(Clone, Debug)]
pub struct Orders {
    pub verb: Verb,
    pub actor: Actor,
    pub drain: DrainOptions,
    pub dry_run: DryRun,
    pub occasion: Option<Occasion>,
    /// An earlier attempt passed the checks and made changes, so it is too late to refuse.
    pub resumed: bool,
    /// How long to wait for a node's volumes to detach, if not until the deadline.
    pub detach_patience: Option<Duration>,
}

impl Orders {
    pub fn only_looks(&self) -> bool {
        self.verb == Verb::Status || self.dry_run != DryRun::None
    }

    fn at_shutdown(&self) -> bool {
        self.occasion == Some(Occasion::Shutdown)
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    /// What to watch. A feed that has been started stays on.
    pub feeds: HashSet<Feed>,
    /// The checks have passed.
    pub accepted: bool,
    /// Each with the stamp of what it was decided on.
    pub actions: Vec<(Action, u64)>,
    pub reports: Vec<Report>,
    /// What `status` or a dry run has to tell.
    pub findings: Vec<Event>,
    /// When to plan again, even if nothing changes.
    pub wake_at: Option<Timestamp>,
    pub end: Option<End>,
}

#[derive(Debug, PartialEq)]
pub enum End {
    Done,
    Refused(Vec<Loss>),
    Failed(Failure),
}

/// How one node stands.
#[derive(Debug, Default)]
pub struct Report {
    pub node: String,
    /// Its pods have begun to move.
    pub draining: bool,
    pub remaining: usize,
    pub gone: usize,
    pub daemonset_pods: usize,
    pub static_pods: usize,
    pub obstacles: Vec<Obstacle>,
    pub remarks: Vec<String>,
    /// The word for what was achieved, or why it cannot be.
    pub ending: Option<Result<&'static str, Failure>>,
}

pub fn plan(snapshot: &Snapshot, orders: &Orders) -> Plan {
    let mut planner = Planner {
        snapshot,
        orders,
        plan: Plan::default(),
        busy_budgets: HashSet::new(),
        chosen: HashSet::new(),
    };
    if orders.verb.moves_pods() || orders.verb == Verb::Status {
        planner.plan_pods();
    } else {
        planner.cordon_or_uncordon();
    }
    planner.plan
}

/// One round of planning.
struct Planner<'a> {
    snapshot: &'a Snapshot,
    orders: &'a Orders,
    plan: Plan,
    /// Budgets with an eviction under way.
    busy_budgets: HashSet<&'a Key>,
    /// UIDs of the pods that this round stops.
    chosen: HashSet<&'a str>,
}

impl<'a> Planner<'a> {
    fn plan_pods(&mut self) {
        let Self { snapshot, orders, .. } = *self;
        if !snapshot.accepted {
            self.plan.feeds.extend([Feed::Budgets, Feed::Volumes, Feed::Attachments]);
            for name in snapshot.subjects.keys() {
                self.plan.feeds.insert(Feed::PodsOn(name.clone()));
                self.plan.feeds.extend((!orders.only_looks()).then(|| Feed::Node(name.clone())));
            }
            if !self.plan.feeds.iter().all(|feed| snapshot.has(feed)) {
                return;
            }
        }

        let surveys = survey::all(snapshot, orders);
        if surveys.iter().flat_map(|survey| &survey.local_volumes).any(|volume| volume.may_have_copies()) {
            self.plan.feeds.insert(Feed::AllNodes);
            if !snapshot.accepted && !snapshot.has(&Feed::AllNodes) {
                return;
            }
        }
        let may_refuse =
            !(snapshot.accepted || orders.resumed || orders.at_shutdown() || orders.verb == Verb::Status);
        let unaccepted = |survey: &Survey| losses::unaccepted(survey, orders);
        let refusals: Vec<Loss> = surveys.iter().filter(|_| may_refuse).flat_map(unaccepted).collect();
        if orders.only_looks() {
            self.preview(&surveys, refusals);
        } else if refusals.is_empty() {
            self.drain(&surveys);
        } else {
            self.plan.end = Some(End::Refused(refusals));
        }
    }

    /// Makes a call unless the same one is under way, or has just been made on the same facts.
    fn call(&mut self, action: Action, stamp: u64) {
        let (call, uid) = action.call();
        let due = match self.snapshot.attempt(call, uid) {
            None => true,
            Some(last) => match last.answered {
                None => false,
                Some(answered) => last.stamp != stamp || self.has_passed(answered + pause(last.tries)),
            },
        };
        if due {
            self.plan.actions.push((action, stamp));
        }
    }

    /// Whether `moment` has come. If not, the next plan is made then.
    fn has_passed(&mut self, moment: Timestamp) -> bool {
        if moment > self.snapshot.now {
            self.plan.wake_at = Some(self.plan.wake_at.map_or(moment, |earlier| earlier.min(moment)));
        }
        moment <= self.snapshot.now
    }

    /// The request ends once every node has.
    fn end_when_all_have(&mut self) {
        if self.plan.end.is_none() && self.plan.reports.iter().all(|report| report.ending.is_some()) {
            let failure = self.plan.reports.iter().find_map(|report| report.ending.clone()?.err());
            self.plan.end = Some(failure.map_or(End::Done, End::Failed));
        }
    }
}

/// The back-off for a refusal whose end no watch shows: from 0.2 s, doubling, to 6.4 s.
fn pause(tries: u32) -> SignedDuration {
    SignedDuration::from_millis(100 << tries.clamp(1, 6))
}

#[cfg(test)]
mod tests;

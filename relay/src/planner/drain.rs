//! The drain of each node: cordon, two waves, a fresh look, and the finish.

use std::collections::BTreeSet;

use drainpipe_shared::{Failure, request::Verb, text::few};
use jiff::SignedDuration;

use super::{
    End, Obstacle, Planner, Report, losses,
    marks::{self, Marks},
    obstacles::{self, workloads},
    snapshot::Tick,
    steps::{Action, Call, Feed},
    subject::{Presence, Subject},
    survey::{Fate, Survey},
};

/// How long a pod that tolerates everything gets to come back, before its absence is believed.
const RETURN_WINDOW: SignedDuration = SignedDuration::from_secs(1);
/// A Node is not deleted on the strength of a look older than this.
const LOOK_LIFE: SignedDuration = SignedDuration::from_secs(10);

/// What holds across the whole request in one round.
#[derive(Clone, Copy)]
struct Stage {
    taint: bool,
    all_cordoned: bool,
    /// In a teardown, the second wave waits for the first wave of every node.
    applications_remain: bool,
    /// The newest version that the API server's pod cache is known to have reached.
    pods_version: u64,
}

impl<'a> Planner<'a> {
    pub(super) fn drain(&mut self, surveys: &[Survey<'a>]) {
        let subjects = || surveys.iter().map(|survey| survey.subject).filter(|subject| subject.is_present());
        if let Some(subject) = subjects().find(|subject| subject.cordon.is_some() && !subject.node.cordoned) {
            let cause =
                format!("{} was uncordoned in the middle of the drain, which stops it", subject.node.name);
            self.plan.end =
                Some(End::Failed(Failure::failed(cause, "run the same command to drain it after all")));
            return;
        }
        self.plan.accepted = true;

        // The pods under a name that another Node has taken are not ours to wait for.
        let ours = || surveys.iter().filter(|survey| survey.subject.presence != Presence::Replaced);
        let mut leaving = ours().flat_map(|survey| survey.pods(Fate::holds_up_drain));
        let taint = leaving.any(|pod| pod.tolerates_cordon && !pod.tolerates_our_taint);
        let is_cordoned = |subject: &Subject| {
            subject.cordon.is_some() && marks::apply(&subject.node, self.marks(taint)).is_none()
        };
        let stage = Stage {
            taint,
            all_cordoned: subjects().all(is_cordoned),
            applications_remain: self.orders.verb == Verb::Teardown
                && ours().any(|survey| has_applications(survey) || !self.detaching(survey).is_empty()),
            pods_version: surveys.iter().map(|survey| survey.subject.pods_version).max().unwrap_or(0),
        };
        self.note_busy_budgets(surveys);
        for survey in surveys {
            let mut report = survey.report();
            self.drain_node(survey, stage, &mut report);
            self.add_advice(&mut report);
            self.plan.reports.push(report);
        }
        self.end_when_all_have();
    }

    fn drain_node(&mut self, survey: &Survey<'a>, stage: Stage, report: &mut Report) {
        let Survey { subject, .. } = *survey;
        if subject.presence == Presence::Replaced {
            report.ending = Some(self.replaced(survey));
            return;
        }
        report.obstacles.extend(obstacles::of_calls(self.snapshot, subject));

        let mut marks = self.marks(stage.taint);
        // That taint deletes every pod, so none may lack consent.
        marks.out_of_service = self.orders.drain.assume_down
            && subject.node.unreachable
            && survey.with_fate(Fate::Blocks).is_empty();
        let newest =
            survey.tenants.iter().filter(|(_, fate)| fate.holds_up_drain()).map(|(tenant, _)| tenant.seen);
        let newest = newest.max().unwrap_or(0);
        let detaching = self.detaching(survey);
        let looks_drained = newest == 0 && detaching.is_empty();
        let is_marked = self.ensure(subject, marks, newest);
        if !stage.all_cordoned {
            return;
        }
        report.draining = subject.is_present();
        report.remarks.extend(obstacles::of_leftovers(survey, self.orders));

        if !looks_drained {
            let applications_remain =
                stage.applications_remain || has_applications(survey) || !detaching.is_empty();
            let wave = if applications_remain { Fate::LeavesFirst } else { Fate::LeavesLast };
            let stops = survey
                .tenants
                .iter()
                .filter(|(tenant, fate)| *fate == wave && tenant.seen < subject.confirmed);
            let pods: Vec<_> = stops.map(|(tenant, _)| &tenant.pod).collect();
            report.obstacles.extend(self.stop_all(survey, &pods));
            report.obstacles.extend(obstacles::of_waiting(survey, self.orders, &detaching));
        } else if is_marked && let Some(looked) = self.fresh_look(survey, stage) {
            self.finish(survey, marks, looked, report);
        }
    }

    fn finish(&mut self, survey: &Survey<'a>, mut marks: Marks, looked: Tick, report: &mut Report) {
        let Survey { subject, .. } = *survey;
        let Self { orders, .. } = *self;
        let name = survey.name();
        if orders.verb == Verb::Teardown && !survey.detaching(orders).is_empty() {
            let volumes = few(survey.detaching(orders).iter().map(|(volume, _)| volume));
            report.remarks.push(format!("gave up waiting for these volumes to detach: {volumes}"));
        }
        if !subject.is_present() {
            // Had the name been taken meanwhile, the look would have been at another machine.
            report.ending = self.ensure(subject, marks, looked).then_some(Ok("removed"));
            return;
        }
        let returning = survey.with_fate(Fate::Returns);
        if !returning.is_empty() && !orders.verb.deletes_nodes() {
            report.ending = Some(Err(Failure::failed(
                format!(
                    "{name} is not drained: {} came back to it in spite of the cordon",
                    workloads(&returning)
                ),
                "narrow their tolerations, leave them out with --pod-selector, or use `remove`, which moves them",
            )));
            return;
        }

        // Any sooner would cut off an ingress pod that a budget still holds here.
        marks.no_balancers = orders.drain.pod_selector.is_none();
        if !self.ensure(subject, marks, looked) {
            return;
        }
        if !orders.verb.deletes_nodes() {
            report.ending = Some(Ok("drained"));
            return;
        }

        let losses = losses::unaccepted(survey, orders);
        let mut held = self.budgets_holding(&returning);
        held.extend(obstacles::of_returned_volumes(survey).filter(|_| orders.verb != Verb::Teardown));
        if orders.at_shutdown() && !losses.is_empty() {
            let flags: BTreeSet<&str> = losses.iter().map(|loss| loss.consent.flag()).collect();
            let flags = Vec::from_iter(flags).join(" ");
            report.ending = Some(Err(Failure::failed(
                format!(
                    "{name} is drained, but its Node stays: {}",
                    few(losses.iter().map(|loss| &loss.reason))
                ),
                format!("to accept that, run on a controller: sudo drainpipe-relay remove {name} {flags}"),
            )));
        } else if !losses.is_empty() || !held.is_empty() {
            report.obstacles.extend(losses.iter().map(Obstacle::from).chain(held));
        } else if subject.node.deleting {
            report.obstacles.extend(obstacles::of_node_finalizers(&subject.node));
        } else {
            self.call(Action::DeleteNode(subject.node.reference()), 0);
        }
    }

    pub(super) fn marks(&self, taint: bool) -> Marks {
        Marks {
            by: self.orders.actor,
            purpose: self.orders.verb,
            taint,
            out_of_service: false,
            no_balancers: false,
        }
    }

    /// Whether the Node has `marks`, and has been read since `since`. If not, sees to it.
    fn ensure(&mut self, subject: &Subject, marks: Marks, since: Tick) -> bool {
        let node = &subject.node;
        match marks::apply(node, marks).filter(|_| subject.is_present()) {
            Some(patch) => self.call(Action::Mark(node.reference(), patch), node.version),
            None if subject.confirmed <= since || subject.cordon.is_none() && subject.is_present() => {
                // Apart from every version, so that an earlier patch causes no back-off.
                self.call(Action::Confirm(node.reference()), !since);
            }
            None => return true,
        }
        false
    }

    /// When the look began that shows the node drained, as its watch does. A watch may lag; a look does not.
    fn fresh_look(&mut self, survey: &Survey<'a>, stage: Stage) -> Option<Tick> {
        let Survey { snapshot, subject, .. } = *survey;
        if subject.may_return_since.is_some_and(|since| !self.has_passed(since + RETURN_WINDOW)) {
            return None;
        }
        let will_delete = self.orders.verb.deletes_nodes() && subject.is_present() && !subject.node.deleting;
        let is_known = |uid: &String| subject.pods.as_ref().is_some_and(|pods| pods.contains_key(uid));
        let look = subject.look.as_ref().filter(|look| {
            let expired = will_delete && snapshot.now > look.answered + LOOK_LIFE;
            let agrees = look.pods.iter().all(|pod| pod.belongs_to_node() || is_known(&pod.uid));
            look.started > subject.stirred && !expired && agrees
        });
        if look.is_none() {
            // A cache that has got past the cordon has every pod from before it, and spares etcd a scan.
            let past_cordon = subject.cordon.is_some_and(|cordon| stage.pods_version > cordon.version);
            let cached_since = past_cordon.then_some(stage.pods_version);
            self.call(Action::Look { node: subject.node.reference(), cached_since }, subject.stirred);
        }
        look.map(|look| look.started)
    }

    fn detaching(&self, survey: &Survey<'a>) -> Vec<(&'a str, Option<&'a str>)> {
        let Survey { snapshot, subject, .. } = *survey;
        let since = subject.detaching_since();
        let given_up =
            since.zip(self.orders.detach_patience).is_some_and(|(since, wait)| snapshot.now >= since + wait);
        if given_up { Vec::new() } else { survey.detaching(self.orders) }
    }

    /// A new Node has the name. It is not ours to touch; the question is only whether the old one ended empty.
    fn replaced(&self, survey: &Survey) -> Result<&'static str, Failure> {
        let Survey { snapshot, subject, .. } = *survey;
        let we_deleted_it = snapshot.attempt(Call::DeleteNode, &subject.node.uid).is_some();
        // After an interruption there is no telling whose the pods are, so there must be none.
        let may_be_old = |seen| !we_deleted_it || seen < subject.confirmed;
        let old_pods = survey.tenants.iter().any(|(it, fate)| fate.holds_up_drain() && may_be_old(it.seen));
        if self.orders.verb.deletes_nodes() && !old_pods && (we_deleted_it || self.orders.resumed) {
            return Ok("removed");
        }
        Err(replaced_failure(survey.name()))
    }

    /// `teardown` is never inferred, only suggested: replacing every worker looks just the same.
    fn add_advice(&mut self, report: &mut Report) {
        let is_stuck = |obstacle: &Obstacle| !obstacle.remedy.is_empty();
        if self.orders.verb == Verb::Remove && report.obstacles.iter().any(is_stuck) {
            // Ours are cordoned by now.
            self.plan.feeds.insert(Feed::Room(Vec::new()));
            report.obstacles.extend((self.snapshot.room == Some(false)).then(obstacles::no_room));
        }
    }
}

pub fn replaced_failure(name: &str) -> Failure {
    Failure::failed(
        format!("the Node {name} was deleted and registered again, and the new one is untouched"),
        "if the new one is meant too, run the same command again",
    )
}

fn has_applications(survey: &Survey) -> bool {
    survey.pods(|fate| fate.holds_up_drain() && fate != Fate::LeavesLast).next().is_some()
}

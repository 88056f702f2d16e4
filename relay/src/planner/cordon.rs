//! `cordon` and `uncordon`, which move no pod.

use drainpipe_shared::{
    Failure,
    event::Event,
    request::{Occasion, Verb},
};

use super::{
    End, Planner, Report,
    drain::replaced_failure,
    marks,
    objects::Node,
    obstacles,
    steps::{Action, Feed},
    subject::{Presence, Subject},
};

impl Planner<'_> {
    pub(super) fn cordon_or_uncordon(&mut self) {
        let Self { snapshot, orders, .. } = *self;
        if orders.only_looks() {
            let note = |name: &String| Event::note_on(name, format!("would {} it", orders.verb.name()));
            let is_barred =
                |node: &&Node| orders.verb == Verb::Uncordon && marks::stays_cordoned(node, orders.actor);
            match snapshot.subjects.values().map(|subject| &subject.node).find(is_barred) {
                Some(node) => self.plan.end = Some(End::Failed(not_its_own(node))),
                None => {
                    self.plan.findings = snapshot.subjects.keys().map(note).collect();
                    self.plan.end = Some(End::Done);
                }
            }
            return;
        }
        self.plan.accepted = true;
        for (name, subject) in &snapshot.subjects {
            let mut report = Report {
                node: name.clone(),
                obstacles: obstacles::of_calls(snapshot, subject),
                ..Report::default()
            };
            report.ending = match subject.presence {
                Presence::Replaced => Some(Err(replaced_failure(name))),
                Presence::Deleted => Some(Ok("removed")),
                Presence::Present if orders.verb == Verb::Cordon => self.cordon(subject),
                Presence::Present => self.uncordon(subject),
            };
            self.plan.reports.push(report);
        }
        self.end_when_all_have();
    }

    fn cordon(&mut self, Subject { node, .. }: &Subject) -> Option<Result<&'static str, Failure>> {
        let Some(patch) = marks::apply(node, self.marks(false)) else { return Some(Ok("cordoned")) };
        self.call(Action::Mark(node.reference(), patch), node.version);
        None
    }

    fn uncordon(&mut self, subject: &Subject) -> Option<Result<&'static str, Failure>> {
        let Subject { node, .. } = subject;
        if marks::yields_to(node, self.orders.actor) {
            // A relay that was killed under `--keep-available` may have left a pod without its ReplicaSet.
            self.plan.feeds.insert(Feed::PodsOn(node.name.clone()));
            subject.pods.as_ref()?;
            let released: Vec<_> =
                subject.tenants().map(|it| &it.pod).filter(|it| it.released && it.is_live()).collect();
            released.iter().for_each(|pod| self.call(Action::Restore((*pod).into()), pod.version));
            if !released.is_empty() {
                return None;
            }
            if let Some(patch) = marks::lift(node, self.orders.actor) {
                self.call(Action::Mark(node.reference(), patch), node.version);
                return None;
            }
        }
        Some(match (node.cordoned, self.orders.occasion) {
            (false, _) => Ok("uncordoned"),
            (true, Some(Occasion::Boot)) => Ok("left cordoned"),
            (true, _) => Err(not_its_own(node)),
        })
    }
}

fn not_its_own(Node { name, .. }: &Node) -> Failure {
    Failure::unauthorized(
        format!("{name} did not cordon itself, and a node may lift only its own cordon"),
        format!("ask as an operator, or run on a controller: sudo drainpipe-relay uncordon {name}"),
    )
}

//! When and how to stop one pod.

use jiff::SignedDuration;

use super::{
    Obstacle, Planner,
    objects::{Budget, Phase, Pod},
    pause,
    steps::{Action, Call, Rebuff, Stop},
    survey::{Fate, Survey},
};

/// A watch shows the moment that a budget opens; asking in between only nudges operators that act on evictions.
const BUDGET_PAUSE_FACTOR: i32 = 10;

/// Well inside the two minutes for which a budget remembers an eviction.
const GRANT_LIFE: SignedDuration = SignedDuration::from_secs(60);

impl<'a> Planner<'a> {
    /// Stops those of `pods` that may go now, and says what holds the others.
    pub(super) fn stop_all(&mut self, survey: &Survey<'a>, pods: &[&'a Pod]) -> Vec<Obstacle> {
        let mut obstacles = Vec::new();
        let mut rebuffed = Vec::new();
        for &pod in pods {
            if pod.deletion.is_some() {
                self.hurry(survey, pod);
                continue;
            }
            let attempt = self.snapshot.attempt(Call::Stop, &pod.uid);
            if let Some(rebuff) = attempt.and_then(|attempt| attempt.rebuff.as_ref()) {
                rebuffed.push((pod, rebuff));
            }
            let is_taken_care_of =
                attempt.is_some_and(|attempt| attempt.under_way() || attempt.rebuff.is_none());
            if !is_taken_care_of && self.can_spare(survey, pod, &mut obstacles) {
                self.stop(pod);
            }
        }
        obstacles.extend(self.explain(&rebuffed));
        obstacles
    }

    fn stop(&mut self, pod: &'a Pod) {
        let grace = self.grace();
        let budgets = if self.orders.drain.disable_eviction { Vec::new() } else { self.guards(pod) };
        if budgets.iter().any(|budget| self.busy_budgets.contains(&budget.key)) {
            return;
        }
        let stamp = budgets.iter().fold(pod.version, |stamp, budget| stamp.rotate_left(21) ^ budget.version);
        let last = self.snapshot.attempt(Call::Stop, &pod.uid);
        let rebuff = last.and_then(|last| last.rebuff.as_ref());
        let is_paid_for =
            rebuff == Some(&Rebuff::Budget) && budgets.iter().any(|budget| self.has_granted(budget, pod));

        if let Some((last, answered)) =
            last.and_then(|last| Some((last, last.answered?))).filter(|_| !is_paid_for)
        {
            let by_budget = matches!(rebuff, Some(Rebuff::Budget | Rebuff::SeveralBudgets));
            let is_closed = by_budget && self.foresee(pod).is_some();
            let pause = pause(last.tries) * if is_closed { BUDGET_PAUSE_FACTOR } else { 1 };
            let has_news = last.stamp != stamp && !is_closed;
            if !has_news && !self.has_passed(answered + pause) {
                return;
            }
        }
        self.busy_budgets.extend(budgets.iter().map(|budget| &budget.key));
        self.chosen.insert(&pod.uid);
        let deletes = self.orders.drain.disable_eviction || is_paid_for;
        let how = if deletes { Stop::Delete { grace } } else { Stop::Evict { grace } };
        self.plan.actions.push((Action::Stop(pod.into(), how), stamp));
    }

    /// An eviction spends the budget and then deletes the pod. If its caller went away in between, the budget
    /// counts the pod as gone and refuses it again for two minutes; all that is left to do is the deletion.
    fn has_granted(&self, budget: &Budget, pod: &Pod) -> bool {
        budget.granted.get(&pod.name).is_some_and(|since| {
            // The entry has only a name, which a StatefulSet uses again, and a time in whole seconds.
            let is_this_pod = *since > pod.created || pod.is("Deployment");
            is_this_pod && self.snapshot.now.duration_since(*since) < GRANT_LIFE
        })
    }

    /// Shortens the grace period of a pod that is already stopping, where the request asks for that.
    fn hurry(&mut self, survey: &Survey, pod: &Pod) {
        let machine_is_off = self.orders.drain.assume_down && survey.subject.node.unreachable;
        let grace = if machine_is_off { Some(0) } else { self.grace() };
        if grace.zip(pod.deletion).is_some_and(|(grace, deletion)| i64::from(grace) < deletion.grace_seconds)
        {
            self.call(Action::Stop(pod.into(), Stop::Delete { grace }), pod.version);
        }
    }

    fn grace(&self) -> Option<u32> {
        self.orders.drain.grace_period.and_then(|seconds| seconds.try_into().ok())
    }

    /// The budgets that the API server would consult. It lets a pod that is not running go without them.
    pub(super) fn guards(&self, pod: &Pod) -> Vec<&'a Budget> {
        if pod.phase == Phase::Running { self.snapshot.budgets_of(pod) } else { Vec::new() }
    }

    /// Evictions under one budget go one at a time: side by side they collide on its status, and the API server
    /// sleeps for half a second after each collision.
    pub(super) fn note_busy_budgets(&mut self, surveys: &[Survey<'a>]) {
        if self.orders.drain.disable_eviction
            || self.snapshot.budgets.iter().all(|budgets| budgets.is_empty())
        {
            return;
        }
        for pod in surveys.iter().flat_map(|survey| survey.pods(Fate::holds_up_drain)) {
            // One that hangs, as on a webhook, must not hold up the rest for long.
            let attempt = self.snapshot.attempt(Call::Stop, &pod.uid).filter(|attempt| attempt.under_way());
            if attempt
                .is_some_and(|attempt| !self.has_passed(attempt.started_at + SignedDuration::from_secs(2)))
            {
                self.busy_budgets.extend(self.guards(pod).into_iter().map(|budget| &budget.key));
            }
        }
    }

    /// What the budgets, as last seen, would answer to an eviction.
    pub(super) fn foresee(&self, pod: &Pod) -> Option<&'static Rebuff> {
        match self.guards(pod)[..] {
            _ if self.orders.drain.disable_eviction || pod.deletion.is_some() => None,
            [budget] if budget.allows || !pod.ready && budget.frees_unready() => None,
            [] => None,
            [_] => Some(&Rebuff::Budget),
            _ => Some(&Rebuff::SeveralBudgets),
        }
    }

    /// The budgets that would refuse to let these pods go.
    pub(super) fn budgets_holding(&mut self, pods: &[&'a Pod]) -> Vec<Obstacle> {
        let rebuffed: Vec<_> = pods.iter().filter_map(|pod| Some((*pod, self.foresee(pod)?))).collect();
        self.explain(&rebuffed)
    }
}

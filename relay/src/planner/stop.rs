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
        let evicts = !self.orders.drain.disable_eviction;
        let budgets = if evicts { self.guards(pod) } else { Vec::new() };
        if budgets.iter().any(|budget| self.busy_budgets.contains(&budget.key)) {
            return;
        }
        let stamp = budgets.iter().fold(pod.version, |stamp, budget| stamp.rotate_left(21) ^ budget.version);

        if let Some((last, Some(answered))) =
            self.snapshot.attempt(Call::Stop, &pod.uid).map(|it| (it, it.answered))
        {
            let has_news = last.stamp != stamp;
            let (at_once, pause) = match last.rebuff {
                Some(Rebuff::Budget | Rebuff::SeveralBudgets) => {
                    let may_pass =
                        !pod.ready || budgets.len() < 2 && budgets.iter().all(|budget| budget.allows);
                    let factor = if may_pass && pod.ready { 1 } else { BUDGET_PAUSE_FACTOR };
                    (has_news && may_pass, pause(last.tries) * factor)
                }
                _ => (has_news, pause(last.tries)),
            };
            if !at_once && !self.has_passed(answered + pause) {
                return;
            }
        }
        self.busy_budgets.extend(budgets.iter().map(|budget| &budget.key));
        self.chosen.insert(&pod.uid);
        let how = if evicts { Stop::Evict { grace } } else { Stop::Delete { grace } };
        self.plan.actions.push((Action::Stop(pod.into(), how), stamp));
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

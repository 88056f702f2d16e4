//! What becomes of each pod and volume on a node.

use std::collections::HashMap;

use jiff::SignedDuration;

use super::{
    Orders, Report, Snapshot, local_volumes, losses,
    objects::{Attachment, Phase, Pod, Volume},
    subject::{Subject, Tenant},
};

/// `system-cluster-critical` is above this; no priority class of a user's can be.
const CRITICAL_PRIORITY: i32 = 1_000_000_000;
/// A workload that has come back this often will always come back: its pods name the node.
const MAX_RETURNS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// An application: the first wave.
    LeavesFirst,
    /// What applications may need in order to stop: the second wave.
    LeavesLast,
    /// A running Job, under `--wait-for-jobs`.
    Finishes,
    /// It needs a consent that the request lacks.
    Blocks,
    /// The same at shutdown, where nobody could give one.
    IsLeft,
    /// No mark keeps its workload off the node; only the Node's deletion does.
    Returns,
    /// A DaemonSet or static pod.
    Stays,
    /// Its deletion will not be confirmed, and need not be.
    CountsAsGone,
}

impl Fate {
    pub fn holds_up_drain(self) -> bool {
        matches!(self, Self::LeavesFirst | Self::LeavesLast | Self::Finishes | Self::Blocks)
    }
}

pub struct Survey<'a> {
    pub snapshot: &'a Snapshot,
    pub subject: &'a Subject,
    pub tenants: Vec<(&'a Tenant, Fate)>,
    /// Bound volumes whose data would go with the machine.
    pub local_volumes: Vec<&'a Volume>,
}

pub fn all<'a>(snapshot: &'a Snapshot, orders: &Orders) -> Vec<Survey<'a>> {
    let mut local_volumes =
        if orders.verb.deletes_nodes() { local_volumes::by_node(snapshot) } else { HashMap::new() };
    let survey = |subject: &'a Subject| {
        let local_volumes = local_volumes.remove(subject.node.name.as_str()).unwrap_or_default();
        let mut survey = Survey { snapshot, subject, tenants: Vec::new(), local_volumes };
        survey.tenants = subject.tenants().map(|tenant| (tenant, survey.fate(&tenant.pod, orders))).collect();
        survey
    };
    snapshot.subjects.values().map(survey).collect()
}

impl<'a> Survey<'a> {
    pub fn fate(&self, pod: &Pod, orders: &Orders) -> Fate {
        if pod.belongs_to_node() {
            return Fate::Stays;
        }
        if let Some(deletion) = pod.deletion {
            let patience = orders.drain.skip_wait_for_delete_timeout.filter(|seconds| *seconds > 0);
            let overdue = self.snapshot.now.duration_since(deletion.due);
            let skipped = patience.is_some_and(|seconds| overdue > SignedDuration::from_secs(seconds.into()));
            if skipped || self.subject.node.unreachable && !self.is_stateful(pod) {
                return Fate::CountsAsGone;
            }
        }
        if orders.drain.wait_for_jobs && pod.is("Job") && pod.is_live() {
            return Fate::Finishes;
        }
        if losses::of_pod(pod).any(|consent| !consent.is_given(&orders.drain)) {
            return if orders.at_shutdown() { Fate::IsLeft } else { Fate::Blocks };
        }

        let generation = if pod.is_live() { self.subject.generation_of(pod) } else { 0 };
        if self.subject.is_present() {
            if generation >= MAX_RETURNS || generation > 0 && pod.tolerates_everything() {
                return Fate::Returns;
            }
        } else if generation > MAX_RETURNS {
            return Fate::IsLeft;
        }
        if pod.priority >= CRITICAL_PRIORITY && !self.holds_attached_volume(pod) {
            Fate::LeavesLast
        } else {
            Fate::LeavesFirst
        }
    }

    pub fn name(&self) -> &'a str {
        &self.subject.node.name
    }

    pub fn pods(&self, wanted: impl Fn(Fate) -> bool) -> impl Iterator<Item = &'a Pod> {
        self.tenants.iter().filter(move |(_, fate)| wanted(*fate)).map(|(tenant, _)| &tenant.pod)
    }

    pub fn with_fate(&self, wanted: Fate) -> Vec<&'a Pod> {
        self.pods(|fate| fate == wanted).collect()
    }

    /// A second copy of it could do harm, so it is not gone until its kubelet says so.
    pub fn is_stateful(&self, pod: &Pod) -> bool {
        pod.phase != Phase::Finished && (pod.is("StatefulSet") || self.holds_attached_volume(pod))
    }

    pub fn holds_attached_volume(&self, pod: &Pod) -> bool {
        !pod.claims.is_empty()
            && (!self.subject.node.in_tree_volumes.is_empty()
                || self.snapshot.attachments_on(self.name()).any(|attachment| self.mounts(pod, attachment)))
    }

    fn mounts(&self, pod: &Pod, attachment: &Attachment) -> bool {
        let claim = self.snapshot.volume_of(attachment).and_then(|volume| volume.claim.as_ref());
        claim.is_some_and(|claim| pod.has_claim(claim))
    }

    /// The volumes that no pod on the node holds any more and that have yet to detach, each with its error.
    pub fn detaching(&self, orders: &Orders) -> Vec<(&'a str, Option<&'a str>)> {
        let Self { snapshot, subject, .. } = *self;
        if !subject.is_present() {
            return Vec::new();
        }
        let holders: Vec<&Pod> = self.pods(|_| true).filter(|pod| !pod.claims.is_empty()).collect();
        // The pods that a selector leaves out are not in the snapshot, so what they hold is unknown.
        let sees_all = orders.drain.pod_selector.is_none();
        let was_freed = |volume: &Volume| {
            volume.exclusive
                && volume.claim.as_ref().is_some_and(|claim| subject.freed_claims.contains(claim))
        };
        let attached = snapshot
            .attachments_on(self.name())
            .filter(|attachment| !holders.iter().any(|pod| self.mounts(pod, attachment)))
            .filter(|attachment| sees_all || snapshot.volume_of(attachment).is_some_and(was_freed))
            .map(|it| (it.volume.as_deref().unwrap_or(&it.name), it.detach_error.as_deref()));
        let in_tree = subject.node.in_tree_volumes.iter().filter(|_| sees_all && holders.is_empty());
        attached.chain(in_tree.map(|name| (name.as_str(), None))).collect()
    }

    pub fn report(&self) -> Report {
        let static_pods = self.pods(|_| true).filter(|pod| pod.is_static).count();
        Report {
            node: self.name().to_owned(),
            remaining: self.pods(|fate| fate.holds_up_drain() || fate == Fate::Returns).count(),
            gone: self.subject.gone + self.pods(|fate| fate == Fate::CountsAsGone).count(),
            daemonset_pods: self.pods(|fate| fate == Fate::Stays).count() - static_pods,
            static_pods,
            ..Report::default()
        }
    }
}

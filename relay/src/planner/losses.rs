//! What a drain would lose or break, and the consent that accepts each loss.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drainpipe_shared::{request::DrainOptions, text::few};

use super::{
    Orders, Snapshot,
    objects::{Node, Pod, Volume, Workload},
    survey::{Fate, Survey},
};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

const EMBEDDED_ETCD_LABEL: &str = "node-role.kubernetes.io/etcd";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consent {
    BarePod,
    EmptyDir,
    LocalVolume,
    ControlPlane,
    AssumeDown,
}

impl Consent {
    pub const ALL: [Self; 5] =
        [Self::BarePod, Self::EmptyDir, Self::LocalVolume, Self::ControlPlane, Self::AssumeDown];

    pub fn flag(self) -> &'static str {
        match self {
            Self::BarePod => "--force",
            Self::EmptyDir => "--delete-emptydir-data",
            Self::LocalVolume => "--abandon-local-volumes",
            Self::ControlPlane => "--include-control-plane",
            Self::AssumeDown => "--assume-down",
        }
    }

    pub fn give(self, options: &mut DrainOptions) {
        *match self {
            Self::BarePod => &mut options.force,
            Self::EmptyDir => &mut options.delete_emptydir_data,
            Self::LocalVolume => &mut options.abandon_local_volumes,
            Self::ControlPlane => &mut options.include_control_plane,
            Self::AssumeDown => &mut options.assume_down,
        } = true;
    }

    pub fn is_given(self, options: &DrainOptions) -> bool {
        match self {
            Self::BarePod => options.force,
            Self::EmptyDir => options.delete_emptydir_data,
            Self::LocalVolume => options.abandon_local_volumes,
            Self::ControlPlane => options.include_control_plane,
            Self::AssumeDown => options.assume_down,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub node: String,
    pub consent: Consent,
    /// The thing, as in "would lose …".
    pub what: String,
    /// A whole sentence about it.
    pub reason: String,
}

/// The consents that stopping this pod takes. One that has finished, or is being deleted, has nothing to lose.
pub fn of_pod(pod: &Pod) -> impl Iterator<Item = Consent> {
    let needs = [(pod.is(Workload::BARE), Consent::BarePod), (!pod.scratch.is_empty(), Consent::EmptyDir)];
    needs.into_iter().filter(|(needed, _)| *needed && pod.is_live()).map(|(_, consent)| consent)
}

pub fn unaccepted(survey: &Survey, orders: &Orders) -> Vec<Loss> {
    let mut losses = all(survey, orders, |consent| !consent.is_given(&orders.drain));
    // A drain can wait for the machine to come back.
    losses.retain(|loss| loss.consent != Consent::AssumeDown || orders.verb.deletes_nodes());
    losses
}

/// Every loss on the node that takes one of the `wanted` consents, grouped by workload.
pub fn all(survey: &Survey, orders: &Orders, wanted: impl Fn(Consent) -> bool) -> Vec<Loss> {
    let node = &survey.subject.node;
    let loss =
        |consent, what: String, reason: String| Loss { node: node.name.clone(), consent, what, reason };

    let mut by_workload = BTreeMap::<_, BTreeSet<&String>>::new();
    for pod in survey.pods(|fate| !matches!(fate, Fate::Stays | Fate::Finishes)) {
        for consent in of_pod(pod).filter(|consent| wanted(*consent)) {
            by_workload.entry((consent, &pod.workload)).or_default().extend(&pod.scratch);
        }
    }
    let of_workload = |((consent, workload), scratch): ((Consent, &Workload), BTreeSet<&String>)| {
        if consent == Consent::BarePod {
            return loss(
                consent,
                workload.to_string(),
                format!("{workload} has no controller to recreate it"),
            );
        }
        let volumes = few(scratch);
        let what = format!("the data of {workload} in emptyDir {volumes}");
        loss(consent, what, format!("{workload} keeps data in emptyDir {volumes}"))
    };
    let mut losses: Vec<Loss> = by_workload.into_iter().map(of_workload).collect();
    if !survey.subject.is_present() {
        return losses;
    }

    for volume in survey.local_volumes.iter().filter(|_| wanted(Consent::LocalVolume)) {
        let claim = volume.claim.as_ref().map(|(namespace, name)| format!(" (claim {namespace}/{name})"));
        let what = format!("PersistentVolume {}{}", volume.name, claim.unwrap_or_default());
        losses.push(loss(
            Consent::LocalVolume,
            what.clone(),
            format!("{what} lives on this node's own disk"),
        ));
    }
    if orders.verb.deletes_nodes() && node.control_plane && wanted(Consent::ControlPlane) {
        let etcd = match node.labels.contains_key(EMBEDDED_ETCD_LABEL) {
            true => "k3s and RKE2 remove its etcd member with it, so check the quorum",
            false => "its etcd member stays in the cluster",
        };
        let what = format!("a control-plane node; {etcd}");
        losses.push(loss(Consent::ControlPlane, what.clone(), format!("this is {what}")));
    }
    if node.unreachable && wanted(Consent::AssumeDown) {
        let pods = survey.pods(|_| true).filter(|pod| survey.is_stateful(pod));
        let mut state: BTreeSet<String> = pods.map(|pod| pod.workload.to_string()).collect();
        let attached =
            survey.snapshot.attachments_on(&node.name).map(|it| it.volume.as_ref().unwrap_or(&it.name));
        state.extend(attached.chain(&node.in_tree_volumes).map(|name| format!("volume {name}")));
        if !state.is_empty() {
            let state = few(state);
            let reason = format!("the machine is unreachable, and may still be writing: {state}");
            losses.push(loss(
                Consent::AssumeDown,
                format!("what is not yet written to disk: {state}"),
                reason,
            ));
        }
    }
    losses
}

/// The bound volumes that only nodes of the request can mount, by node.
pub fn local_volumes(snapshot: &Snapshot) -> HashMap<&str, Vec<&Volume>> {
    let mut by_name = HashMap::<&str, &Node>::new();
    let mut claimed_on = HashMap::new();
    for subject in snapshot.subjects.values() {
        let node = &subject.node;
        by_name.extend(
            node.labels.get(HOSTNAME_LABEL).into_iter().chain([&node.name]).map(|it| (it.as_str(), node)),
        );
        for pod in subject.tenants().map(|tenant| &tenant.pod) {
            let claim =
                |name| ((pod.namespace(), String::as_str(name)), (node, pod.ephemeral_claims.contains(name)));
            claimed_on.extend(pod.claims.iter().map(claim));
        }
    }

    let mut local = HashMap::<_, Vec<_>>::new();
    for volume in snapshot.volumes.iter().flat_map(BTreeMap::values).filter(|volume| volume.bound) {
        let user =
            volume.claim.as_ref().and_then(|(namespace, name)| claimed_on.get(&(&**namespace, &**name)));
        let homes = match user {
            Some((_, true)) => Vec::new(),
            // With no affinity, the data is wherever its pod has been running.
            Some((node, _)) if volume.on_host && volume.affinity.is_empty() => vec![*node],
            _ => homes(volume, &by_name, snapshot),
        };
        homes.into_iter().for_each(|node| local.entry(node.name.as_str()).or_default().push(volume));
    }
    local
}

/// The nodes of the request that hold the volume, unless its driver keeps a copy on some other node.
/// Nothing copies a `local` or `hostPath` volume: its data may be on any of the nodes that it allows.
fn homes<'a>(volume: &Volume, by_name: &HashMap<&str, &'a Node>, snapshot: &'a Snapshot) -> Vec<&'a Node> {
    let mut homes = BTreeMap::new();
    for term in &volume.affinity {
        // Each driver has its own key, but the values are the names of nodes; a zone's are not.
        let names_nodes =
            |values: &&Vec<String>| values.iter().any(|value| by_name.contains_key(value.as_str()));
        let nodes: Vec<&Node> = match term.labels.iter().map(|(_, values)| values).find(names_nodes) {
            Some(values) => {
                let nodes = values.iter().map(|value| by_name.get(value.as_str()).copied());
                if volume.on_host {
                    nodes.flatten().collect()
                } else {
                    nodes.collect::<Option<_>>().unwrap_or_default()
                }
            }
            None => {
                let of_one_node =
                    |key: &str| key != HOSTNAME_LABEL && (volume.on_host || names_one_node(key));
                let has = |node: &Node| {
                    term.labels
                        .iter()
                        .all(|(key, values)| node.labels.get(key).is_some_and(|it| values.contains(it)))
                };
                let subjects =
                    term.labels.iter().any(|(key, _)| of_one_node(key)).then(|| snapshot.subjects.values());
                subjects.into_iter().flatten().map(|subject| &subject.node).filter(|node| has(node)).collect()
            }
        };
        if nodes.is_empty() && !volume.on_host {
            return Vec::new();
        }
        homes.extend(nodes.into_iter().map(|node| (&node.name, node)));
    }
    homes.into_values().collect()
}

/// A key such as `openebs.io/nodeid` or `topology.topolvm.io/node`, whose value may be an ID rather than a name.
fn names_one_node(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase().replace(['-', '_'], "");
    ["node", "nodeid", "nodename", "hostname"].contains(&name.as_str())
}

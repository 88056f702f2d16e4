//! Which volumes' data would go with the machines.

use std::collections::{BTreeMap, HashMap};

use super::{
    Snapshot, marks,
    objects::{HOSTNAME_LABEL, Node, Volume},
};

/// The bound volumes that live on nodes of the request and on none that stays.
pub fn by_node(snapshot: &Snapshot) -> HashMap<&str, Vec<&Volume>> {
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
        if !homes.is_empty() && !has_lasting_copy(volume, &homes, snapshot) {
            homes.into_iter().for_each(|node| local.entry(node.name.as_str()).or_default().push(volume));
        }
    }
    local
}

/// Whether the volume's driver keeps it on some other node too, which is up and is not being removed.
fn has_lasting_copy(volume: &Volume, homes: &[&Node], snapshot: &Snapshot) -> bool {
    let Some(nodes) = snapshot.all_nodes.as_ref().filter(|_| volume.may_have_copies()) else { return false };
    // Another request may be removing that node, and counting on this one. A watch that shows our mark has
    // shown every earlier one, so at least one of the two sees the other's.
    let shows_our_mark = |home: &&Node| nodes.get(&home.name).is_none_or(marks::is_being_removed);
    let stays = |node: &&Node| {
        !snapshot.subjects.contains_key(&node.name) && !node.unreachable && !marks::is_being_removed(node)
    };
    (!snapshot.accepted || homes.iter().all(shows_our_mark))
        && nodes.values().filter(stays).any(|node| volume.affinity.iter().any(|term| term.allows(node)))
}

/// The nodes of the request that the volume is pinned to.
fn homes<'a>(volume: &Volume, by_name: &HashMap<&str, &'a Node>, snapshot: &'a Snapshot) -> Vec<&'a Node> {
    let mut homes = BTreeMap::new();
    for term in &volume.affinity {
        // Each driver has its own key, but the values are the names of nodes; a zone's are not.
        let names_nodes =
            |values: &&Vec<String>| values.iter().any(|value| by_name.contains_key(value.as_str()));
        let nodes: Vec<&Node> = match term.labels.iter().map(|(_, values)| values).find(names_nodes) {
            Some(values) => values.iter().filter_map(|value| by_name.get(value.as_str()).copied()).collect(),
            None => {
                let of_one_node =
                    |key: &str| key != HOSTNAME_LABEL && (volume.on_host || names_one_node(key));
                let subjects =
                    term.labels.iter().any(|(key, _)| of_one_node(key)).then(|| snapshot.subjects.values());
                subjects
                    .into_iter()
                    .flatten()
                    .map(|subject| &subject.node)
                    .filter(|node| term.allows(node))
                    .collect()
            }
        };

        homes.extend(nodes.into_iter().map(|node| (&node.name, node)));
    }
    homes.into_values().collect()
}

/// A key such as `openebs.io/nodeid` or `topology.topolvm.io/node`, whose value may be an ID rather than a name.
fn names_one_node(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase().replace(['-', '_'], "");
    ["node", "nodeid", "nodename", "hostname"].contains(&name.as_str())
}

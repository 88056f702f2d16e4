//! Single decisions, each from one snapshot.

use drainpipe_shared::request::{DrainOptions, Verb};
use jiff::Timestamp;

use super::{node, orders, pod};
use crate::planner::{
    Consent, End, HOSTNAME_LABEL, Snapshot, Subject,
    marks::{self, Actor, Marks},
    objects::{AffinityTerm, Node, Pod, Volume},
    plan,
    steps::{Change, Update},
};

/// The consents for which removing `nodes` is refused.
fn refusals(nodes: &[&str], pods: &[Pod], volume: Volume) -> Vec<Consent> {
    let subject = |name: &&str| {
        let labels = [
            ("zone", "a"),
            ("openebs.io/nodeid", &format!("id-{name}")),
            (HOSTNAME_LABEL, &format!("host-{name}")),
        ];
        Subject::new(Node {
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            ..node(name)
        })
    };
    let mut snapshot = Snapshot::new(nodes.iter().map(subject).collect(), Timestamp::UNIX_EPOCH);
    snapshot.apply(Update::Budgets(Change::All(vec![])));
    snapshot.apply(Update::Attachments(Change::All(vec![])));
    snapshot.apply(Update::Volumes(Change::All(vec![volume])));
    nodes.iter().for_each(|name| snapshot.apply(Update::PodsOn((*name).into(), Change::All(pods.to_vec()))));
    match plan(&snapshot, &orders(Verb::Remove, DrainOptions::default())).end {
        Some(End::Refused(losses)) => losses.iter().map(|loss| loss.consent).collect(),
        _ => Vec::new(),
    }
}

fn volume(on_host: bool, terms: &[(&str, &[&str])]) -> Volume {
    let term = |(key, values): &(&str, &[&str])| AffinityTerm {
        labels: vec![((*key).to_owned(), values.iter().map(|value| (*value).to_owned()).collect())],
    };
    let claim = Some(("shop".into(), "data".into()));
    Volume {
        name: "pv".into(),
        claim,
        bound: true,
        on_host,
        affinity: terms.iter().map(term).collect(),
        exclusive: true,
    }
}

#[test]
fn a_volume_is_local_when_only_nodes_of_the_request_can_mount_it() {
    for (nodes, volume, homes) in [
        (&["w0"][..], volume(true, &[(HOSTNAME_LABEL, &["host-w0"])]), 1),
        (&["w0"], volume(false, &[("topology.topolvm.io/node", &["w0"])]), 1),
        (&["w0"], volume(false, &[("openebs.io/nodeid", &["id-w0"])]), 1),
        (&["w0"], volume(true, &[("zone", &["a"])]), 1),
        (&["w0"], volume(false, &[("zone", &["a"])]), 0),
        (&["w0"], volume(true, &[(HOSTNAME_LABEL, &["w1"])]), 0),
        (&["w0"], volume(true, &[(HOSTNAME_LABEL, &["w0", "w1"])]), 1),
        (&["w0"], volume(true, &[(HOSTNAME_LABEL, &["w1"]), (HOSTNAME_LABEL, &["w0"])]), 1),
        (&["w0"], volume(false, &[(HOSTNAME_LABEL, &["w0", "w1"])]), 0),
        (&["w0"], volume(false, &[(HOSTNAME_LABEL, &["w0"]), (HOSTNAME_LABEL, &["w1"])]), 0),
        (&["w0", "w1"], volume(false, &[(HOSTNAME_LABEL, &["w0", "w1"])]), 2),
        (&["w0"], Volume { bound: false, ..volume(true, &[(HOSTNAME_LABEL, &["w0"])]) }, 0),
    ] {
        assert_eq!(refusals(nodes, &[], volume.clone()), vec![Consent::LocalVolume; homes], "{volume:?}");
    }
}

#[test]
fn a_volume_is_judged_by_the_pod_that_claims_it_too() {
    let user = Pod { claims: vec!["data".into()], ..pod("Deployment", "db", "w0") };
    assert_eq!(refusals(&["w0"], std::slice::from_ref(&user), volume(true, &[])), [Consent::LocalVolume]);

    let owner = Pod { ephemeral_claims: user.claims.clone(), ..user };
    assert_eq!(refusals(&["w0"], &[owner], volume(true, &[(HOSTNAME_LABEL, &["w0"])])), []);
}

#[test]
fn a_cordon_passes_only_to_a_stronger_caller() {
    let cordon = |node: &Node, by| {
        let marks =
            Marks { by, purpose: Verb::Drain, taint: false, out_of_service: false, no_balancers: false };
        let mut node = Node { cordoned: true, ..node.clone() };
        let labels = marks::apply(&node, marks).into_iter().flat_map(|patch| patch.labels);
        node.labels.extend(labels.map(|(key, value)| (key.to_owned(), value.unwrap().to_owned())));
        node
    };
    let by_node = cordon(&cordon(&node("w0"), Actor::Node), Actor::Shutdown);
    assert_eq!(marks::cordoned_by(&by_node), Some("node"));
    assert!(marks::yields_to(&by_node, Actor::Node) && !marks::yields_to(&by_node, Actor::Shutdown));

    let by_operator = cordon(&cordon(&by_node, Actor::Operator), Actor::Node);
    assert_eq!(marks::cordoned_by(&by_operator), Some("operator"));
    assert!(!marks::yields_to(&by_operator, Actor::Node));
}

#[test]
fn a_node_that_clears_its_own_cordon_cannot_have_an_operators_taints_lifted() {
    let marks =
        |by, taint| Marks { by, purpose: Verb::Drain, taint, out_of_service: taint, no_balancers: false };
    let patch = marks::apply(&node("w0"), marks(Actor::Operator, true)).unwrap();
    let labels =
        patch.labels.iter().map(|(key, value)| ((*key).to_owned(), value.unwrap().to_owned())).collect();
    let uncordoned = Node { labels, taints: patch.taints, ..node("w0") };

    assert_eq!(marks::apply(&uncordoned, marks(Actor::Node, false)).unwrap().labels, []);
    assert!(!marks::yields_to(&uncordoned, Actor::Node));
}

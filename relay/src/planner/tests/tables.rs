//! Single decisions, each from one snapshot.

use drainpipe_shared::request::{DrainOptions, Verb};
use jiff::{SignedDuration, Timestamp};

use super::{node, orders, pod};
use crate::planner::{
    Consent, End, Orders, Snapshot, Subject,
    marks::{self, Actor, Marks},
    objects::{AffinityTerm, Attachment, HOSTNAME_LABEL, Node, Pod, Volume},
    plan,
    steps::{Action, Answer, Change, Update},
};

fn marked(name: &str, purpose: Verb) -> Node {
    let marks =
        Marks { by: Actor::Operator, purpose, taint: false, out_of_service: false, no_balancers: false };
    let labels = marks::apply(&node(name), marks).unwrap().labels.into_iter();
    let labels = labels.map(|(key, value)| (key.to_owned(), value.unwrap().to_owned())).collect();
    Node { cordoned: true, labels, version: 2, ..node(name) }
}

/// The consents for which removing `nodes` is refused. The cluster also has `w1`, and a few nodes in trouble.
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
    let dead = Node { unreachable: true, ..node("dead") };
    let others = vec![node("w1"), dead, marked("doomed", Verb::Remove), marked("resting", Verb::Drain)];
    snapshot.apply(Update::AllNodes(Change::All(others)));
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
fn a_volume_is_local_when_no_node_that_stays_has_it() {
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
        (&["w0"], volume(false, &[(HOSTNAME_LABEL, &["w0", "resting"])]), 0),
        (&["w0"], volume(false, &[(HOSTNAME_LABEL, &["w0", "gone"])]), 1),
        (&["w0"], volume(false, &[(HOSTNAME_LABEL, &["w0", "dead", "doomed"])]), 1),
        (&["w0"], volume(false, &[(HOSTNAME_LABEL, &["gone"]), (HOSTNAME_LABEL, &["w0"])]), 1),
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

/// Plans once, and answers the call that results.
fn answer(snapshot: &mut Snapshot, orders: &Orders, answer: Answer) {
    let plan = plan(snapshot, orders);
    snapshot.record(&plan);
    snapshot.apply(Update::Answer(plan.actions[0].0.clone(), Ok(answer)));
}

/// The removal of a node whose watch shows no pod, just after the cordon.
fn cordoned(attachments: Vec<Attachment>) -> (Snapshot, Orders) {
    let orders = orders(Verb::Remove, DrainOptions::default());
    let mut snapshot = Snapshot::new(vec![Subject::new(node("w0"))], Timestamp::UNIX_EPOCH);
    snapshot.apply(Update::Budgets(Change::All(vec![])));
    snapshot.apply(Update::Volumes(Change::All(vec![])));
    snapshot.apply(Update::PodsOn("w0".into(), Change::All(vec![])));
    snapshot.apply(Update::Attachments(Change::All(attachments)));
    answer(&mut snapshot, &orders, Answer::Node(Some(marked("w0", Verb::Remove).into())));
    (snapshot, orders)
}

#[test]
fn a_pod_that_only_the_last_look_shows_holds_the_finish_up() {
    for (kind, finishes) in [("DaemonSet", true), ("Deployment", false)] {
        let (mut snapshot, orders) = cordoned(vec![]);
        answer(&mut snapshot, &orders, Answer::Pods(vec![pod(kind, "late", "w0")]));

        let next = plan(&snapshot, &orders).actions;
        assert_eq!(matches!(next[..], [(Action::Mark(..), _)]), finishes, "{next:?}");
    }
}

#[test]
fn a_detach_that_nobody_attends_to_leads_to_the_advice_to_tear_down() {
    let attachment = Attachment { name: "disk".into(), node: "w0".into(), ..Attachment::default() };
    let (mut snapshot, orders) = cordoned(vec![attachment]);
    snapshot.apply(Update::Room(false));

    for (seconds, expected) in [(29, &["volume"][..]), (31, &["volume", "no_room"])] {
        snapshot.now = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(seconds);
        let obstacles = &plan(&snapshot, &orders).reports[0].obstacles;
        assert_eq!(obstacles.iter().map(|it| it.kind).collect::<Vec<_>>(), expected);
    }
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

//! The planner against a simulated cluster that changes under its hands, and tables of snapshots.

mod simulation;
mod tables;
mod world;

use drainpipe_shared::request::{DrainOptions, DryRun, Verb};

use super::{
    Orders,
    marks::Actor,
    objects::{Node, Pod, Workload},
};

fn orders(verb: Verb, drain: DrainOptions) -> Orders {
    Orders {
        verb,
        actor: Actor::Operator,
        drain,
        dry_run: DryRun::None,
        occasion: None,
        resumed: false,
        detach_patience: None,
    }
}

fn node(name: &str) -> Node {
    Node { name: name.into(), uid: format!("uid-{name}"), version: 1, ..Node::default() }
}

fn pod(kind: &str, name: &str, node: &str) -> Pod {
    Pod {
        name: name.into(),
        uid: format!("uid-{name}"),
        workload: Workload { namespace: "shop".into(), name: name.into(), kind: kind.into() },
        labels: [("app".into(), name.into())].into(),
        node: node.into(),
        ready: true,
        ..Pod::default()
    }
}

//! The planner's feeds: each lists, then watches, and starts over after any error.

use std::{fmt::Debug, pin::pin};

use backon::BackoffBuilder;
use drainpipe_shared::Failure;
use futures::{StreamExt, TryStreamExt, future::ready};
use k8s_openapi::api::{apps::v1 as apps, core::v1 as core, policy::v1 as policy, storage::v1 as storage};
use kube::{
    Api, Client, Resource,
    runtime::watcher::{self, Config, Event, ListSemantic, watcher},
};
use serde::de::DeserializeOwned;

use super::{Cluster, Patience, backoff, failure};
use crate::planner::{
    objects::Node,
    steps::{Change, Feed, Update},
};

/// Runs until it meets an error that will not pass.
pub async fn run(
    cluster: &Cluster,
    client: Client,
    feed: Feed,
    pod_selector: Option<&str>,
    send: impl Fn(Update) + Sync,
) -> Failure {
    let current = Config { page_size: cluster.page_size, ..Config::default() };
    // The cache has an index of pods by node, where etcd would scan them all. What is read this way is
    // checked again before it matters: by the API server at an eviction, and by the final look.
    let cached = Config { list_semantic: ListSemantic::Any, page_size: None, ..Config::default() };
    let named = |name: &str| current.clone().fields(&format!("metadata.name={name}"));
    match &feed {
        Feed::Node(name) => {
            follow(Api::<core::Node>::all(client), named(name), |it| send(Update::Node(name.clone(), it)))
                .await
        }
        Feed::PodsOn(node) => {
            let mut config = cached.fields(&on_node(node));
            config.label_selector = pod_selector.map(str::to_owned);
            follow(Api::<core::Pod>::all(client), config, |it| send(Update::PodsOn(node.clone(), it))).await
        }
        Feed::Budgets => {
            follow(Api::<policy::PodDisruptionBudget>::all(client), cached, |it| send(Update::Budgets(it)))
                .await
        }
        Feed::Volumes => {
            follow(Api::<core::PersistentVolume>::all(client), current, |it| send(Update::Volumes(it))).await
        }
        Feed::Attachments => {
            follow(Api::<storage::VolumeAttachment>::all(client), current, |it| send(Update::Attachments(it)))
                .await
        }
        Feed::Peers(peers) => {
            let api = Api::<core::Pod>::namespaced(client, &peers.namespace);
            follow(api, current.labels(&peers.selector), |it| send(Update::Peers(peers.clone(), it))).await
        }
        Feed::Deployment(key) => {
            let api = Api::<apps::Deployment>::namespaced(client, &key.0);
            follow(api, named(&key.1), |it| send(Update::Deployment(key.clone(), it))).await
        }
        Feed::CordonedNodes => {
            let config = current.fields("spec.unschedulable=true");
            follow(Api::<core::Node>::all(client), config, |it| send(Update::CordonedNodes(it))).await
        }
        Feed::AllNodes => {
            follow(Api::<core::Node>::all(client), current, |it| send(Update::AllNodes(it))).await
        }
        Feed::Room(besides) => loop {
            if look_for_room(&Api::all(client.clone()), besides, &send).await.is_err() {
                tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            }
        },
    }
}

/// Node names are DNS names, which need no escaping in a selector.
pub fn on_node(node: &str) -> String {
    format!("spec.nodeName={node}")
}

async fn follow<K, T>(api: Api<K>, config: Config, send: impl Fn(Change<T>)) -> Failure
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    T: From<K>,
{
    let (mut pauses, mut patience) = (backoff().build(), Patience::default());
    loop {
        let mut listed = Vec::new();
        let mut events = pin!(watcher(api.clone(), config.clone()));
        let error = loop {
            match events.next().await {
                Some(Ok(Event::Init)) => listed.clear(),
                Some(Ok(Event::InitApply(object))) => listed.push(object.into()),
                Some(Ok(Event::InitDone)) => send(Change::All(std::mem::take(&mut listed))),
                Some(Ok(Event::Apply(object))) => {
                    (pauses, patience) = (backoff().build(), Patience::default());
                    send(Change::Put(object.into()));
                }
                Some(Ok(Event::Delete(object))) => send(Change::Gone(object.into())),
                Some(Err(
                    watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error),
                )) => {
                    break Some(error);
                }
                Some(Err(_)) | None => break None,
            }
        };
        match error {
            Some(error) if !patience.may_pass(&error) => return failure(&error),
            Some(_) => {}
            None => patience = Patience::default(),
        }
        tokio::time::sleep(pauses.next().unwrap_or_default()).await;
    }
}

/// One node that takes pods proves that there is room, so only that one is watched, until it no longer does.
async fn look_for_room(
    nodes: &Api<core::Node>,
    besides: &[String],
    send: impl Fn(Update),
) -> Result<(), watcher::Error> {
    let mut candidates =
        pin!(watcher(nodes.clone(), Config::default().fields("spec.unschedulable=false").page_size(20)));
    let witness = loop {
        match candidates.try_next().await? {
            Some(Event::InitApply(node) | Event::Apply(node)) => {
                let node = Node::from(node);
                if node.takes_pods() && !besides.contains(&node.name) {
                    break node.name;
                }
            }
            Some(Event::InitDone) => send(Update::Room(false)),
            _ => {}
        }
    };
    send(Update::Room(true));
    let still_takes_pods =
        |node: &Option<core::Node>| ready(Ok(node.clone().is_some_and(|it| Node::from(it).takes_pods())));
    pin!(watcher::watch_object(nodes.clone(), &witness).try_skip_while(still_takes_pods))
        .try_next()
        .await
        .map(drop)
}

//! Reading and writing objects as the administrator.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::Value;

use crate::lab::{Lab, Runner, tool};

impl Lab {
    /// Creates or updates any object. A namespaced one must name its namespace.
    pub async fn apply(&self, object: Value) -> DynamicObject {
        let object: DynamicObject = serde_json::from_value(object).expect("a Kubernetes object");
        let kind =
            GroupVersionKind::try_from(object.types.as_ref().expect("a kind")).expect("an API version");
        let resource = ApiResource::from_gvk(&kind);
        let api: Api<DynamicObject> = match object.namespace() {
            Some(namespace) => Api::namespaced_with(self.client.clone(), &namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        let (name, params) = (object.name_any(), PatchParams::apply("lab").force());
        let applied = api.patch(&name, &params, &Patch::Apply(&object)).await;
        applied.unwrap_or_else(|error| panic!("cannot apply {} {name}: {error}", kind.kind))
    }

    /// One kind of object in the default namespace.
    pub fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::default_namespaced(self.client.clone())
    }

    /// One kind of object in the whole cluster.
    pub fn all<K: kube::Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// The names of all Nodes, sorted.
    pub async fn nodes(&self) -> Vec<String> {
        let nodes = self.all::<Node>().list_metadata(&ListParams::default()).await.expect("nodes");
        nodes.iter().map(ResourceExt::name_any).collect()
    }

    pub async fn pods_of(&self, workload: &str) -> Vec<Pod> {
        self.pods(ListParams::default().labels(&format!("app={workload}"))).await
    }

    pub(in crate::lab) async fn pods(&self, selection: ListParams) -> Vec<Pod> {
        self.all().list(&selection).await.expect("pods").items
    }

    /// The real kubectl, as the administrator.
    pub fn kubectl(&self) -> Runner {
        self.host.runner(tool("kubectl")).env("KUBECONFIG", &self.control_plane.admin_conf)
    }
}

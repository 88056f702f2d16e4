//! What the API server was asked, from its own audit log.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::control_plane::LAB_USER;
use crate::lab::Lab;

#[derive(Clone, Debug)]
pub struct ApiRequest {
    pub user: String,
    /// Kubernetes' verb: `get`, `list`, `watch`, `create`, `patch`, `delete`.
    pub verb: String,
    pub uri: String,
    pub status: u16,
    pub received: Timestamp,
    pub answered: Timestamp,
}

impl ApiRequest {
    pub fn is_eviction(&self) -> bool {
        self.is_change() && self.uri.contains("/eviction")
    }

    fn is_change(&self) -> bool {
        !["get", "list", "watch"].contains(&&*self.verb)
            && !self.uri.contains("dryRun")
            && ["/nodes", "/pods", "/apis/apps/"].iter().any(|part| self.uri.contains(part))
    }
}

pub(super) fn policy() -> String {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "None", "users": [LAB_USER, "system:apiserver"]}, {"level": "Metadata"}],
    })
    .to_string()
}

impl Lab {
    /// Panics if anyone but the lab has so much as tried to change a Node, a pod or a workload.
    #[track_caller]
    pub fn assert_unchanged(&self) {
        let changes: Vec<_> = self.api_requests().into_iter().filter(ApiRequest::is_change).collect();
        assert!(changes.is_empty(), "something was changed: {changes:#?}");
    }

    /// Every request answered so far, except those of the lab and the control plane themselves.
    pub fn api_requests(&self) -> Vec<ApiRequest> {
        let log = std::fs::read_to_string(self.dir().join("control-plane/audit.log")).unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        // A watch is logged when it starts and again when it ends.
        let mut seen = HashSet::new();
        log.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|entry| seen.insert(text(&entry["auditID"])))
            .map(|entry| ApiRequest {
                user: text(&entry["user"]["username"]),
                verb: text(&entry["verb"]),
                uri: text(&entry["requestURI"]),
                status: entry["responseStatus"]["code"].as_u64().unwrap_or_default() as u16,
                received: text(&entry["requestReceivedTimestamp"]).parse().expect("a time"),
                answered: text(&entry["stageTimestamp"]).parse().expect("a time"),
            })
            .collect()
    }
}

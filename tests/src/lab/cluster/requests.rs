//! What the API server was asked, from its own audit log.

use std::collections::HashSet;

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
}

impl ApiRequest {
    pub fn is_eviction(&self) -> bool {
        self.uri.contains("/eviction") && !self.uri.contains("dryRun")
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
            })
            .collect()
    }
}

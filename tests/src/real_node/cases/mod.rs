mod boot;
mod packages;
mod programs;
mod relay_unit;
mod shutdown;
mod story;
mod timing;
mod units;

/// What a container reports, by how it ends.
const EVICTED: [&str; 4] = ["started", "preStop", "SIGTERM", "finished"];
const STOPPED_BY_SYSTEMD: [&str; 3] = ["started", "SIGTERM", "finished"];
const UNTOUCHED: [&str; 1] = ["started"];

const AGENT: &str = "drainpipe-agent";
const AGENT_TOML: &str = "/etc/drainpipe/agent.toml";

//! Keys and agents, made by OpenSSH itself.

use std::path::PathBuf;

use super::tools::tool;
use super::wait::until;
use super::{Host, write};

pub struct SshKey {
    /// The private key; the public one is beside it.
    pub path: PathBuf,
    /// The public key, as a line of `authorized_keys` without its line end.
    pub public: String,
}

impl SshKey {
    /// `kind` is `ed25519`, `ecdsa` or `rsa`.
    pub async fn generate(host: &Host, name: &str, kind: &str) -> Self {
        let path = host.dir().join(format!("{name}_key"));
        let keygen = host.runner(tool("ssh-keygen")).quiet().args(["-t", kind, "-C", name, "-N", ""]);
        keygen.arg("-f").arg(&path).run("").await.succeeds();
        let public = std::fs::read_to_string(path.with_added_extension("pub")).expect("a public key");
        Self { path, public: public.trim().into() }
    }
}

pub struct SshAgent {
    pub socket: PathBuf,
}

impl SshAgent {
    pub async fn holding(host: &Host, keys: &[&SshKey]) -> Self {
        let socket = host.dir().join(format!("agent-{:08x}", rand::random::<u32>()));
        host.runner(tool("ssh-agent")).quiet().arg("-a").arg(&socket).spawn("-D");
        let listens = async || tokio::net::UnixStream::connect(&socket).await.is_ok();
        until("ssh-agent to listen", listens).await;
        for key in keys {
            let add = host.runner(tool("ssh-add")).quiet().env("SSH_AUTH_SOCK", &socket);
            add.arg(&key.path).run("").await.succeeds();
        }
        Self { socket }
    }
}

/// Stock `ssh` that reads nothing of the user's, asks nothing, and trusts only `known_hosts`.
pub fn client(host: &Host, known_hosts: &str) -> super::process::Runner {
    let file = write(host.dir().join(format!("known-hosts-{:08x}", rand::random::<u32>())), known_hosts);
    host.runner(tool("ssh"))
        .args([
            "-F",
            "none",
            "-o",
            "BatchMode=yes",
            "-o",
            "StrictHostKeyChecking=yes",
            "-o",
            "IdentityFile=none",
        ])
        .args(["-o", "GlobalKnownHostsFile=none", "-o", &format!("UserKnownHostsFile={}", file.display())])
}

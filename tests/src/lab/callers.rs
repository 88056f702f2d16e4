//! The three ways in.

use super::host::ssh;
use super::{Lab, Relay, Runner, product};

impl Lab {
    /// `drainpipe-agent` on a worker, with the operator's SSH agent forwarded.
    pub fn agent_on(&self, node: &str) -> Runner {
        self.as_operator(self.host.runner(product("drainpipe-agent")))
            .env("DRAINPIPE_ROOT", self.node(node).root())
    }

    /// Stock `ssh` to the first relay.
    pub fn ssh(&self) -> Runner {
        self.ssh_to(&self.relay(), &[])
    }

    /// Stock `ssh` to a relay, with more `options` before the destination.
    pub fn ssh_to(&self, relay: &Relay, options: &[&str]) -> Runner {
        let (port, destination) =
            (relay.address.port().to_string(), format!("operator@{}", relay.address.ip()));
        let client = self.as_operator(ssh::client(&self.host, &relay.known_host()));
        client.args(options).args(["-p", &port, "--", &destination])
    }

    /// `drainpipe-relay` on the first controller.
    pub fn local(&self) -> Runner {
        self.relay().local()
    }

    /// Gives a program the operator's SSH agent.
    pub fn as_operator(&self, program: Runner) -> Runner {
        program.env("SSH_AUTH_SOCK", &self.ssh_agent.socket)
    }
}

//! Tests on real machines: systemd, containerd and the kubelet under `systemd-nspawn`, against the lab's
//! control plane. They need root, and `scripts/test-node` runs them.

mod cases;
mod rig;

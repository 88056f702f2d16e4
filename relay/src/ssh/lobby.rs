//! Limits on how many callers may wait at once, so that a noisy one cannot lock the others out.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use drainpipe_shared::Failure;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Connections that have not yet proved anything.
const MAX_WAITING: usize = 256;
const MAX_WAITING_PER_SOURCE: usize = 64;
/// Requests of a node that has no operator behind it.
const MAX_REQUESTS_PER_NODE: usize = 4;
/// What such a node may add to the audit log: about a hundred requests at once, and then two a minute.
const KIB_AT_ONCE: u32 = 256;
const TIME_PER_KIB: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Lobby {
    /// For each source, the oldest first.
    waiting: Mutex<HashMap<IpAddr, Vec<Weak<CancellationToken>>>>,
    /// For each node: its running requests, and when its use of the audit log is forgotten.
    accounts: Mutex<HashMap<String, (Seat, Instant)>>,
}

/// A place in the lobby, for as long as it is held.
pub struct Ticket(Arc<CancellationToken>);

/// One of a node's running requests, for as long as it is held.
pub type Seat = Arc<()>;

impl Ticket {
    pub async fn displaced(&self) {
        self.0.cancelled().await;
    }
}

impl Lobby {
    /// When the lobby is full, the source that has most of it loses its oldest connection.
    pub fn admit(&self, source: IpAddr) -> Option<Ticket> {
        // One IPv6 machine has a whole /64 to call from.
        let source = match source {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            v4 => v4,
        };
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.values_mut().for_each(|tickets| tickets.retain(|ticket| ticket.strong_count() > 0));
        waiting.retain(|_, tickets| !tickets.is_empty());
        if waiting.get(&source).is_some_and(|tickets| tickets.len() >= MAX_WAITING_PER_SOURCE) {
            return None;
        }
        if waiting.values().map(Vec::len).sum::<usize>() >= MAX_WAITING {
            let noisiest = waiting.values_mut().max_by_key(|tickets| tickets.len())?;
            noisiest.remove(0).upgrade().inspect(|ticket| ticket.cancel());
        }
        let ticket = Arc::default();
        waiting.entry(source).or_default().push(Arc::downgrade(&ticket));
        Some(Ticket(ticket))
    }

    /// `audited` is the size of what the request will put into the audit log, which may share etcd's disk.
    pub fn seat(&self, node: &str, audited: usize) -> Result<Seat, Failure> {
        let now = Instant::now();
        let mut accounts = self.accounts.lock().unwrap_or_else(PoisonError::into_inner);
        // The map's own reference is the one that does not count.
        accounts.retain(|_, (seat, paid_off)| Arc::strong_count(seat) > 1 || *paid_off > now);
        let (seat, paid_off) = accounts.entry(node.to_owned()).or_insert((Seat::default(), now));
        let debt = paid_off.saturating_duration_since(now) + TIME_PER_KIB * audited.div_ceil(1024) as u32;
        let cause = if Arc::strong_count(seat) > MAX_REQUESTS_PER_NODE {
            format!("node {node} has {MAX_REQUESTS_PER_NODE} requests running already")
        } else if debt > TIME_PER_KIB * KIB_AT_ONCE {
            format!("node {node} has asked for too much in too short a time")
        } else {
            *paid_off = now + debt;
            return Ok(seat.clone());
        };
        Err(Failure::failed(cause, "wait a minute, or ask as an operator"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(lobby: &Lobby, source: &str) -> Vec<Ticket> {
        std::iter::from_fn(|| lobby.admit(source.parse().unwrap())).collect()
    }

    #[test]
    fn a_full_lobby_makes_room_at_the_cost_of_the_noisy() {
        let lobby = Lobby::default();
        let noisy = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1"].map(|source| fill(&lobby, source));
        assert!(noisy.iter().all(|tickets| tickets.len() == MAX_WAITING_PER_SOURCE));
        assert!(lobby.admit("2001:db8::2".parse().unwrap()).is_none());

        let quiet = [9, 10].map(|host| lobby.admit([192, 0, 2, host].into()).unwrap());
        assert_eq!(noisy.iter().flatten().filter(|ticket| ticket.0.is_cancelled()).count(), 2);
        assert!(quiet.iter().all(|ticket| !ticket.0.is_cancelled()));
    }

    #[test]
    fn a_node_gets_its_seat_back() {
        let lobby = Lobby::default();
        let mut seats: Vec<Seat> = std::iter::from_fn(|| lobby.seat("w0", 0).ok()).collect();
        assert_eq!(seats.len(), MAX_REQUESTS_PER_NODE);
        assert!(lobby.seat("w1", 0).is_ok());
        seats.pop();
        assert!(lobby.seat("w0", 0).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_cannot_fill_the_audit_log() {
        let lobby = Lobby::default();
        assert!(lobby.seat("w0", 1 << 20).is_err());
        assert_eq!(std::iter::from_fn(|| lobby.seat("w0", 2048).ok().map(drop)).count(), 128);
        assert!(lobby.seat("w0", 0).is_ok() && lobby.seat("w1", 2048).is_ok());
        tokio::time::advance(Duration::from_secs(20)).await;
        assert!(lobby.seat("w0", 2048).is_ok() && lobby.seat("w0", 2048).is_err());
    }
}

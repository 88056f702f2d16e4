//! Gets a request done: reaches a relay, signs, shows the events, and goes on elsewhere if the relay is lost.

use std::{fs, io, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use drainpipe_shared::{
    Exit, Failure,
    discovery::Address,
    event::{Event, Outcome},
    protocol::{self, Challenge, Hello, MAX_LINE_BYTES, Signed, VERSION},
    request::{Request, Target, Verb},
    screen::Screen,
    text::few,
};
use futures::{StreamExt, stream::FuturesUnordered};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    keys::Keys,
    kubelet::Kubelet,
    link::{Link, Miss},
    relays::Relays,
    settings::Settings,
};

/// How long to try to reach a relay: at first, and always at shutdown; and in the middle of a drain.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_MID_DRAIN: Duration = Duration::from_secs(120);
/// The relay keeps the deadline. Ours, this much later, is for a relay that does not.
const DEADLINE_SLACK: Duration = Duration::from_secs(5);
/// The others get this head start on the relay that was just lost.
const HEAD_START: Duration = Duration::from_millis(300);
/// The kubelet's unit does not start while this file exists, so a removed node cannot register again.
const REMOVED_FLAG: &str = "/run/drainpipe/removed";

pub struct Client<'a> {
    pub settings: &'a Settings,
    /// Away from a node there is none, which matters only when it is needed.
    pub kubelet: Result<Kubelet, Failure>,
    pub keys: Keys,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Greeting {
    Challenge(Challenge),
    Ending(Event),
}

impl<'a> Client<'a> {
    pub async fn new(settings: &'a Settings) -> Result<Self, Failure> {
        let (kubelet, keys) = tokio::join!(Kubelet::find(settings), Keys::find(settings.identity.as_deref()));
        match kubelet {
            Err(failure) if settings.kubelet_kubeconfig.is_some() => Err(failure),
            kubelet => Ok(Self { settings, kubelet, keys: keys? }),
        }
    }

    /// A name that somebody typed is not trusted to mean "already gone" when it matches nothing.
    pub async fn this_machine(&self) -> Result<Target, Failure> {
        match &self.settings.node_name {
            Some(name) => Ok(Target::Named(vec![name.clone()])),
            None => self.kubelet.as_ref().map_err(Clone::clone)?.name().await.map(Target::Own),
        }
    }

    pub async fn run(&self, mut request: Request, screen: &mut Screen) -> Outcome {
        if request.target == Target::Everything && request.verb != Verb::Teardown {
            request.target = self.this_machine().await?;
        }
        request.validate()?;
        let removes_itself = request.verb == Verb::Remove
            && request.changes_cluster()
            && matches!(request.target, Target::Own(_));

        let started = Instant::now();
        let (relays, gone) =
            tokio::join!(Relays::find(self.settings, &self.kubelet), self.already_gone(&request));
        let outcome = match gone {
            Some(name) => Ok(format!("{name}: already gone from the cluster")),
            None => self.persist(request, relays, started, screen).await,
        };
        if removes_itself && outcome.is_ok() {
            // The folder is there only where the agent's units are installed.
            let _ = fs::write(self.settings.root.join(REMOVED_FLAG), "");
        }
        outcome
    }

    /// A node can see that much for itself, with no relay and no operator's key.
    async fn already_gone(&self, request: &Request) -> Option<String> {
        let (Target::Own(name), Ok(kubelet)) = (&request.target, &self.kubelet) else { return None };
        let matters = request.verb == Verb::Remove || request.occasion.is_some();
        (matters && matches!(kubelet.node(name).await, Ok(None))).then(|| name.clone())
    }

    async fn persist(
        &self,
        mut request: Request,
        mut relays: Result<Relays, Failure>,
        started: Instant,
        screen: &mut Screen,
    ) -> Outcome {
        let deadline = request.options.timeout().map(|timeout| started + timeout);
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Duration::from_secs(1));
        let pauses = pauses.with_jitter().without_max_times();
        let (mut pause, mut give_up, mut told) = (pauses.build(), started + PATIENCE, false);
        let mut lost: Option<Address> = None;
        loop {
            let failure = match self.reach(&relays, lost.as_ref(), give_up).await {
                Err(Miss { failure, untrusted: true }) => return Err(failure),
                Err(Miss { failure, .. }) => failure,
                Ok(mut link) => {
                    if let Some(deadline) = deadline.filter(|_| told) {
                        request.options.set_timeout(deadline.saturating_duration_since(Instant::now()));
                    }
                    let backstop =
                        request.options.timeout().map_or(Duration::MAX, |left| left + DEADLINE_SLACK);
                    let mut show = |event: &Event| screen.show(event);
                    let outcome = timeout(backstop, self.exchange(&mut link, &mut request, &mut show)).await;
                    let failure =
                        match outcome.unwrap_or_else(|_| Err(out_of_time("the relay did not answer"))) {
                            Err(failure) if failure.exit == Exit::Unreachable => failure,
                            outcome => return outcome,
                        };
                    if matches!(request.target, Target::Resumed(_)) {
                        let patience = if request.occasion.is_some() { PATIENCE } else { PATIENCE_MID_DRAIN };
                        (pause, give_up, told) =
                            (pauses.build(), Instant::now() + patience, told && lost.is_some());
                    }
                    lost = Some(link.address);
                    failure
                }
            };

            let next_try = Instant::now() + pause.next().unwrap_or_default();
            let is_late = deadline.is_some_and(|deadline| next_try >= deadline);
            if is_late && matches!(request.target, Target::Resumed(_)) {
                return Err(out_of_time(&failure.cause));
            }
            if is_late || next_try >= give_up || failure.exit != Exit::Unreachable {
                return Err(failure);
            }
            if !std::mem::replace(&mut told, true) {
                screen.show(&Event::note(format!("{}; trying again", failure.cause)));
            }
            tokio::time::sleep_until(next_try).await;
            // While the API server is away, the relays that were known stay worth a try.
            if let Ok(found) = timeout_at(give_up, Relays::find(self.settings, &self.kubelet)).await {
                relays = found.or_else(|failure| relays.map_err(|_| failure));
            }
        }
    }

    /// Tries the relays side by side, so that a stale entry costs no time.
    async fn reach(
        &self,
        relays: &Result<Relays, Failure>,
        lost: Option<&Address>,
        give_up: Instant,
    ) -> Result<Link, Miss> {
        let relays =
            relays.as_ref().map_err(|failure| Miss { failure: failure.clone(), untrusted: false })?;
        let attempt = async |address: &Address| {
            if lost == Some(address) && relays.addresses.len() > 1 {
                sleep(HEAD_START).await;
            }
            Link::open(relays, address, give_up).await
        };
        let mut attempts: FuturesUnordered<_> = relays.addresses.iter().map(attempt).collect();
        let mut misses = Vec::new();
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(link) => return Ok(link),
                Err(miss) => misses.push(miss),
            }
        }
        let cause = format!(
            "no relay could be reached and trusted: {}",
            few(misses.iter().map(|miss| &miss.failure.cause))
        );
        let remedy = misses.iter().max_by_key(|miss| miss.untrusted).map(|miss| miss.failure.remedy.clone());
        let untrusted = misses.iter().all(|miss| miss.untrusted);
        Err(Miss { failure: Failure::new(Exit::Unreachable, cause, remedy.unwrap_or_default()), untrusted })
    }

    /// One request at one relay. Once the relay has accepted, `request` is for those very Nodes.
    pub async fn exchange(
        &self,
        link: &mut Link,
        request: &mut Request,
        show: &mut impl FnMut(&Event),
    ) -> Outcome {
        let address = link.address.clone();
        let lost = |error: io::Error| {
            let remedy =
                "run `sudo drainpipe-relay doctor` on the controller, then the same command to resume";
            Failure::new(Exit::Unreachable, format!("lost the relay at {address}: {error}"), remedy)
        };
        let keys = self.keys.offered.iter().map(ToString::to_string).collect();
        link.send(&Hello { version: VERSION, keys }).await.map_err(lost)?;
        let greeting = timeout(PATIENCE, link.receive()).await.unwrap_or_else(|late| Err(late.into()));
        let mut why_no_key = self.keys.absence.clone();
        let mut event = match greeting.map_err(lost)? {
            Greeting::Ending(event) => event,
            Greeting::Challenge(challenge) => {
                let signed = self.sign(link, request, &challenge, &mut why_no_key).await?;
                link.send(&signed).await.map_err(lost)?;
                link.receive().await.map_err(lost)?
            }
        };
        loop {
            match event.into_outcome() {
                Ok(Err(denial)) if denial.exit == Exit::Unauthorized => {
                    let explained =
                        |why: Failure| Failure { cause: format!("{}; {}", denial.cause, why.cause), ..why };
                    return Err(why_no_key.map(explained).unwrap_or(denial));
                }
                Ok(outcome) => return outcome,
                Err(other) => {
                    if let Event::Accepted { nodes } = &*other {
                        request.target = Target::Resumed(nodes.clone());
                    }
                    show(&other);
                }
            }
            event = link.receive().await.map_err(lost)?;
        }
    }

    async fn sign(
        &self,
        link: &Link,
        request: &Request,
        challenge: &Challenge,
        why_no_key: &mut Option<Failure>,
    ) -> Result<Signed, Failure> {
        let request = protocol::line(request).trim_end().to_owned();
        let message = protocol::message(&link.host_key, &challenge.challenge, &request);
        let operator = self.keys.prove(&challenge.acceptable, &message).await.unwrap_or_else(|failure| {
            *why_no_key = Some(failure);
            None
        });
        let node = self.kubelet.as_ref().ok().and_then(|kubelet| kubelet.prove(&message));
        let signed = Signed { request, operator, node };
        if protocol::line(&signed).len() > MAX_LINE_BYTES {
            return Err(Failure::usage(
                "the request is over 1 MiB",
                "split it, or choose the nodes by label with -l",
            ));
        }
        Ok(signed)
    }
}

fn out_of_time(cause: &str) -> Failure {
    let remedy = "what was cordoned stays cordoned; run the same command to resume";
    Failure::new(Exit::Deadline, format!("the deadline passed; {cause}"), remedy)
}

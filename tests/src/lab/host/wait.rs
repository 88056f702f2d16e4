//! Waiting on conditions.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

/// Only a failing test waits this long, so it can be generous to a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn patiently<T>(what: &str, work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until there is an answer.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    patiently(what, async {
        loop {
            if let Some(answer) = ask().await {
                return answer;
            }
            sleep((began.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(250))).await;
        }
    })
    .await
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

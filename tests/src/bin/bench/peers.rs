//! Each scene, by each contender.

use crate::contender::Contender;
use crate::measure::{Measurement, median};
use crate::scene::Scene;
use crate::table::{self, NEAR_FLOOR, NOTHING, megabytes, near_floor, seconds, verdict};

pub struct Race {
    pub scene: Scene,
    pub results: Vec<(Contender, Measurement)>,
}

pub async fn compare(scenes: &[Scene], contenders: &[Contender], runs: usize) -> Vec<Race> {
    let mut races = Vec::new();
    for &scene in scenes {
        let mut results = Vec::new();
        for &contender in contenders {
            results.push((contender, median(runs, async |_| contender.play(scene).await).await));
        }
        races.push(Race { scene, results });
    }
    races
}

impl Race {
    fn of(&self, contender: Contender) -> Option<&Measurement> {
        self.results.iter().find(|(who, _)| *who == contender).map(|(_, measurement)| measurement)
    }

    fn row(
        &self,
        cell: impl Fn(&Measurement) -> String,
        last: impl IntoIterator<Item = Option<String>>,
    ) -> Vec<String> {
        let cells = self.results.iter().map(|(_, measurement)| cell(measurement));
        let last = last.into_iter().map(|cell| cell.unwrap_or(NOTHING.into()));
        [self.scene.title().into()].into_iter().chain(cells).chain(last).collect()
    }

    fn times(&self) -> Vec<String> {
        let time = |contender| self.of(contender).map(|measurement| measurement.seconds);
        let (ours, goal) = (time(Contender::Drainpipe), self.scene.goal());
        let peer = [Contender::Kubectl, Contender::Ansible].into_iter().filter_map(time).reduce(f64::min);
        let ratio = peer.zip(ours).map(|(peer, ours)| peer / ours);
        let goals = [
            ratio.map(|ratio| format!("{ratio:.1}×")),
            ratio.map(|ratio| verdict(&format!("{goal}×"), ratio >= goal)),
            ours.zip(time(Contender::Floor)).map(|(ours, floor)| near_floor(ours, floor)),
        ];
        self.row(|measurement| seconds(measurement.seconds), goals)
    }

    fn moves(&self) -> Vec<String> {
        let pods = self.scene.pods();
        let goal = self.of(Contender::Drainpipe).map(|ours| verdict(&pods.to_string(), ours.moves == pods));
        self.row(|measurement| measurement.moves.to_string(), [goal])
    }

    fn requests(&self) -> Vec<String> {
        let cell = |measurement: &Measurement| match (measurement.requests.len(), self.scene.pods()) {
            (requests, 0) => requests.to_string(),
            (requests, pods) => format!("{requests} ({:.1})", requests as f64 / pods as f64),
        };
        self.row(cell, [])
    }

    fn memory(&self) -> Vec<String> {
        let relay = self.of(Contender::Drainpipe).map(|ours| megabytes(ours.relay_kb));
        self.row(|measurement| megabytes(measurement.caller_kb), [relay])
    }
}

pub fn report(races: &[Race], contenders: &[Contender]) {
    let names: Vec<_> = contenders.iter().map(|contender| contender.title()).collect();
    let print = |title, last: &[&str], row: fn(&Race) -> Vec<String>| {
        table::print(title, &[&["Scene"], &names[..], last].concat(), races.iter().map(row));
    };
    print("Time to drain and delete", &["Against the faster peer", "Goal", NEAR_FLOOR], Race::times);
    print("Pods moved", &["Goal"], Race::moves);
    print("API requests (and for each pod)", &[], Race::requests);
    print("Peak memory of the caller's main process", &["relay"], Race::memory);
}

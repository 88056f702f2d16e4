//! Markdown tables.

pub const NOTHING: &str = "–";

pub fn print(title: &str, columns: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!("### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
    println!();
}

pub fn seconds(value: f64) -> String {
    format!("{value:.*} s", if value < 0.1 { 3 } else { 2 })
}

pub fn megabytes(kilobytes: Option<u64>) -> String {
    kilobytes.map_or(NOTHING.into(), |kilobytes| format!("{:.0} MB", kilobytes as f64 / 1024.0))
}

pub fn verdict(goal: &str, holds: bool) -> String {
    format!("{goal}: {}", if holds { "holds" } else { "**missed**" })
}

/// The goal that every removal has.
pub fn near_floor(time: f64, floor: f64) -> String {
    let limit = 1.25 * floor + 0.1;
    verdict(&format!("≤ {}", seconds(limit)), time <= limit)
}

pub const NEAR_FLOOR: &str = "Goal: 1.25 × floor + 0.1 s";

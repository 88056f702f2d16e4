//! The times as an SVG bar chart. Each scene has its own scale, since only ratios count.

use crate::contender::Contender;
use crate::peers::Race;
use crate::table::seconds;

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 400;
const BARS_START: usize = 85;
const LONGEST_BAR: f64 = 240.0;
const ROW: usize = 18;

pub fn draw(races: &[Race]) -> String {
    let panel_height = (races.first().map_or(0, |race| race.results.len()) + 2) * ROW;
    let (width, height) = (COLUMNS * PANEL_WIDTH, races.len().div_ceil(COLUMNS) * panel_height + ROW);
    let panels: String = (races.iter().enumerate())
        .map(|(index, race)| panel(race, index % COLUMNS * PANEL_WIDTH, index / COLUMNS * panel_height))
        .collect();
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">
<title>Time to drain and delete; shorter is better</title>
<rect width="100%" height="100%" fill="white"/>
{panels}</svg>
"#
    )
}

fn panel(race: &Race, x: usize, y: usize) -> String {
    let slowest = race.results.iter().map(|(_, result)| result.seconds).fold(0.0, f64::max);
    let bars = race.results.iter().enumerate().map(|(index, (contender, result))| {
        let (line, length) = ((index + 1) * ROW, (result.seconds / slowest * LONGEST_BAR).ceil() as usize);
        let colour = match contender {
            Contender::Drainpipe => "#1f6feb",
            Contender::Floor => "#d0d7de",
            Contender::Kubectl | Contender::Ansible => "#8c959f",
        };
        format!(
            r#"<text y="{line}">{}</text><rect x="{BARS_START}" y="{}" width="{length}" height="13" fill="{colour}"/><text x="{}" y="{line}">{}</text>
"#,
            contender.title(),
            line - 11,
            BARS_START + length + 5,
            seconds(result.seconds),
        )
    });
    let (title, bars) = (race.scene.title(), bars.collect::<String>());
    format!(
        "<g transform=\"translate({} {})\"><text font-weight=\"bold\">{title}</text>\n{bars}</g>\n",
        x + 12,
        y + 24
    )
}

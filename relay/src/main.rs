use std::process::ExitCode;

use clap::{Parser, Subcommand};
use drainpipe_relay::{
    doctor, local, serve,
    settings::{Paths, Serving, Settings},
};
use drainpipe_shared::{
    cli::{self, Ask, Common, Documentation},
    event::Outcome,
    screen::Screen,
};

/// Drains and removes Kubernetes nodes with the controller's credentials: for agents and ssh, or right here
#[derive(Parser)]
#[command(name = "drainpipe-relay", version)]
#[command(
    after_help = "Examples:\n  sudo drainpipe-relay status\n  sudo drainpipe-relay remove worker-3 --dry-run\n  \
    sudo drainpipe-relay serve --advertise 10.0.0.2:7422"
)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    paths: Paths,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Ask(Ask),
    /// Serve agents and stock ssh
    #[command(after_help = "Example:\n  serve --listen 10.0.0.2:7422 --metrics-listen 127.0.0.1:9422")]
    Serve(Serving),
    /// Check everything that a drain needs on this controller, and change nothing
    #[command(after_help = "Example:\n  doctor")]
    Doctor(Serving),
    #[command(flatten)]
    Documentation(Documentation),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let line: CommandLine = cli::parse();
    let mut screen = Screen::new(line.common.output.format);
    let outcome = run(line, &mut screen).await;
    screen.finish(outcome)
}

async fn run(CommandLine { command, paths, common }: CommandLine, screen: &mut Screen) -> Outcome {
    let settings = |serving| Settings::load(&common, paths, serving);
    match command {
        Command::Ask(ask) => local::run(ask, settings(Serving::default())?, screen).await,
        Command::Serve(serving) => serve::run(settings(serving)?).await,
        Command::Doctor(serving) => doctor::run(settings(serving)?, screen).await,
        Command::Documentation(what) => what.write::<CommandLine>().map(|()| String::new()),
    }
}

//! How a command ends. The codes are a promise to every script that calls Drainpipe.

use std::{fmt, process::ExitCode};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "u8", from = "u8")]
pub enum Exit {
    /// Nothing that had to leave is still there.
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// Unsafe without a consent; nothing was changed.
    Refused = 3,
    /// The node stays cordoned, and the same command resumes.
    Deadline = 4,
    Unauthorized = 5,
    /// No relay could be reached and trusted.
    Unreachable = 6,
    NoSuchNode = 7,
    Cancelled = 130,
}

impl Exit {
    pub fn code(self) -> u8 {
        self as u8
    }

    pub fn from_code(code: i32) -> Option<Self> {
        use Exit::*;
        [Done, Failed, Usage, Refused, Deadline, Unauthorized, Unreachable, NoSuchNode, Cancelled]
            .into_iter()
            .find(|exit| i32::from(exit.code()) == code)
    }

    /// The word for this ending in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Usage => "usage",
            Self::Refused => "refused",
            Self::Deadline => "deadline",
            Self::Unauthorized => "unauthorized",
            Self::Unreachable => "unreachable",
            Self::NoSuchNode => "no_such_node",
            Self::Cancelled => "cancelled",
        }
    }
}

impl From<Exit> for u8 {
    fn from(exit: Exit) -> Self {
        exit.code()
    }
}

impl From<u8> for Exit {
    /// A code from a newer relay must never read as success.
    fn from(code: u8) -> Self {
        Self::from_code(code.into()).unwrap_or(Self::Failed)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}

/// The one error type: what went wrong, what to do about it, and the exit code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub exit: Exit,
    pub cause: String,
    pub remedy: String,
}

impl Failure {
    pub fn new(exit: Exit, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { exit, cause: cause.into(), remedy: remedy.into() }
    }

    pub fn failed(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Exit::Failed, cause, remedy)
    }

    pub fn usage(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Exit::Usage, cause, remedy)
    }

    pub fn unauthorized(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Exit::Unauthorized, cause, remedy)
    }

    pub fn cancelled() -> Self {
        Self::new(
            Exit::Cancelled,
            "cancelled; no more pods are evicted, and what was cordoned stays cordoned",
            "run the same command to resume, or `uncordon` to take the nodes back",
        )
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}

impl std::error::Error for Failure {}

/// The innermost error, which is the one that names the cause ("Connection refused").
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

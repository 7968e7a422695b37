//! One run of one pond: it reads pinned sources, stages its writes, and publishes all of them or none.

mod append;
mod choices;
mod engine;
mod key;
mod maintain;
mod pins;
mod publish;
mod remove;
mod report;
mod rows;
mod staging;
mod write;
mod writing;

pub(crate) use append::OnConflict;
pub(crate) use choices::Choices;
pub(crate) use engine::{Clock, Engine};
pub(crate) use key::KeyChoice;
pub(crate) use maintain::Terminal;
pub(crate) use pins::{Pinned, Pins, Sources};
pub(crate) use publish::Idle;
pub use report::{Reason, Report, Status, Strategy, WriteReport};
pub use rows::Rows;
pub(crate) use staging::Run;
pub(crate) use write::{Mode, Request};

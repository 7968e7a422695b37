//! One run of one pond: it reads pinned sources, stages its writes, and publishes all of them or none.

mod alter;
mod append;
mod attempt;
mod checkpoint;
mod choices;
mod clock;
mod contract;
mod engine;
mod key;
mod maintain;
mod objects;
mod order;
mod pasts;
mod pins;
mod publish;
mod remove;
mod report;
mod restore;
mod rows;
mod staging;
mod write;
mod writing;

pub(crate) use append::OnConflict;
pub(crate) use attempt::{Attempt, Open};
pub(crate) use choices::Choices;
pub(crate) use engine::{Clock, Engine};
pub(crate) use key::KeyChoice;
pub(crate) use maintain::Terminal;
pub(crate) use order::Place;
pub(crate) use pasts::Pasts;
pub(crate) use pins::{Pinned, Pins, Sightings};
pub use report::{Reason, Report, RippleReport, Status, Strategy, WriteReport};
pub use rows::Rows;
pub(crate) use staging::{Run, Terms, Values};
pub(crate) use write::{Mode, Request};

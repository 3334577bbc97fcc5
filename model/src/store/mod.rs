//! All that is asked of a store. Pages and reports need only a [`Reader`].

mod cluster;
mod history;
mod processes;
mod publishing;
mod read;
mod rows;
mod verdicts;
mod write;

pub use cluster::*;
pub use history::*;
pub use processes::*;
pub use publishing::*;
pub use read::*;
pub use rows::*;
pub use verdicts::*;
pub use write::*;

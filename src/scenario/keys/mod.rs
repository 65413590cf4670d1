//! The keys that every broker has. A broker's own are in its folder.
//!
//! After changing a row, run `UPDATE_DOCS=1 cargo test --test product reference` to rewrite the reference.

pub mod cluster;
mod consumers;
mod events;
mod producers;
mod run;
mod services;

pub use self::consumers::*;
pub use self::events::*;
pub use self::producers::*;
pub use self::run::*;
pub use self::services::*;

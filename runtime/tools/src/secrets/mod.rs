//! Finds the user's secrets, so that they can be withheld from commands and masked in output.

mod committed;
mod dotenv;

mod masking;
mod scan;
mod values;
mod variables;

pub(crate) use dotenv::is_dotenv_file;
pub(crate) use masking::{MaskUpdater, ProjectScan, Rescan, SecretFinder};
pub(crate) use variables::SecretVariables;

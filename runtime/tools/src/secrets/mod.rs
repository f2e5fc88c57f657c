//! Keeping the user's secrets from commands, and out of what the model gets.

mod committed;
mod dotenv;
mod environment;
mod masking;
mod scan;

pub(crate) use dotenv::is_dotenv_file;
pub(crate) use environment::{CommandEnvironment, SecretVariables};
pub(crate) use masking::{ProjectScan, SecretFinder};

//! A Node.

use serde::{Deserialize, Serialize};

use super::Meta;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub meta: Meta,
    pub cordoned: bool,
}

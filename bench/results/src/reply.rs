//! What an entry answers, and how far the entries' answers must agree.

use std::str::FromStr;

use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Reply {
    pub status: u16,
    pub length: u64,
    /// CRC-32 of the content.
    pub checksum: u32,
    /// From status 400 on, the first line of the content.
    #[serde(default)]
    pub complaint: Option<String>,
}

/// What the entries' replies must agree in.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Body,
    Length,
    Status,
}

impl FromStr for Check {
    type Err = value::Error;

    fn from_str(name: &str) -> Result<Self, value::Error> {
        Self::deserialize(name.into_deserializer())
    }
}

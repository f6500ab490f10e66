//! The `Status` with which the API server explains a failure.

use std::time::Duration;

use serde::Deserialize;

use crate::api::ApiError;

const LONGEST_RETRY_AFTER_SECONDS: u64 = 120;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    reason: String,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    name: String,
    causes: Vec<Cause>,
    retry_after_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
}

/// `code` is absent for an error that arrives inside a watch.
pub fn error(code: Option<u16>, retry_after_seconds: Option<u64>, body: &[u8]) -> ApiError {
    let as_text = || Status {
        message: String::from_utf8_lossy(body).trim().chars().take(200).collect(),
        ..Status::default()
    };
    let Status { code: inner_code, reason, message, details } =
        serde_json::from_slice(body).unwrap_or_else(|_| as_text());
    match (code.unwrap_or(inner_code), reason.as_str()) {
        // Data is destroyed on the strength of this answer, so a proxy's 404 page will not do.
        (404, "NotFound") if !details.name.is_empty() => ApiError::NotFound(message),
        (409, "AlreadyExists") => ApiError::AlreadyExists(message),
        (409, _) => ApiError::Conflict(message),
        (410, _) => ApiError::Expired,
        (504, _)
            if details.causes.iter().any(|cause| cause.reason == "ResourceVersionTooLarge") =>
        {
            ApiError::Expired
        }
        (422, _) => ApiError::Invalid(message),
        (code, _) => {
            let seconds = retry_after_seconds
                .unwrap_or(details.retry_after_seconds)
                .min(LONGEST_RETRY_AFTER_SECONDS);
            let hint = if code == 401 {
                "; check the credentials, and the clocks of this node and the server"
            } else {
                ""
            };
            ApiError::Rejected {
                code,
                message: message + hint,
                retry_after: Duration::from_secs(seconds),
            }
        }
    }
}
